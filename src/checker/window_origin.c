#include "checker/window_origin.h"
#include "boot/boot.h"
#include "checker/findings.h"
#include "checker/sampling.h"
#include "checker/window_log.h"
#include "osc/rma.h"
#include "p2p/explain.h"
#include "p2p/wait.h"
#include <inttypes.h>

#define MOST_PENDING 65536
#define MOST_RUNS 65536 // Of one access.
#define LONGEST_LOG (64 * VB_KIB)

// A new site's accesses stay open for this long, so that a race shows even if it is narrow.
#define TIME_TO_LINGER (4 * VB_MILLISECOND)

// Until it is complete at the origin.
struct vb_pending_access {
    struct vb_list link;
    struct vb_window_partner *target;
    struct vb_buffer_use *uses;
    struct vb_checked_operation *operation; // Of its request, or NULL.
    uint32_t serial;                        // As in its facts.
};

static int pending_count;
static int64_t linger_until;

static uint8_t op_of(const struct vb_details *details)
{
    return details->op                      ? details->op->id
           : details->buffers[2].name       ? VB_OP_COMPARE_SWAP
           : details->buffers[0].is_written ? VB_OP_GET
                                            : VB_OP_PUT;
}

// Or NULL.
static const struct vb_buffer_argument *result_of(const struct vb_details *details)
{
    for (size_t at = 0; at < VB_LENGTH(details->buffers); at++)
        if (details->buffers[at].is_written)
            return &details->buffers[at];
    return NULL;
}

static struct vb_items target_of(const struct vb_details *details)
{
    char *base = (char *)VB_LOGGED_BASE;
    return details->target_datatype
               ? (struct vb_items){base, details->target_count, details->target_datatype}
               : (struct vb_items){base, 1, result_of(details)->type};
}

// Data goes from one side to the other as a message would.
static void check_signature(const struct vb_checked_call *call,
                            const struct vb_buffer_argument *buffer)
{
    struct vb_items ours = {NULL, buffer->count, buffer->type}, theirs = target_of(&call->details);
    if (!buffer->count || (ours.type == theirs.type && ours.count == theirs.count))
        return;
    struct vb_items from = buffer->is_written ? theirs : ours,
                    to = buffer->is_written ? ours : theirs;
    struct vb_signature moved = vb_signature_of(from.count, from.type);
    enum vb_likeness likeness = vb_signature_fits(&moved, to.count, to.type);
    if (likeness == VB_SAME_TYPES)
        return;
    int target = call->facts.ranks[VB_OUTGOING];
    char *local = vb_format("its %s", buffer->name), *remote = vb_format("target %d", target);
    vb_found(vb_finding_of_likeness(likeness),
             .parties = {
                 vb_party(vb_boot.rank, call->site, "moves %s from %s to %s as %s%s",
                          vb_signature_text(moved).text, buffer->is_written ? remote : local,
                          buffer->is_written ? local : remote,
                          vb_signature_text(vb_signature_of(to.count, to.type)).text,
                          moved.bytes > to.count * to.type->size ? ", which is too short" : "")});
    free(local);
    free(remote);
}

void vb_access_enter(struct vb_checked_call *call)
{
    if (call->facts.ranks[VB_OUTGOING] == MPI_PROC_NULL || pending_count >= MOST_PENDING ||
        !vb_sampling_takes(call->site))
        return;
    int64_t began = vb_now();
    call->access = VB_NEW(struct vb_pending_access);
    struct vb_buffer_use **end = &call->access->uses;
    for (size_t at = 0; at < VB_LENGTH(call->details.buffers); at++) {
        check_signature(call, &call->details.buffers[at]);
        if (at == 1 && call->details.buffers[2].name &&
            call->details.buffers[1].address == call->details.buffers[2].address)
            continue; // The standard lets a compare buffer be the result's.
        if (!(*end = vb_buffer_use_of(call->site, &call->details.buffers[at])))
            continue;
        (*end)->is_origin = true;
        vb_buffer_use_check(*end);
        end = &(*end)->next;
    }
    vb_sampling_charge(began);
}

static void keep_busy(struct vb_window_partner *target)
{
    if (vb_list_is_empty(&target->busy))
        vb_list_append(&target->window->busy_partners, &target->busy);
}

// With VB_OPEN_KINDS for its kind, it stays open until the target's own call ends the epoch.
static void log_access(struct vb_window_partner *target, const struct vb_site *site,
                       enum vb_open_kind kind, struct vb_access_facts facts, int64_t displacement,
                       const struct vb_run *runs, size_t count)
{
    struct vb_bytes *log = vb_window_log(target, VB_EVENT_OF_ACCESS);
    vb_wire_put(log, kind);
    vb_site_put(log, site);
    vb_wire_put_bytes(log, &facts, sizeof facts);
    vb_wire_put(log, displacement);
    vb_wire_put_bytes(log, runs, count * sizeof *runs);
    target->told_open |= 1U << kind;
    keep_busy(target);
}

static void log_lock(struct vb_window_partner *target, struct vb_sync_call lock, bool is_exclusive)
{
    struct vb_access_facts facts = {.epoch = VB_OF_LOCK,
                                    .op = is_exclusive ? VB_OP_PUT : VB_OP_GET,
                                    .is_nocheck = (lock.assertions & MPI_MODE_NOCHECK) != 0};
    struct vb_run beyond_all_memory = {2 * VB_LOGGED_BASE, 2 * VB_LOGGED_BASE + 1};
    log_access(target, lock.site, VB_OPEN_LOCK, facts, 0, &beyond_all_memory, 1);
}

static void expose_to_races(const struct vb_site *site)
{
    if (!vb_sampling_is_new(site))
        return;
    vb_window_logs_deliver();
    linger_until = vb_now() + TIME_TO_LINGER;
}

void vb_access_note_lock(struct vb_checked_call *call)
{
    int rank = call->facts.ranks[VB_OUTGOING];
    if (rank == MPI_PROC_NULL || !vb_is_checked(vb_comm_peer_id(call->comm, rank)) ||
        !vb_sampling_takes(call->site))
        return;
    log_lock(vb_window_partner_of(call->window, rank),
             (struct vb_sync_call){.site = call->site, .assertions = call->details.assert},
             call->details.lock_type == MPI_LOCK_EXCLUSIVE);
    if (call->details.assert & MPI_MODE_NOCHECK)
        expose_to_races(call->site);
}

// An origin that is shorter than its target reaches only the start of that.
static struct vb_footprint footprint_at_target(const struct vb_checked_call *call, bool updates)
{
    const struct vb_buffer_argument *origin = call->details.buffers;
    struct vb_items items = target_of(&call->details);
    int64_t bytes = vb_items_bytes(items);
    if (updates)
        bytes = vb_min(bytes, origin->count ? origin->count * origin->type->size : 0);
    struct vb_footprint footprint = vb_footprint_of_first(items, bytes);
    if (updates && footprint.overlaps_itself)
        vb_found(VB_FOUND_SELF_OVERLAP,
                 .parties = {vb_party(vb_boot.rank, call->site,
                                      "has a target_datatype that writes byte %" PRIdPTR
                                      " after its target_disp more than once",
                                      (intptr_t)(footprint.doubled - VB_LOGGED_BASE))});
    return footprint;
}

static void tell_target(const struct vb_checked_call *call, unsigned epoch)
{
    static uint32_t serials;
    struct vb_checked_window *window = call->window;
    struct vb_window_partner *target = call->access->target;
    bool fetches = result_of(&call->details);
    struct vb_access_facts facts = {.epoch = epoch & VB_EPOCH_PASSIVE ? VB_UNDER_LOCK
                                             : epoch & VB_EPOCH_START
                                                 ? VB_UNDER_START
                                                 : VB_UNDER_FENCE + window->fence_count,
                                    .op = op_of(&call->details),
                                    .element = target_of(&call->details).type->element,
                                    .origin_polls = window->polls};
    struct vb_footprint footprint = footprint_at_target(call, vb_rma_sends(facts.op));
    if (footprint.count && vb_is_checked(target->id)) {
        if (fetches && call->handles.created)
            facts.serial = call->access->serial = serials = serials % UINT32_MAX + 1;
        if (epoch == VB_EPOCH_LOCK_ALL && !(target->told_open & 1 << VB_OPEN_LOCK))
            log_lock(target, window->lock_all, false);
        enum vb_open_kind kind = fetches && facts.epoch < VB_UNDER_FENCE ? VB_OPEN_FETCH
                                 : facts.epoch == VB_UNDER_LOCK          ? VB_OPEN_UPDATE
                                                                         : VB_OPEN_KINDS;
        log_access(target, call->site, kind, facts, call->details.target_disp, footprint.runs,
                   (size_t)vb_min((int64_t)footprint.count, MOST_RUNS));
    }
    vb_footprint_free(&footprint);
}

// A result that has come must not change either.
static void guard_buffers(const struct vb_checked_call *call, bool has_finished)
{
    for (struct vb_buffer_use *use = call->access->uses; use; use = use->next) {
        use->is_filled = has_finished;
        if (!call->outer)
            vb_buffer_use_begin(use);
        vb_buffer_use_guard(use);
    }
    vb_list_append(&call->access->target->pending, &call->access->link);
    keep_busy(call->access->target);
    pending_count++;
    if (call->handles.created) {
        call->access->operation = call->own;
        call->own->access = call->access;
    }
}

static void follow(struct vb_checked_call *call)
{
    struct vb_win *win = call->window->win;
    struct vb_target *target = vb_target_of(win, call->facts.ranks[VB_OUTGOING]);
    if (result_of(&call->details) && vb_sampling_is_new(call->site))
        vb_target_await(target, 0);
    int64_t began = vb_now();
    unsigned epoch = target->epoch ?: win->epoch;
    struct vb_window_partner *partner = vb_window_partner_of(call->window, target->rank);
    call->access->target = partner;
    tell_target(call, epoch);
    guard_buffers(call, vb_target_is_idle(target));
    vb_sampling_charge(began);
    if (vb_bytes_size(&partner->log) > LONGEST_LOG)
        vb_window_logs_deliver();
    if (win->size > 1 && epoch & (VB_EPOCH_LOCK_ALL | VB_EPOCH_SHARED | VB_EPOCH_START))
        expose_to_races(call->site);
}

void vb_access_leave(struct vb_checked_call *call)
{
    if (call->access && !call->error) {
        follow(call);
    } else if (call->access) {
        vb_buffer_uses_free(call->access->uses);
        free(call->access);
    }
    call->window->polls |= result_of(&call->details) && op_of(&call->details) != VB_OP_GET;
}

static void complete_here(struct vb_pending_access *access, const struct vb_site *completion)
{
    for (struct vb_buffer_use *use = access->uses; use; use = use->next)
        vb_buffer_use_end(use, completion);
    vb_buffer_uses_free(access->uses);
    if (access->operation)
        access->operation->access = NULL;
    vb_list_remove(&access->link);
    pending_count--;
    free(access);
}

static void complete_to(struct vb_window_partner *target, unsigned kinds,
                        const struct vb_site *completion)
{
    if (!vb_list_is_empty(&target->pending)) {
        int64_t began = vb_now();
        VB_LIST_EACH (link, &target->pending)
            complete_here(VB_CONTAINER(link, struct vb_pending_access, link), completion);
        vb_sampling_charge(began);
    }
    if (target->told_open & kinds)
        vb_wire_put(vb_window_log(target, VB_EVENT_OF_COMPLETION), kinds);
    target->told_open &= ~kinds & ((1U << VB_OPEN_KINDS) - 1);
    if (!target->told_open)
        vb_list_detach(&target->busy);
}

void vb_accesses_complete(struct vb_checked_window *window, int rank, unsigned kinds,
                          const struct vb_site *completion)
{
    if (vb_list_is_empty(&window->busy_partners))
        return;
    int64_t until = linger_until;
    if (until)
        VB_WAIT_UNTIL(&vb_main_endpoint, vb_now() >= until, .also = VB_ALL_ENDPOINTS,
                      .explain = vb_explain_by_text, .subject = "the checker's delay");
    linger_until = 0;
    struct vb_window_partner *target = vb_rank_table_get(&window->partners, rank);
    if (target)
        complete_to(target, kinds, completion);
    if (rank == MPI_UNDEFINED)
        VB_LIST_EACH (link, &window->busy_partners)
            complete_to(VB_CONTAINER(link, struct vb_window_partner, busy), kinds, completion);
}

void vb_accesses_forget(struct vb_checked_window *window)
{
    VB_LIST_EACH (link, &window->busy_partners)
        complete_to(VB_CONTAINER(link, struct vb_window_partner, busy), 0, NULL);
}

void vb_access_end_request(struct vb_checked_operation *operation, const struct vb_site *completion)
{
    struct vb_pending_access *access = operation->access;
    operation->access = NULL;
    access->operation = NULL;
    if (!completion)
        return;
    if (access->serial)
        vb_wire_put(vb_window_log(access->target, VB_EVENT_OF_REQUEST), access->serial);
    complete_here(access, completion);
}
