// Making a window. The ranks say what they want; each host's first rank makes a segment for its
// neighbours; each rank registers its own part; and all tell each other how to reach it.
#include "boot/boot.h"
#include "boot/directory.h"
#include "coll/coll.h"
#include "comm/repair.h"
#include "osc/handover.h"
#include "p2p/p2p.h"
#include "p2p/wait.h"
#include "util/memory.h"
#include "util/wrap.h"
#include <sys/sysinfo.h>
#include <unistd.h>

struct parameters {
    uint64_t context; // Rank 0's counts.
    int64_t size, alignment;
    bool apart; // A shared window's parts need not touch.
    bool fault_tolerant;
};

struct win_setup {
    struct vb_win *win;
    struct vb_comm *parent;
    struct parameters *parameters;
    int *neighbours; // Ranks that we may share memory with, ourselves included.
    int neighbour_count, own_index;
    bool contiguous;
    int64_t segment_size, own_offset;
};

static bool is_local(const struct win_setup *plan)
{
    return plan->neighbour_count == plan->win->size;
}

static bool has_segment(const struct win_setup *plan)
{
    return is_local(plan) || vb_win_allocates(plan->win);
}

static int find_neighbours(struct win_setup *plan)
{
    struct vb_win *win = plan->win;
    bool shared = win->flavor == MPI_WIN_FLAVOR_SHARED;
    plan->neighbours = vb_alloc_zeroed(win->size, sizeof(int));
    plan->contiguous = shared;
    for (int rank = 0; rank < win->size; rank++) {
        int id = vb_comm_peer_id(win->comm, rank);
        if (rank == win->rank)
            plan->own_index = plan->neighbour_count;
        if (rank == win->rank ||
            (shared ? vb_directory_is_local(id) : vb_transport_to(id)->is_local))
            plan->neighbours[plan->neighbour_count++] = rank;
        else if (shared)
            return vb_fail(MPI_ERR_RMA_SHARED,
                           "rank %d of the communicator is on another host. Split it with "
                           "MPI_Comm_split_type and MPI_COMM_TYPE_SHARED first.",
                           rank);
        plan->contiguous &= !plan->parameters[rank].apart;
    }
    win->leader = plan->neighbours[0];
    win->mapped_ranks = vb_win_allocates(win) ? plan->neighbour_count : 1;
    return MPI_SUCCESS;
}

// Pages of a segment cost nothing until touched, and then it is too late to refuse.
static int64_t host_memory(void)
{
    struct sysinfo host;
    sysinfo(&host);
    return (int64_t)(host.totalram + host.totalswap) * host.mem_unit;
}

// The sync blocks come first. Parts that need not touch get pages of their own, which the kernel
// can then place near their owners.
static int lay_out(struct win_setup *plan)
{
    int64_t page = sysconf(_SC_PAGESIZE), limit = host_memory();
    int64_t end = (int64_t)vb_round_up(plan->neighbour_count * vb_sync_block_size(plan->win), page);
    for (int index = 0; vb_win_allocates(plan->win) && index < plan->neighbour_count; index++) {
        int rank = plan->neighbours[index];
        const struct parameters *asked = &plan->parameters[rank];
        if (rank == plan->win->rank)
            plan->own_offset = end;
        int64_t slack = plan->contiguous ? 0 : vb_max(asked->alignment - page, 0);
        if (asked->size > limit - end - slack)
            return vb_fail(MPI_ERR_NO_MEM,
                           "rank %d asks for %s, and this host's parts of the window exceed its %s "
                           "of memory. Make the window smaller, or use more hosts.",
                           rank, vb_size_text(asked->size).text, vb_size_text(limit).text);
        end += plan->contiguous ? asked->size : (int64_t)vb_round_up(asked->size + slack, page);
    }
    plan->segment_size = end;
    return MPI_SUCCESS;
}

// Makes all ranks fail if one did. The text stays that rank's own.
static int fail_together(int error, int worst)
{
    if (error || !worst)
        return error;
    return vb_fail(worst, "another rank could not make its part of the window: see its error.");
}

static int agree(int error, struct vb_comm *comm)
{
    int worst, failure = vb_allreduce(&error, &worst, 1, vb_type_of(MPI_INT),
                                      vb_op_with_id(VB_OP_MAX), comm);
    return failure ? failure : fail_together(error, worst);
}

static int make_segment(struct win_setup *plan)
{
    struct vb_win *win = plan->win;
    int error = find_neighbours(plan);
    if (error || !has_segment(plan) || (error = lay_out(plan)) || win->leader != win->rank)
        return error;
    return vb_segment_create(&win->segment, plan->segment_size) ? MPI_SUCCESS : MPI_ERR_NO_MEM;
}

// The plain context may name a segment of the communicator's collectives.
static uint64_t token_of(const struct vb_win *win)
{
    return ~win->comm->context;
}

// After a failure, the host's first rank may go on to offer it all the same.
static int decline_segment(const struct win_setup *plan, int error)
{
    bool is_failure = error == MPIX_ERR_PROC_FAILED || error == MPIX_ERR_REVOKED;
    if (is_failure && has_segment(plan) && plan->win->leader != plan->win->rank)
        vb_segment_decline(vb_win_peer(plan->win, plan->win->leader), token_of(plan->win));
    return error;
}

static int share_segment(const struct win_setup *plan)
{
    struct vb_win *win = plan->win;
    uint64_t token = token_of(win);
    if (win->leader == win->rank) {
        for (int index = 1; index < plan->neighbour_count; index++)
            vb_segment_offer(&win->segment, vb_win_peer(win, plan->neighbours[index]), token);
        vb_segment_seal(&win->segment);
        return MPI_SUCCESS;
    }
    struct vb_peer *first = vb_win_peer(win, win->leader);
    VB_WAIT_UNTIL(win->endpoint, vb_segment_is_offered(first, token) || vb_comm_error(plan->parent),
                  .peer = first);
    if (!vb_segment_is_offered(first, token))
        return decline_segment(plan, vb_comm_error(plan->parent));
    return vb_segment_take(&win->segment, first, token) ? MPI_SUCCESS : MPI_ERR_NO_MEM;
}

static void place_own_part(const struct win_setup *plan)
{
    struct vb_win *win = plan->win;
    size_t size = vb_sync_block_size(win);
    win->sync = has_segment(plan)
                    ? vb_displace(win->segment.base, (int64_t)(plan->own_index * size))
                    : memset(vb_alloc_aligned(VB_CACHE_LINE, size), 0, size);
    // Both halves of these wrap.
    uint64_t tickets = (uint64_t)VB_BEFORE_WRAP(uint32_t) << 32 | VB_BEFORE_WRAP(uint32_t);
    win->sync->fields[VB_SYNC_TICKETS] = win->sync->fields[VB_SYNC_RELEASES] = tickets;
    if (vb_win_allocates(win)) {
        char *part = (char *)win->segment.base + plan->own_offset;
        int64_t alignment = plan->contiguous ? 1 : plan->parameters[win->rank].alignment;
        win->base = part + (vb_round_up((uintptr_t)part, alignment) - (uintptr_t)part);
    }
}

// What is not needed stays 0, since what all ranks agree on is kept only once.
static struct vb_win_descriptor expose(const struct win_setup *plan, const struct vb_info *info)
{
    struct vb_win *win = plan->win;
    place_own_part(plan);
    struct vb_win_descriptor own = {.size = win->bytes,
                                    .disp_unit = win->disp_unit,
                                    .address = win->all_mapped ? 0 : (uintptr_t)win->base,
                                    .leader = win->leader,
                                    .index = has_segment(plan) ? plan->own_index : 0,
                                    .is_host_memory = !vb_memory_kind_of(win->base),
                                    .wants_nic_atomics = vb_win_wants_nic_atomics(info)};
    if (vb_win_allocates(win))
        own.segment_offset = (char *)win->base - (char *)win->segment.base;
    if (is_local(plan))
        return own;
    if (vb_transports.rdma && vb_rdma_has_atomics())
        win->pinned_sync = vb_win_pin((void *)win->sync->fields,
                                      (int64_t)(vb_sync_field_count(win) * sizeof(uint64_t)));
    if ((own.has_atomics = win->pinned_sync != NULL)) {
        own.network = vb_rdma_network();
        own.sync_address = (uintptr_t)win->sync->fields;
        own.sync_key = win->pinned_sync->key;
    }
    win->pinned = vb_win_pin(win->base, win->bytes);
    vb_region_share(win->pinned, vb_win_allocates(win) ? VB_REGION_CERTAIN : VB_REGION_IF_WATCHED);
    if ((own.pinned = win->pinned != NULL))
        own.key = win->pinned->key;
    return own;
}

// Every rank draws the same conclusions, from the same descriptors.
static int choose_routes(const struct win_setup *plan, const struct vb_win_descriptor *all,
                         int error)
{
    struct vb_win *win = plan->win;
    bool have_atomics = true, want_atomics = true;
    for (int rank = 0; rank < win->size; rank++) {
        error = fail_together(error, all[rank].error);
        have_atomics &= all[rank].has_atomics && all[rank].network == all[0].network;
        want_atomics &= all[rank].wants_nic_atomics;
    }
    win->nic_atomics = have_atomics && want_atomics;
    win->sync_route = is_local(plan) ? VB_SYNC_MAPPED
                      : have_atomics ? VB_SYNC_BY_NIC
                                     : VB_SYNC_BY_AM;
    win->has_failed = vb_win_failed_member(win);
    bool is_quiet = win->all_mapped && !win->has_failed;
    win->until_poll = win->poll_period = is_quiet ? VB_MAPPED_POLL_PERIOD : 1;
    vb_win_keep_descriptors(win, all);
    return error;
}

static int connect_members(struct win_setup *plan, const struct vb_info *info)
{
    struct vb_win *win = plan->win;
    int error = agree(make_segment(plan), plan->parent);
    if (error)
        return decline_segment(plan, error);
    win->all_mapped = is_local(plan) && vb_win_allocates(win);
    vb_progress_thread.served_windows -= win->all_mapped;
    error = has_segment(plan) ? share_segment(plan) : MPI_SUCCESS;
    struct vb_win_descriptor own =
        error ? (struct vb_win_descriptor){.error = error} : expose(plan, info);
    struct vb_win_descriptor *all = vb_alloc_zeroed(win->size, sizeof own);
    int failure = vb_allgather_bytes(&own, all, sizeof own, plan->parent);
    error = failure ? failure : choose_routes(plan, all, error);
    free(all);
    return error;
}

// After a failure, some ranks may have a window and others none, whose keys are then dead. A rank
// that passes this barrier knows that all keep theirs until they free it.
static void confirm(struct vb_win *win, struct vb_comm *parent)
{
    int error = vb_barrier(parent);
    win->unconfirmed = error != MPI_SUCCESS;
    if (error) {
        win->has_failed = true;
        vb_comm_revoke_for(win->comm, error);
    }
}

static int build(struct win_setup *plan, const struct vb_info *info)
{
    struct vb_win *win = plan->win;
    for (int rank = 0; rank < win->size; rank++)
        win->fault_tolerant |= plan->parameters[rank].fault_tolerant;
    int error = connect_members(plan, info);
    if (error) {
        vb_win_destroy(win);
        return error;
    }
    if (win->fault_tolerant)
        confirm(win, plan->parent);
    vb_win_take_hints(win, info, true);
    if (vb_win_allocates(win))
        vb_info_set(win->hints, "alloc_shared_noncontig", plan->contiguous ? "false" : "true");
    return MPI_SUCCESS;
}

static void handle_failure(struct vb_peer *peer)
{
    vb_operations_handle_failure(peer);
    vb_handovers_handle_failure(peer);
}

int vb_win_create(int flavor, void *base, int64_t size, int64_t disp_unit,
                  const struct vb_info *info, struct vb_comm *comm, struct vb_win **made)
{
    // No member has its window, and can send, before all have come this far.
    static struct vb_failure_listener listener = {.peer_failed = handle_failure};
    vb_listen_for_failures(&listener);
    vb_packet_listen(VB_PACKET_OSC_REQUEST, vb_am_receive_request, sizeof(struct vb_am_request));
    vb_packet_listen(VB_PACKET_OSC_REPLY, vb_am_receive_reply, sizeof(struct vb_am_reply));
    vb_packet_listen(VB_PACKET_OSC_LEASE, vb_handover_receive, sizeof(struct vb_lease_packet));

    struct parameters own = {.context = comm->rank == 0 ? vb_context_new() : 0,
                             .size = size,
                             .alignment = vb_alignment_hint(info),
                             .apart = vb_info_boolean(info, "alloc_shared_noncontig", false),
                             .fault_tolerant = vb_boot.fault_tolerant};
    struct win_setup plan = {.parent = comm, .parameters = vb_alloc_zeroed(comm->size, sizeof own)};
    int error = vb_allgather_bytes(&own, plan.parameters, sizeof own, comm);
    if (!error) {
        plan.win = vb_win_new(comm, plan.parameters[0].context, flavor);
        plan.win->base = base;
        plan.win->bytes = size;
        plan.win->disp_unit = disp_unit;
        error = build(&plan, info);
    }
    free(plan.parameters);
    free(plan.neighbours);
    *made = error ? NULL : plan.win;
    return error;
}
