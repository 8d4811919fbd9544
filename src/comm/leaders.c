// The leaders swap a summary of their groups, and then the members. Within one job a member is a
// rank, and an evenly spaced group needs no list at all. Between jobs each member adds its address,
// because no launcher knows both jobs.
#include "comm/leaders.h"
#include "boot/boot.h"
#include "boot/trust.h"
#include "boot/wire.h"
#include "coll/coll.h"
#include "comm/make.h"
#include "dt/op.h"
#include "p2p/p2p.h"
#include "util/memory.h"
#include <string.h>

#define IMPOSSIBLE_GROUP "the remote leader describes an impossible group. Please report this."

struct summary {
    uint64_t context;
    uint64_t job, host; // What all the members share, or 0.
    struct vb_name leader;
    int32_t size;
    int32_t first, stride;
    int32_t list_bytes; // 0 if the two above tell all.
};

struct leader_exchange {
    struct vb_comm *local;
    int leader;
    struct vb_contact contact;
    struct summary ours, theirs;
};

static bool leads(const struct leader_exchange *exchange)
{
    return exchange->local->rank == exchange->leader;
}

static struct summary summarise(const struct vb_group *group)
{
    struct summary summary = {.context = vb_context_new(),
                              .job = vb_group_is_of_own_job(group) ? vb_boot.job : 0,
                              .host = vb_own_address.host,
                              .leader = vb_directory_name(vb_boot.rank),
                              .size = group->size,
                              .first = group->first,
                              .stride = group->stride,
                              .list_bytes = group->ids ? group->ids->bytes : 0};
    for (int rank = 0; rank < group->size; rank++)
        if (!vb_directory_is_local(vb_group_peer_id(group, rank)))
            summary.host = 0;
    return summary;
}

static void swap(struct leader_exchange *exchange, const void *ours, int64_t our_bytes,
                 void *theirs, int64_t their_bytes)
{
    struct vb_contact *contact = &exchange->contact;
    if (leads(exchange) && !contact->error)
        contact->error = vb_setup_sendrecv(contact->setup, contact->remote_leader, ours, our_bytes,
                                           theirs, their_bytes);
}

// Gives everyone the leader's bytes, or its error. It is one collective: after a failure only some
// members might make a second, and the later ones would then be out of step.
static int announce(struct leader_exchange *exchange, void *bytes, int64_t size)
{
    struct announcement {
        int outcome;
        char cause[VB_DIAGNOSTIC_MAX];
        char bytes[];
    } *news = vb_alloc_zeroed(1, sizeof *news + size);
    news->outcome = exchange->contact.error;
    if (leads(exchange) && news->outcome)
        strncpy(news->cause, vb_failure(), sizeof news->cause - 1);
    else if (leads(exchange) && size)
        memcpy(news->bytes, bytes, size);
    int error = vb_bcast(news, (int64_t)sizeof *news + size, vb_type_byte, exchange->leader,
                         exchange->local);
    if (!error && news->outcome)
        error = vb_fail(news->outcome, "%s", news->cause);
    else if (!error && size)
        memcpy(bytes, news->bytes, size);
    free(news);
    return error;
}

// A leader whose own group has failed leaves, and the other must not wait for its members.
static void swap_outcomes(struct leader_exchange *exchange, int ours)
{
    int theirs = MPI_SUCCESS;
    swap(exchange, &ours, sizeof ours, &theirs, sizeof theirs);
    if (theirs && !ours && !exchange->contact.error)
        exchange->contact.error =
            vb_fail(theirs, "the remote group has lost a member, or is revoked.");
}

static int learn_ranks(struct leader_exchange *exchange, struct vb_group_builder *remote)
{
    const struct summary *ours = &exchange->ours, *theirs = &exchange->theirs;
    struct vb_int_list *ids = vb_alloc(theirs->list_bytes);
    int error = MPI_SUCCESS;
    if (ours->list_bytes || theirs->list_bytes) {
        swap(exchange, exchange->local->group->ids, ours->list_bytes, ids, theirs->list_bytes);
        error = announce(exchange, ids, theirs->list_bytes);
    }
    if (!error && theirs->list_bytes &&
        !(vb_int_list_fits(ids, theirs->list_bytes) && ids->count == theirs->size))
        error = vb_fail(MPI_ERR_OTHER, IMPOSSIBLE_GROUP);
    for (int rank = 0; !error && rank < theirs->size; rank++) {
        int64_t id = theirs->list_bytes ? vb_int_list_at(ids, rank)
                                        : theirs->first + (int64_t)theirs->stride * rank;
        if (id >= 0 && id < vb_boot.size)
            vb_group_add(remote, (int)id);
        else
            error = vb_fail(MPI_ERR_OTHER, IMPOSSIBLE_GROUP);
    }
    free(ids);
    return error;
}

// A queue of ids: the processes of other jobs on this host, until they are known to be gone.
static struct vb_bytes neighbours;

bool vb_leaders_add_address(int id, const struct vb_peer_address *address)
{
    const struct vb_peer_address *known = vb_directory_known_address(id);
    if (id < vb_boot.size || (known && address->port))
        return true;
    if (known && !known->port && !vb_secret_equals(known->key, address->key))
        return vb_fail(false, "a process claims to be %s, but does not have its secret.",
                       vb_peer_text(vb_peer_get(id)).text);
    bool was_local = vb_directory_is_local(id);
    vb_directory_set_address(id, address);
    if (!was_local && address->host == vb_own_address.host)
        vb_bytes_append(&neighbours, &id, sizeof id);
    struct vb_peer *peer = vb_peer_if_known(id);
    if (peer) // It wrote before we knew its host, and its transports.
        vb_peer_choose_transport(peer);
    return true;
}

// The transports keep what they have for a peer until it is known to be gone. Peers on a network
// say goodbye, but those on shared memory must be asked: in turn, and faster than newcomers arrive.
static void look_for_departed(int newcomers)
{
    int64_t count = (int64_t)(vb_bytes_size(&neighbours) / sizeof(int));
    for (int64_t turns = vb_min(4 * newcomers, count); turns > 0; turns--) {
        struct vb_peer *peer = vb_peer_get(*(const int *)vb_bytes_front(&neighbours));
        vb_bytes_consume(&neighbours, sizeof(int));
        if (vb_peer_shares_memory(peer))
            vb_peer_probe(peer);
        if (vb_peer_shares_memory(peer) && !peer->failure)
            vb_bytes_append(&neighbours, &peer->id, sizeof(int));
    }
}

static int learn_addresses(struct leader_exchange *exchange, struct vb_group_builder *remote)
{
    look_for_departed(exchange->theirs.size);
    // If that fails, the first message that needs it says why.
    if (!exchange->ours.host || exchange->ours.host != exchange->theirs.host)
        vb_p2p_open_network();
    struct vb_named_address own = {vb_directory_name(vb_boot.rank), vb_address_for_other_jobs()};
    int64_t our_bytes = leads(exchange) ? exchange->ours.size * (int64_t)sizeof own : 0;
    int64_t their_bytes = exchange->theirs.size * (int64_t)sizeof own;
    struct vb_named_address *ours = vb_alloc_zeroed(1, our_bytes), *theirs = vb_alloc(their_bytes);
    int error =
        vb_coll_run(exchange->local,
                    &vb_move_call(VB_GATHER, vb_blocks(&own, sizeof own, vb_type_byte),
                                  vb_blocks(ours, sizeof own, vb_type_byte), exchange->leader));
    if (error && !exchange->contact.error) {
        swap(exchange, NULL, 0, theirs, their_bytes); // Too short, which tells the other leader.
        exchange->contact.error = error;
    }
    memset(theirs, 0, their_bytes);
    swap(exchange, ours, our_bytes, theirs, their_bytes);
    error = announce(exchange, theirs, their_bytes);
    if (!error && theirs->name.job_size == 0)
        error = vb_fail(MPIX_ERR_PROC_FAILED, "the remote group has lost a member.");
    for (int rank = 0; !error && rank < exchange->theirs.size; rank++) {
        int id = vb_trust_id(theirs[rank].name);
        if (id >= 0 && vb_leaders_add_address(id, &theirs[rank].address))
            vb_group_add(remote, id);
        else
            error = MPI_ERR_OTHER;
        if (!error && leads(exchange) && !vb_directory_is_local(id))
            vb_transport_warn_beside(&theirs[rank].address);
    }
    free(ours);
    free(theirs);
    return error;
}

// No member gets the communicator before all have the addresses: one that lacks it may have to pass
// its revocation on.
static int learn_addresses_everywhere(struct leader_exchange *exchange,
                                      struct vb_group_builder *remote)
{
    int lost_contact = exchange->contact.error, error = learn_addresses(exchange, remote);
    exchange->contact.error = lost_contact; // The other leader awaits our outcome, whatever it is.
    char cause[VB_DIAGNOSTIC_MAX] = "";
    strncpy(cause, vb_failure(), sizeof cause - 1);
    int worst = error, unshared = vb_allreduce(&error, &worst, 1, vb_type_of(MPI_INT),
                                               vb_op_of(MPI_MAX), exchange->local);
    if (worst && !unshared)
        unshared = vb_fail(worst, "another member could not learn the remote group's addresses.");
    swap_outcomes(exchange, unshared);
    exchange->contact.error = exchange->contact.error ?: unshared;
    int outcome = announce(exchange, NULL, 0);
    return error ? vb_fail(error, "%s", cause) : outcome;
}

static int check_disjoint(struct vb_group *group, struct vb_group *remote)
{
    for (int rank = 0; rank < remote->size; rank++) {
        int local_rank = vb_group_rank_of(group, vb_group_peer_id(remote, rank));
        if (local_rank != MPI_UNDEFINED)
            return vb_fail(MPI_ERR_COMM,
                           "rank %d of the local group is also rank %d of the remote one. The "
                           "groups of an intercommunicator must be disjoint.",
                           local_rank, rank);
    }
    return MPI_SUCCESS;
}

int vb_leaders_connect(struct vb_comm *local, int leader, struct vb_contact contact,
                       struct vb_comm **made)
{
    *made = NULL;
    struct leader_exchange exchange = {.local = local, .leader = leader, .contact = contact};
    struct summary both[2] = {{0}};
    if (leads(&exchange))
        both[0] = summarise(local->group);
    swap(&exchange, &both[0], sizeof *both, &both[1], sizeof *both);
    int error = announce(&exchange, both, sizeof both);
    swap_outcomes(&exchange, error);
    if (error)
        return error;
    if (!vb_name_is_possible((struct vb_name){.job_size = both[1].size}) || both[1].list_bytes < 0)
        return vb_fail(MPI_ERR_OTHER, IMPOSSIBLE_GROUP);
    exchange.ours = both[0];
    exchange.theirs = both[1];

    struct vb_group_builder builder = {0};
    bool one_job = both[0].job && both[0].job == both[1].job;
    error = one_job ? learn_ranks(&exchange, &builder)
                    : learn_addresses_everywhere(&exchange, &builder);
    struct vb_group *remote = vb_group_finish(&builder, local->session);
    if (!error)
        error = check_disjoint(local->group, remote);
    if (error) {
        vb_group_release(remote);
        return error;
    }
    struct vb_name a = both[0].leader, b = both[1].leader;
    bool is_low = a.job != b.job ? a.job < b.job : a.rank < b.rank;
    *made = vb_comm_derive(local, vb_group_retain(local->group), remote, both[!is_low].context);
    (*made)->is_low = is_low;
    return MPI_SUCCESS;
}
