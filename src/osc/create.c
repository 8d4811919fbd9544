// Making a window. The ranks agree on what they want; each host's first rank makes a segment for
// its neighbours; each rank registers its own part; and all agree on the routes. Only the ranks of
// a small window tell each other how to reach them: see osc/target.h.
#include "boot/boot.h"
#include "boot/directory.h"
#include "coll/coll.h"
#include "comm/repair.h"
#include "osc/explain.h"
#include "osc/handover.h"
#include "osc/mode.h"
#include "p2p/p2p.h"
#include "util/memcheck.h"
#include "util/memory.h"
#include "util/setting.h"
#include "util/tsan.h"
#include "util/wrap.h"
#include <stdio.h>
#include <sys/sysinfo.h>
#include <unistd.h>

static int64_t small_ranks = 64;
VB_SETTING(small_ranks, "OSC_SMALL_WINDOW_RANKS", VB_INTEGER, .max = 65536, .live = true,
           .help = "The most ranks in a new window across hosts that keeps each rank's address and "
                   "keys, and serves MPI_Win_lock_all at rank 0. In a larger one, memory and peers "
                   "follow the targets in use. The lowest value among the ranks counts.");

// The ranks agree on the greatest of each field of these two, so a least value goes inverted.
struct parameters {
    uint64_t context; // Rank 0's.
    uint64_t failure; // See failure_of().
    uint64_t size, inverted_size, unit, inverted_unit, alignment;
    uint64_t inverted_rank_with_memory;
    uint64_t spans_hosts, has_many_ranks, fault_tolerant, declines_nic_atomics;
    uint64_t apart; // A shared window's parts need not touch.
};

struct readiness {
    uint64_t failure;
    uint64_t lacks_atomics;
    uint64_t network, inverted_network; // As vb_rdma_network().
};

struct win_setup {
    struct vb_win *win;
    struct vb_comm *parent;
    struct parameters agreed;
    int64_t alignment; // Of our own part.
    bool contiguous;

    // Ranks that we may share memory with, ourselves included. Only the first learns their parts.
    struct part {
        int rank;
        int64_t size, offset;
    } * neighbours;
    int neighbour_count, own_index;
};

static int agree_on_greatest(void *fields, size_t size, struct vb_comm *comm)
{
    return vb_allreduce(MPI_IN_PLACE, fields, (int64_t)(size / sizeof(uint64_t)),
                        vb_type_of(MPI_UINT64_T), vb_op_with_id(VB_OP_MAX), comm);
}

// The greatest is that of the first rank with an error, and 0 if there is none.
static uint64_t failure_of(int error, const struct vb_comm *comm)
{
    return error ? (uint64_t)(comm->size - comm->rank) << 32 | (uint32_t)error : 0;
}

// Makes all ranks fail if one did. Any of them may be the first to end the job, so all get its
// text.
static int fail_together(uint64_t failure, struct vb_comm *comm)
{
    if (!failure)
        return MPI_SUCCESS;
    int first = comm->size - (int)(failure >> 32);
    char cause[MPI_MAX_ERROR_STRING] = "";
    snprintf(cause, sizeof cause, "%s", vb_failure());
    int error = vb_bcast(cause, sizeof cause, vb_type_byte, first, comm);
    if (error)
        return error;
    return first == comm->rank
               ? vb_fail((int)failure, "%s", cause)
               : vb_fail((int)failure, "rank %d cannot make its part of the window: %s", first,
                         cause);
}

static bool has_segment(const struct win_setup *plan)
{
    return !plan->agreed.spans_hosts || vb_win_allocates(plan->win);
}

static int find_neighbours(struct win_setup *plan, bool must_share)
{
    const struct vb_comm *comm = plan->parent;
    for (int rank = 0, capacity = 0; rank < comm->size; rank++) {
        int id = vb_comm_peer_id(comm, rank);
        if (rank == comm->rank) {
            plan->own_index = plan->neighbour_count;
        } else if (!vb_directory_is_local(id) && must_share) {
            return vb_fail(MPI_ERR_RMA_SHARED,
                           "rank %d of the communicator is on another host. Split it with "
                           "MPI_Comm_split_type and MPI_COMM_TYPE_SHARED first.",
                           rank);
        } else if (!vb_directory_is_local(id) || !(must_share || vb_transport_to(id)->is_local)) {
            continue;
        }
        if (plan->neighbour_count == capacity)
            plan->neighbours =
                vb_realloc(plan->neighbours, capacity = 2 * capacity + 8, sizeof(struct part));
        plan->neighbours[plan->neighbour_count++] = (struct part){.rank = rank};
    }
    return MPI_SUCCESS;
}

// A rank that has met a failure in the parent may never come this far.
static int await_message(const struct win_setup *plan, struct vb_request *message, int rank)
{
    struct vb_win *win = plan->win;
    VB_WAIT_UNTIL(win->endpoint, vb_request_is_done(message) || vb_comm_error(plan->parent),
                  .peer = vb_win_peer(win, rank));
    if (!vb_request_is_done(message))
        vb_p2p_interrupt(win->comm, VB_CHANNEL_USER, vb_comm_error(plan->parent));
    return vb_wait(message, MPI_STATUS_IGNORE);
}

// The host's first rank learns its neighbours' sizes.
static int gather_sizes(struct win_setup *plan)
{
    struct vb_win *win = plan->win;
    for (int index = 0; index < plan->neighbour_count; index++)
        plan->neighbours[index].size = win->bytes;
    if (plan->agreed.size == ~plan->agreed.inverted_size)
        return MPI_SUCCESS;
    int error = MPI_SUCCESS, first = plan->neighbours[0].rank;
    if (first != win->rank)
        return await_message(plan,
                             vb_isend(&win->bytes, sizeof win->bytes, vb_type_byte, first,
                                      VB_TAG_WIN_SIZE, win->comm, VB_CHANNEL_USER),
                             first);
    for (int index = 1; !error && index < plan->neighbour_count; index++) {
        struct part *part = &plan->neighbours[index];
        error = await_message(plan,
                              vb_irecv(&part->size, sizeof part->size, vb_type_byte, part->rank,
                                       VB_TAG_WIN_SIZE, win->comm, VB_CHANNEL_USER),
                              part->rank);
    }
    return error;
}

// Pages of a segment cost nothing until touched, and then it is too late to refuse.
static int64_t host_memory(void)
{
    struct sysinfo host;
    sysinfo(&host);
    return (int64_t)(host.totalram + host.totalswap) * host.mem_unit;
}

// Parts that need not touch get pages of their own, which the kernel can then place near their
// owners.
static int lay_out(struct win_setup *plan, int64_t *end)
{
    int64_t page = sysconf(_SC_PAGESIZE), limit = host_memory();
    int64_t slack = plan->contiguous ? 0 : vb_max((int64_t)plan->agreed.alignment - page, 0);
    *end = (int64_t)vb_round_up(vb_sync_block_offset(plan->win, plan->neighbour_count), page);
    for (int index = 0; vb_win_allocates(plan->win) && index < plan->neighbour_count; index++) {
        struct part *part = &plan->neighbours[index];
        part->offset = *end;
        if (part->size > limit - *end - slack)
            return vb_fail(MPI_ERR_NO_MEM,
                           "rank %d asks for %s, and this host's parts of the window exceed its %s "
                           "of memory. Make the window smaller, or use more hosts.",
                           part->rank, vb_size_text(part->size).text, vb_size_text(limit).text);
        *end += plan->contiguous ? part->size : (int64_t)vb_round_up(part->size + slack, page);
    }
    return MPI_SUCCESS;
}

static int make_segment(struct win_setup *plan)
{
    struct vb_win *win = plan->win;
    int64_t size;
    int error = vb_win_allocates(win) ? gather_sizes(plan) : MPI_SUCCESS;
    if (error || plan->own_index != 0 || (error = lay_out(plan, &size)))
        return error;
    if (!vb_segment_create(&win->segment, size))
        return MPI_ERR_NO_MEM;
    for (int index = 0; index < plan->neighbour_count; index++)
        vb_win_neighbours(win)[index] = (struct vb_win_neighbour){
            .rank = plan->neighbours[index].rank, .offset = plan->neighbours[index].offset};
    return MPI_SUCCESS;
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
    if (is_failure && plan->own_index != 0)
        vb_segment_decline(vb_win_peer(plan->win, plan->neighbours[0].rank), token_of(plan->win));
    return error;
}

static int agree_on_segments(struct win_setup *plan)
{
    plan->win->neighbour_count = plan->neighbour_count;
    uint64_t failure = failure_of(make_segment(plan), plan->parent);
    int error = agree_on_greatest(&failure, sizeof failure, plan->parent);
    return decline_segment(plan, error ? error : fail_together(failure, plan->parent));
}

static int share_segment(const struct win_setup *plan)
{
    struct vb_win *win = plan->win;
    uint64_t token = token_of(win);
    if (plan->own_index == 0) {
        for (int index = 1; index < plan->neighbour_count; index++)
            vb_segment_offer(&win->segment, vb_win_peer(win, plan->neighbours[index].rank), token);
        vb_segment_seal(&win->segment);
        return MPI_SUCCESS;
    }
    struct vb_peer *first = vb_win_peer(win, plan->neighbours[0].rank);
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
    win->sync = has_segment(plan) ? vb_sync_block_at(win, plan->own_index)
                                  : memset(vb_alloc_aligned(VB_CACHE_LINE, size), 0, size);
    // Both halves of these wrap.
    uint64_t tickets = (uint64_t)VB_BEFORE_WRAP(uint32_t) << 32 | VB_BEFORE_WRAP(uint32_t);
    win->sync->fields[VB_SYNC_TICKETS] = win->sync->fields[VB_SYNC_RELEASES] = tickets;
    if (vb_win_allocates(win)) {
        int64_t *offset = &vb_win_neighbours(win)[plan->own_index].offset;
        uintptr_t part = (uintptr_t)win->segment.base + *offset;
        *offset += (int64_t)(vb_round_up(part, plan->contiguous ? 1 : plan->alignment) - part);
        win->base = vb_displace(win->segment.base, *offset);
    }
}

static void pin(struct vb_win *win)
{
    if (vb_transports.rdma && vb_rdma_has_atomics())
        win->pinned_sync = vb_win_pin((void *)win->sync->fields,
                                      (int64_t)(vb_sync_field_count(win) * sizeof(uint64_t)));
    win->pinned = vb_win_pin(win->base, win->bytes);
    vb_region_share(win->pinned, vb_win_allocates(win) ? VB_REGION_CERTAIN : VB_REGION_IF_WATCHED);
}

static struct readiness expose(const struct win_setup *plan)
{
    struct vb_win *win = plan->win;
    int error = has_segment(plan) ? share_segment(plan) : MPI_SUCCESS;
    if (error)
        return (struct readiness){.failure = failure_of(error, plan->parent)};
    place_own_part(plan);
    if (plan->agreed.spans_hosts)
        pin(win);
    if (has_segment(plan))
        vb_win_neighbours(win)[plan->own_index].descriptor = vb_win_own_descriptor(win);
    uint64_t network = win->pinned_sync ? vb_rdma_network() : 0;
    return (struct readiness){
        .lacks_atomics = !win->pinned_sync, .network = network, .inverted_network = ~network};
}

// As agree_on_greatest(), but the same collective brings the descriptors.
static int exchange_descriptors(const struct win_setup *plan, struct readiness *readiness)
{
    struct vb_win *win = plan->win;
    struct {
        struct vb_win_descriptor descriptor;
        uint64_t readiness[sizeof *readiness / sizeof(uint64_t)];
    } own = {.descriptor = vb_win_own_descriptor(win)},
      *all = vb_alloc_zeroed(win->size, sizeof own);
    struct vb_win_descriptor *descriptors = vb_alloc_zeroed(win->size, sizeof *descriptors);
    memcpy(own.readiness, readiness, sizeof *readiness);
    int error = vb_allgather_bytes(&own, all, sizeof own, plan->parent);
    for (int rank = 0; rank < win->size; rank++) {
        descriptors[rank] = all[rank].descriptor;
        for (size_t field = 0; field < VB_LENGTH(own.readiness); field++)
            if (all[rank].readiness[field] > own.readiness[field])
                own.readiness[field] = all[rank].readiness[field];
    }
    memcpy(readiness, own.readiness, sizeof *readiness);
    vb_win_keep_descriptors(win, descriptors);
    free(descriptors);
    free(all);
    return error;
}

static void choose_routes(const struct win_setup *plan, struct readiness all)
{
    struct vb_win *win = plan->win;
    bool have_atomics = !all.lacks_atomics && all.network == ~all.inverted_network;
    win->nic_atomics = have_atomics && !plan->agreed.declines_nic_atomics;
    win->sync_route = !plan->agreed.spans_hosts                         ? VB_SYNC_MAPPED
                      : have_atomics && !vb_win_has_sparse_records(win) ? VB_SYNC_BY_NIC
                                                                        : VB_SYNC_BY_AM;
    win->has_failed = vb_win_failed_member(win);
    bool is_quiet = win->all_mapped && !win->has_failed && !vb_under_memcheck;
    win->until_poll = win->poll_period = is_quiet ? VB_MAPPED_POLL_PERIOD : 1;
}

static int connect_members(struct win_setup *plan)
{
    struct vb_win *win = plan->win;
    int error = has_segment(plan) ? agree_on_segments(plan) : MPI_SUCCESS;
    if (error)
        return error;
    win->all_mapped = !plan->agreed.spans_hosts && vb_win_allocates(win);
    vb_progress_thread.served_windows -= win->all_mapped;
    struct readiness readiness = expose(plan);
    error = plan->agreed.spans_hosts && !win->is_large
                ? exchange_descriptors(plan, &readiness)
                : agree_on_greatest(&readiness, sizeof readiness, plan->parent);
    if (error || (error = fail_together(readiness.failure, plan->parent)))
        return error;
    choose_routes(plan, readiness);
    return MPI_SUCCESS;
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
    const struct parameters *agreed = &plan->agreed;
    plan->contiguous = win->flavor == MPI_WIN_FLAVOR_SHARED && !agreed->apart;
    win->fault_tolerant = agreed->fault_tolerant;
    win->is_large = agreed->spans_hosts && agreed->has_many_ranks;
    win->least_size = (int64_t)~agreed->inverted_size;
    win->has_one_unit = agreed->unit == ~agreed->inverted_unit;
    if (agreed->inverted_rank_with_memory)
        win->first_with_memory = (int)~agreed->inverted_rank_with_memory;
    win->mapped_ranks = vb_win_allocates(win) ? plan->neighbour_count : 1;
    int error = connect_members(plan);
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
    vb_win_modes_handle_failure(peer);
}

// A rank may poll its window while a put lands. TSan sees that by no other route.
static void receive_request_unseen(struct vb_peer *from, uint8_t kind, const void *bytes,
                                   size_t size)
{
    vb_tsan_look_away();
    vb_am_receive_request(from, kind, bytes, size);
    vb_tsan_look_again();
}

int vb_win_create(int flavor, void *base, int64_t size, int64_t disp_unit,
                  const struct vb_info *info, struct vb_comm *comm, struct vb_win **made)
{
    // No member has its window, and can send, before all have come this far.
    static struct vb_failure_listener listener = {.peer_failed = handle_failure};
    vb_listen_for_failures(&listener);
    vb_explain_windows = vb_win_explain_held;
    vb_packet_listen(VB_PACKET_OSC_REQUEST,
                     vb_under_tsan() ? receive_request_unseen : vb_am_receive_request,
                     sizeof(struct vb_am_request));
    vb_packet_listen(VB_PACKET_OSC_REPLY, vb_am_receive_reply, sizeof(struct vb_am_reply));
    vb_packet_listen(VB_PACKET_OSC_LEASE, vb_handover_receive, sizeof(struct vb_lease_packet));
    vb_packet_listen(VB_PACKET_OSC_MODE, vb_win_mode_receive, sizeof(struct vb_win_mode_packet));

    struct win_setup plan = {.parent = comm, .alignment = vb_alignment_hint(info)};
    int error = find_neighbours(&plan, flavor == MPI_WIN_FLAVOR_SHARED);
    plan.agreed =
        (struct parameters){.context = comm->rank == 0 ? vb_context_new() : 0,
                            .failure = failure_of(error, comm),
                            .size = size,
                            .inverted_size = ~(uint64_t)size,
                            .unit = disp_unit,
                            .inverted_unit = ~(uint64_t)disp_unit,
                            .alignment = plan.alignment,
                            .inverted_rank_with_memory = size ? ~(uint64_t)comm->rank : 0,
                            .spans_hosts = plan.neighbour_count != comm->size,
                            .has_many_ranks = comm->size > small_ranks,
                            .fault_tolerant = vb_boot.fault_tolerant,
                            .declines_nic_atomics = !vb_win_wants_nic_atomics(info),
                            .apart = vb_info_boolean(info, "alloc_shared_noncontig", false)};
    error = agree_on_greatest(&plan.agreed, sizeof plan.agreed, comm);
    if (!error && !(error = fail_together(plan.agreed.failure, comm))) {
        plan.win = vb_win_new(comm, plan.agreed.context, flavor);
        plan.win->base = base;
        plan.win->bytes = size;
        plan.win->disp_unit = disp_unit;
        error = build(&plan, info);
    }
    free(plan.neighbours);
    *made = error ? NULL : plan.win;
    return error;
}
