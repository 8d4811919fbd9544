#include "comm/setup.h"
#include "boot/boot.h"
#include "boot/common.h"
#include "boot/directory.h"
#include "p2p/explain.h"
#include "p2p/p2p.h"
#include "p2p/wait.h"

static uint64_t mix(uint64_t a, uint64_t b)
{
    return vb_hash_bytes((uint64_t[]){a, b}, 2 * sizeof a);
}

struct vb_setup vb_setup_in(struct vb_comm *comm, enum vb_setup_purpose purpose, int tag)
{
    return (struct vb_setup){mix(comm->context, purpose), tag, comm};
}

struct vb_setup vb_setup_named(const char *text, enum vb_setup_purpose purpose)
{
    return (struct vb_setup){.topic = mix(vb_hash_text(text), purpose)};
}

static struct vb_envelope envelope_from(struct vb_setup setup, int id)
{
    struct vb_name sender = vb_directory_name(id);
    uint64_t context = mix(setup.topic, sender.job) / VB_CONTEXT_USES * VB_CONTEXT_USES;
    return (struct vb_envelope){context + VB_CHANNEL_RECOVERY, sender.rank, setup.tag};
}

static struct vb_request *start_send(struct vb_setup setup, int id, const void *data, int64_t bytes)
{
    return vb_isend_to(vb_peer_get(id), envelope_from(setup, vb_boot.rank), data, bytes,
                       vb_type_byte);
}

static struct vb_request *start_receive(struct vb_setup setup, int id, void *data, int64_t bytes)
{
    return vb_irecv_from(vb_peer_get(id), envelope_from(setup, id), data, bytes, vb_type_byte);
}

static int finish(struct vb_setup setup, int id, struct vb_request *request)
{
    struct vb_peer *peer = vb_peer_get(id);
    VB_WAIT_UNTIL(peer->endpoint,
                  vb_request_is_done(request) || (setup.comm && setup.comm->revoked), .peer = peer,
                  .explain = vb_explain_collective, .subject = setup.comm);
    if (vb_request_is_done(request))
        return vb_wait(request, MPI_STATUS_IGNORE);
    request->kind->cancel(request);
    vb_wait(request, MPI_STATUS_IGNORE);
    return vb_revoked_error(setup.comm);
}

int vb_setup_sendrecv(struct vb_setup setup, int id, const void *ours, int64_t our_bytes,
                      void *theirs, int64_t their_bytes)
{
    struct vb_request *receive = start_receive(setup, id, theirs, their_bytes);
    int sent = finish(setup, id, start_send(setup, id, ours, our_bytes));
    int received = finish(setup, id, receive);
    return received ? received : sent;
}

// Down a binomial tree.
int vb_setup_bcast(struct vb_setup setup, const struct vb_group *group, uint64_t *word)
{
    struct {
        uint64_t word;
        int64_t error;
    } news = {*word, MPI_SUCCESS};
    int rank = group->rank, error = MPI_SUCCESS;
    if (rank > 0) {
        int parent = vb_group_peer_id(group, rank & (rank - 1));
        error = finish(setup, parent, start_receive(setup, parent, &news, sizeof news));
    }
    if (error)
        news.error = error;
    for (int step = 1 << 30; step > 0; step /= 2) {
        if ((rank > 0 && step >= (rank & -rank)) || step >= group->size - rank)
            continue;
        int child = vb_group_peer_id(group, rank + step);
        int sent = finish(setup, child, start_send(setup, child, &news, sizeof news));
        error = error ? error : sent;
    }
    *word = news.word;
    if (news.error && !error)
        return vb_fail((int)news.error, "another member of the group could not be reached.");
    return error;
}
