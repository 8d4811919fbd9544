#include "core/comm.h"
#include "boot/boot.h"
#include "core/info.h"
#include "core/session.h"
#include "core/topology.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include "util/pool.h"
#include "util/wrap.h"
#include <stdio.h>

// Each context comes with a second four, for an intercommunicator's `local`.
#define CONTEXT_BITS 3
#define ENDPOINT_BITS 4 // Above those.
_Static_assert(VB_ENDPOINTS == 1 << ENDPOINT_BITS, "a context can name each");
#define THREADS_BIT (CONTEXT_BITS + ENDPOINT_BITS) // Its maker uses several endpoints.

#define RETIRED_CONTEXTS 4096

struct vb_comm vb_comm_world = {
    .object = VB_OBJECT_PREDEFINED(VB_KIND_NONE, MPI_COMM_WORLD),
    .main = &vb_comm_world,
    .errhandler = &vb_errors_are_fatal,
};

struct vb_comm vb_comm_self = {
    .object = VB_OBJECT_PREDEFINED(VB_KIND_NONE, MPI_COMM_SELF),
    .main = &vb_comm_self,
    .errhandler = &vb_errors_are_fatal,
};

struct vb_comm *vb_default_error_comm = &vb_comm_world;
int (*vb_window_peer_id)(const struct vb_object *window, int rank);

static struct vb_pool pool;
static struct vb_map by_context; // It changes only under all locks.
static int comms_on[VB_ENDPOINTS];
static struct vb_map revoked_early; // By context.
static struct vb_map retired;       // By context.

vb_comm_cleanup *vb_comm_discard_messages;

uint64_t vb_comm_count(void)
{
    return by_context.count;
}
VB_COMPUTED_COUNTER(vb_comm_count, "comm_live", VB_LEVEL,
                    "Communicators that exist, with those inside windows and files.");

// A job's ranks take the numbers in turn, from a random place among 2^56.
uint64_t vb_context_new_on(int index)
{
    static uint64_t counter;
    uint64_t start = vb_boot.job * 0x9e3779b97f4a7c15 >> (THREADS_BIT + 1);
    uint64_t number = start + ++counter * (uint64_t)vb_boot.size + (uint64_t)vb_boot.rank;
    return (number << 1 | (vb_endpoint_count > 1)) << THREADS_BIT | index << CONTEXT_BITS;
}

bool vb_context_is_for_threads(uint64_t context)
{
    return context >> THREADS_BIT & 1;
}

// Equals take turns, since communicators that are being made do not count yet.
uint64_t vb_context_new(void)
{
    static int last;
    int best = (last + 1) % vb_endpoint_count;
    for (int step = 2; step <= vb_endpoint_count; step++)
        if (comms_on[(last + step) % vb_endpoint_count] < comms_on[best])
            best = (last + step) % vb_endpoint_count;
    return vb_context_new_on(last = best);
}

static struct vb_key key_of(uint64_t context)
{
    return vb_key(context & ~(uint64_t)(VB_CONTEXT_USES - 1));
}

void vb_context_retire(uint64_t context)
{
    static uint64_t ring[RETIRED_CONTEXTS], count;
    uint64_t *oldest = &ring[count % RETIRED_CONTEXTS];
    if (count++ >= RETIRED_CONTEXTS)
        vb_map_remove(&retired, key_of(*oldest));
    *oldest = context;
    vb_map_put(&retired, key_of(context), oldest);
}

bool vb_context_is_retired(uint64_t context)
{
    return vb_map_get(&retired, key_of(context));
}

static void set_groups(struct vb_comm *comm, struct vb_group *group, struct vb_group *remote)
{
    comm->main = comm;
    comm->endpoint = &vb_main_endpoint;
    comm->is_inter = remote != NULL;
    comm->group = vb_group_retain(group);
    comm->remote = vb_group_retain(remote ? remote : group);
    comm->group->held++;
    comm->remote->held++;
    comm->failed = &vb_group_empty;
    comm->rank = group->rank;
    comm->size = group->size;
    comm->remote_size = comm->remote->size;
    comm->agreements = VB_BEFORE_WRAP(uint32_t);
    comm->session = vb_session_retain(group->session);
    vb_list_append(vb_session_comms(comm->session), &comm->in_session);
}

struct vb_comm *vb_comm_new(struct vb_group *group, struct vb_group *remote,
                            struct vb_errhandler *errhandler)
{
    struct vb_comm *comm = vb_pool_get(&pool, sizeof(struct vb_comm));
    *comm = (struct vb_comm){.errhandler = vb_errhandler_retain(errhandler)};
    vb_object_init(&comm->object, VB_KIND_COMM);
    set_groups(comm, group, remote);
    if (remote)
        comm->local = vb_comm_new(group, NULL, &vb_errors_return);
    return comm;
}

void vb_context_note_revoked(uint64_t context)
{
    if (!vb_context_is_retired(context))
        vb_map_put(&revoked_early, vb_key(context), &revoked_early);
}

void vb_comm_open(struct vb_comm *comm, uint64_t context)
{
    comm->context = context;
    comm->endpoint = &vb_endpoints[(context >> CONTEXT_BITS) % VB_ENDPOINTS];
    comms_on[comm->endpoint->index]++;
    vb_endpoint_use(comm->endpoint->index);
    vb_map_put(&by_context, vb_key(context), comm);
    comm->revoked = vb_map_remove(&revoked_early, vb_key(context));
    if (comm->local) {
        vb_comm_open(comm->local, context + VB_CONTEXT_USES);
        comm->local->revoked = comm->revoked;
    }
}

static void dismantle(struct vb_comm *comm)
{
    for (size_t at = 0; at < VB_LENGTH(comm->cleanups) && comm->cleanups[at]; at++)
        comm->cleanups[at](comm);
    if (vb_comm_find(comm->context) == comm) {
        vb_comm_discard_messages(comm);
        vb_map_remove(&by_context, vb_key(comm->context));
        vb_context_retire(comm->context);
        comms_on[comm->endpoint->index]--;
    }
    vb_list_remove(&comm->in_session);
    if (comm->local)
        vb_comm_release(comm->local);
    comm->group->held--;
    comm->remote->held--;
    vb_group_release(comm->group);
    vb_group_release(comm->remote);
    vb_group_release(comm->failed);
    vb_errhandler_release(comm->errhandler);
    vb_session_release(comm->session);
    vb_topology_release(comm->topology);
    vb_info_release(comm->hints);
    vb_rank_table_clear(&comm->peers);
    free((void *)comm->siblings);
    free(comm->name);
    free(comm->revocation_cause);
    vb_object_retire(&comm->object);
}

struct vb_comm *vb_comm_on(struct vb_comm *comm, int index)
{
    if (!comm->siblings) {
        comm->siblings = (struct vb_comm **)vb_alloc_zeroed(VB_ENDPOINTS, sizeof(void *));
        comm->siblings[comm->endpoint->index] = comm;
    }
    if (comm->siblings[index])
        return comm->siblings[index];
    struct vb_comm *sibling = vb_pool_get(&pool, sizeof(struct vb_comm));
    *sibling = (struct vb_comm){.context = comm->context,
                                .rank = comm->rank,
                                .size = comm->size,
                                .remote_size = comm->remote_size,
                                .is_inter = comm->is_inter,
                                .revoked = comm->revoked,
                                .endpoint = &vb_endpoints[index],
                                .remote = comm->remote,
                                .group = comm->group,
                                .posted.next = comm->posted.next,
                                .unexpected.next = comm->unexpected.next,
                                .session = comm->session,
                                .main = comm};
    vb_object_init(&sibling->object, VB_KIND_COMM);
    comm->posted.next = &sibling->posted;
    comm->unexpected.next = &sibling->unexpected;
    vb_endpoint_use(index);
    return comm->siblings[index] = sibling;
}

static void destroy_sibling(struct vb_comm *sibling)
{
    vb_comm_discard_messages(sibling);
    sibling->main->siblings[sibling->endpoint->index] = NULL;
    vb_rank_table_clear(&sibling->peers);
    vb_object_retire(&sibling->object);
    vb_comm_release(sibling->main);
    vb_pool_put(&pool, sibling);
}

// From here on the siblings hold the communicator, which held them until now.
static void release_siblings(struct vb_comm *comm)
{
    comm->is_unreferenced = true;
    comm->posted.next = comm->unexpected.next = NULL;
    vb_comm_retain(comm);
    for (int index = 0; index < VB_ENDPOINTS; index++)
        if (comm->siblings[index] && comm->siblings[index] != comm) {
            vb_comm_retain(comm);
            vb_comm_release(comm->siblings[index]);
        }
    vb_comm_release(comm);
}

// A packet that names it may have taken a reference since.
static void destroy_if_unused(struct vb_exclusive_call *call)
{
    struct vb_comm *comm = VB_CONTAINER(call, struct vb_comm, destruction);
    if (!vb_object_release(&comm->object))
        return;
    if (comm->main != comm) {
        destroy_sibling(comm);
    } else if (comm->siblings && !comm->is_unreferenced) {
        release_siblings(comm);
    } else {
        dismantle(comm);
        if (vb_object_is_predefined(&comm->object))
            *comm = (struct vb_comm){
                .object = comm->object, .errhandler = &vb_errors_are_fatal, .main = comm};
        else
            vb_pool_put(&pool, comm);
    }
}

void vb_comm_destroy(struct vb_comm *comm)
{
    vb_run_exclusively(&vb_comm_retain(comm)->destruction, destroy_if_unused);
}

void vb_comm_at_release(struct vb_comm *comm, vb_comm_cleanup *cleanup)
{
    size_t at = 0;
    while (at < VB_LENGTH(comm->cleanups) && comm->cleanups[at] && comm->cleanups[at] != cleanup)
        at++;
    vb_assert(at < VB_LENGTH(comm->cleanups));
    comm->cleanups[at] = cleanup;
}

struct vb_peer *vb_comm_add_peer(struct vb_comm *comm, int rank)
{
    struct vb_peer *peer = vb_peer_on(comm->endpoint->index, vb_comm_peer_id(comm, rank));
    if (!comm->revoked)
        vb_rank_table_put(&comm->peers, comm->remote_size, rank, peer);
    return peer;
}

struct vb_comm *vb_comm_find(uint64_t context)
{
    return vb_map_get(&by_context, key_of(context));
}

struct vb_comm *vb_comm_next(size_t *position)
{
    return vb_map_next(&by_context, position);
}

static void add_newly_failed(struct vb_comm *comm, const struct vb_group *group)
{
    struct vb_group_builder builder = {0};
    for (int rank = 0; rank < group->size; rank++) {
        const struct vb_peer *peer = vb_peer_if_known(vb_group_peer_id(group, rank));
        if (peer && peer->failure)
            vb_group_add(&builder, peer->id);
    }
    struct vb_group *known = comm->failed, *now = vb_group_finish(&builder, comm->session);
    comm->failed = vb_group_union(known, now);
    vb_group_release(known);
    vb_group_release(now);
}

struct vb_group *vb_comm_failed(struct vb_comm *comm)
{
    if (!vb_peers.failures)
        return &vb_group_empty;
    vb_lock_process();
    comm = comm->main;
    if (comm->failures_seen != vb_peers.failures) {
        comm->failures_seen = vb_peers.failures;
        add_newly_failed(comm, comm->group);
        if (comm->is_inter)
            add_newly_failed(comm, comm->remote);
    }
    return comm->failed;
}

struct vb_comm_text vb_comm_text(const struct vb_comm *comm)
{
    struct vb_comm_text said;
    comm = comm->main;
    if (comm->name && comm->name[0])
        snprintf(said.text, sizeof said.text, "%s", comm->name);
    else if (comm->is_inter)
        snprintf(said.text, sizeof said.text, "an intercommunicator of %d and %d ranks", comm->size,
                 comm->remote_size);
    else
        snprintf(said.text, sizeof said.text, "a communicator of %d rank%s", comm->size,
                 comm->size == 1 ? "" : "s");
    return said;
}

static void open_predefined(struct vb_comm *comm, const char *name, uint64_t context, int size,
                            int first)
{
    struct vb_group *group = vb_group_regular(size, first, 1, NULL);
    set_groups(comm, group, NULL);
    vb_group_release(group);
    comm->object.kind = VB_KIND_COMM;
    comm->name = vb_format("%s", name);
    vb_comm_open(comm, context);
}

void vb_comm_open_predefined(void)
{
    open_predefined(&vb_comm_world, "MPI_COMM_WORLD", 0, vb_boot.size, 0);
    open_predefined(&vb_comm_self, "MPI_COMM_SELF", VB_CONTEXT_USES, 1, vb_boot.rank);
}

// Their handles go at once, and the rest when no abandoned request refers to them.
void vb_comm_close_predefined(void)
{
    struct vb_comm *both[] = {&vb_comm_self, &vb_comm_world};
    for (size_t at = 0; at < VB_LENGTH(both); at++) {
        both[at]->object.kind = VB_KIND_NONE;
        vb_errhandler_replace(&both[at]->errhandler, VB_KIND_COMM, &vb_errors_are_fatal);
        vb_comm_release(both[at]);
    }
}
