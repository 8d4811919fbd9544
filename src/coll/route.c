#include "coll/route.h"
#include "coll/errors.h"
#include "coll/state.h"
#include "util/memory.h"
#include <string.h>

// A round's first message, which is all of it when there is little to send.
struct head {
    int64_t size; // Of all the round's bytes; negative after an error.
    char bytes[248];
};

static int first_own_member(const struct vb_comm *comm)
{
    return comm->is_inter && !comm->is_low ? comm->remote_size : 0;
}

struct vb_router vb_router_start(struct vb_comm *comm)
{
    return (struct vb_router){.comm = comm,
                              .member = first_own_member(comm) + comm->rank,
                              .size = comm->size + (comm->is_inter ? comm->remote_size : 0)};
}

static void record_error(struct vb_router *router, int error)
{
    if (error && !router->error) {
        router->error = error;
        router->failure = vb_format("%s", vb_failure());
    }
}

int vb_router_finish(struct vb_router *router)
{
    if (router->error)
        vb_failure_set("%s", router->failure);
    free(router->failure);
    return router->error;
}

// A schedule numbers our own group first, which turns the circle of members but keeps it.
static int peer_at(const struct vb_router *router, int step)
{
    return (router->comm->rank + router->size + step) % router->size;
}

static int exchange(const struct vb_router *router, int step, const void *out, int64_t out_bytes,
                    void *in, int64_t in_bytes)
{
    struct vb_comm *comm = router->comm;
    struct vb_execution exec =
        vb_execution(comm, vb_next_coll_id(vb_coll_state_of(comm), VB_SEQUENCE_BLOCKING));
    if (in_bytes > 0)
        vb_schedule_add(&exec.schedule, (struct vb_action){.kind = VB_DO_RECEIVE,
                                                           .peer = peer_at(router, -step),
                                                           .to = {in, in_bytes, vb_type_byte}});
    if (out_bytes > 0)
        vb_schedule_add(&exec.schedule,
                        (struct vb_action){.kind = VB_DO_SEND,
                                           .peer = peer_at(router, step),
                                           .from = {(char *)out, out_bytes, vb_type_byte}});
    return exec.schedule.count ? vb_exec_to_end(&exec) : MPI_SUCCESS;
}

void vb_router_shift(struct vb_router *router, int step, const struct vb_bytes *out,
                     struct vb_bytes *in)
{
    struct head ours = {.size = router->error ? -1 : (int64_t)vb_bytes_size(out)};
    struct head theirs = {.size = -1};
    int64_t fits = sizeof ours.bytes;
    if (ours.size > 0)
        memcpy(ours.bytes, vb_bytes_front(out), vb_min(ours.size, fits));
    record_error(router, exchange(router, step, &ours, sizeof ours, &theirs, sizeof theirs));
    if (theirs.size < 0 && !router->error)
        record_error(router, vb_coll_failed_upstream(router->comm, peer_at(router, -step)));
    char *rest = theirs.size > fits ? vb_alloc(theirs.size - fits) : NULL;
    record_error(router, exchange(router, step, vb_displace(vb_bytes_front(out), fits),
                                  ours.size - fits, rest, theirs.size - fits));
    if (!router->error && theirs.size > 0)
        vb_bytes_append(in, theirs.bytes, vb_min(theirs.size, fits));
    if (!router->error && rest)
        vb_bytes_append(in, rest, theirs.size - fits);
    free(rest);
}

void vb_router_deliver(struct vb_router *router, struct vb_bytes *records, size_t record_size,
                       vb_record_observer *observe, void *context)
{
    for (int step = 1; step < router->size; step *= 2) {
        struct vb_bytes kept = {0}, passed = {0};
        for (size_t at = 0; at + record_size <= vb_bytes_size(records); at += record_size) {
            const void *record = vb_bytes_front(records) + at;
            int distance =
                (*(const int32_t *)record - router->member + router->size) % router->size;
            vb_bytes_append(distance & step ? &passed : &kept, record, record_size);
        }
        vb_bytes_free(records);
        size_t at = vb_bytes_size(&kept);
        vb_router_shift(router, step, &passed, &kept);
        for (; observe && at + record_size <= vb_bytes_size(&kept); at += record_size)
            observe(context, vb_bytes_front(&kept) + at, step);
        vb_bytes_free(&passed);
        *records = kept;
    }
}
