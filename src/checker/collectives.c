#include "checker/collectives.h"
#include "boot/boot.h"
#include "checker/channel.h"
#include "checker/findings.h"
#include "checker/forced_wait.h"
#include "coll/state.h"
#include "generated/calls.h"
#include "p2p/explain.h"
#include "p2p/wait.h"

#define MOST_AHEAD 256 // Comparisons, by which a root may run ahead.

struct vb_comparison {
    struct vb_list link; // Among the unfinished.
    int references;      // The caller's, that list's, and one until it is concluded.
    struct vb_site *site;
    struct vb_comm *comm;       // Good while `request` is.
    struct vb_request *request; // NULL once it has completed.
    struct vb_key key;          // The same on all ranks.
    bool is_barrier;            // The call itself needs all members.
    bool is_finished;
    struct vb_disagreement result;
    char *object; // The communicator's text, at the rank that reports.
    struct vb_exclusive_call conclusion;
};

// The rank that has found a disagreement reports it, once it also has the other's site.
struct half_report {
    struct vb_comparison *own;
    const struct vb_site *others_site;
    int others_id;
};

static struct vb_list unfinished = VB_LIST_INIT(unfinished);
static int unfinished_count;
static struct vb_map halves;

// Contexts on which a blocking and a nonblocking call were swapped. The library lets that pass, and
// what follows can no longer be paired.
static struct vb_map out_of_step;

void vb_comparison_release(struct vb_comparison *comparison)
{
    if (comparison && --comparison->references == 0) {
        free(comparison->object);
        free(comparison);
    }
}

static void finish(struct vb_comparison *comparison)
{
    if (comparison->is_finished)
        return;
    comparison->is_finished = true;
    vb_list_remove(&comparison->link);
    unfinished_count--;
    comparison->references--;
    vb_sleepers_wake(VB_ALL_ENDPOINTS, VB_EVERY_OBJECT);
}

static bool is_fatal(const struct vb_disagreement *found)
{
    if (found->mismatch == VB_OTHER_CALL)
        return vb_call_makes_request(found->finders.function) ==
               vb_call_makes_request(found->others.function);
    return found->mismatch != VB_OTHER_OPERATION && found->mismatch <= VB_OTHER_SIZE;
}

// After a fatal disagreement it stays unfinished on all ranks, until the job is ended.
static void go_on_after(struct vb_comparison *comparison)
{
    if (is_fatal(&comparison->result))
        return;
    finish(comparison);
    if (comparison->result.mismatch == VB_OTHER_CALL) {
        vb_map_put(&out_of_step, vb_key(comparison->key.high), &out_of_step);
        VB_LIST_EACH (link, &unfinished)
            if (VB_CONTAINER(link, struct vb_comparison, link)->key.high == comparison->key.high)
                finish(VB_CONTAINER(link, struct vb_comparison, link));
    }
    vb_comparison_release(comparison);
}

static char *deed_of(const struct vb_disagreement *found, bool of_finder, const char *object)
{
    const struct vb_call_signature *call = of_finder ? &found->finders : &found->others;
    bool is_about_data = found->mismatch >= VB_OTHER_SIZE;
    char *deed =
        is_about_data
            ? vb_format("%s %s%s",
                        !found->is_pairwise ? "passes"
                        : of_finder         ? "sends"
                                            : "receives that as",
                        vb_signature_text(of_finder ? call->sends : call->expects).text,
                        found->is_pairwise || call->op || call->kind == VB_BCAST ? ""
                                                                                 : " for a rank")
        : found->mismatch == VB_OTHER_CALL ? vb_format("is its next collective call")
                                           : vb_coll_describe(found->mismatch, call, of_finder);
    char *whole = vb_format(of_finder ? "%s, on %s" : "%s", deed, object);
    free(deed);
    return whole;
}

static void report(const struct half_report *half)
{
    struct vb_comparison *own = half->own;
    const struct vb_disagreement *found = &own->result;
    vb_found(found->mismatch == VB_OTHER_TYPE_NAMES  ? VB_FOUND_OTHER_TYPE_NAMES
             : found->mismatch == VB_OTHER_SIGNATURE ? VB_FOUND_OTHER_TYPES
                                                     : VB_FOUND_DISAGREEMENT,
             .is_fatal = is_fatal(found),
             .parties = {{vb_boot.rank, own->site, deed_of(found, true, own->object)},
                         {half->others_id, half->others_site, deed_of(found, false, own->object)}});
    go_on_after(own);
}

static void add_half(struct vb_key key, struct half_report half)
{
    struct half_report *known = vb_map_remove(&halves, key);
    if (!known)
        return vb_map_put(&halves, key, vb_duplicate(&half, sizeof half));
    if (half.own)
        known->own = half.own;
    else
        *known = (struct half_report){known->own, half.others_site, half.others_id};
    if (known->own && known->others_site)
        report(known);
    free(known);
}

static void hear_site(struct vb_peer *from, struct vb_reader *message)
{
    struct vb_key key;
    if (vb_channel_get(message, &key, sizeof key))
        add_half(key, (struct half_report){NULL, vb_site_get(message), from->id});
}

void vb_collectives_listen(void)
{
    vb_channel_listen(VB_TOPIC_DISAGREEMENT, hear_site);
}

static int id_of_member(const struct vb_comm *comm, int member)
{
    bool is_low = !comm->is_inter || comm->is_low;
    const struct vb_group *low = is_low ? comm->group : comm->remote;
    const struct vb_group *high = is_low ? comm->remote : comm->group;
    return member < low->size ? vb_group_peer_id(low, member)
                              : vb_group_peer_id(high, member - low->size);
}

static void conclude(struct vb_exclusive_call *call)
{
    struct vb_comparison *comparison = VB_CONTAINER(call, struct vb_comparison, conclusion);
    const struct vb_disagreement *found = &comparison->result;
    struct vb_comm *comm = comparison->comm;
    int finder = id_of_member(comm, found->finder);
    if (id_of_member(comm, found->other) == vb_boot.rank) {
        struct vb_bytes message = vb_wire_begin(VB_TOPIC_DISAGREEMENT);
        vb_wire_put_bytes(&message, &comparison->key, sizeof comparison->key);
        vb_site_put(&message, comparison->site);
        vb_channel_send(vb_peer_get(finder), &message);
    }
    if (comparison->is_finished) {
        vb_comparison_release(comparison);
    } else if (finder == vb_boot.rank) {
        comparison->object = vb_format("%s", vb_origin_text(comm).text);
        add_half(comparison->key, (struct half_report){.own = comparison});
    } else {
        go_on_after(comparison);
    }
    vb_comm_release(comm);
}

static void completed(struct vb_request *request, void *context)
{
    struct vb_comparison *comparison = context;
    vb_lock_process();
    comparison->request = NULL;
    if (comparison->result.mismatch) {
        vb_comm_retain(comparison->comm);
        vb_run_exclusively(&comparison->conclusion, conclude);
    } else {
        finish(comparison);
        vb_comparison_release(comparison);
    }
    vb_request_free(request);
}

static bool all_are_checked(const struct vb_group *group)
{
    for (int rank = 0; !vb_group_is_of_own_job(group) && rank < group->size; rank++)
        if (!vb_is_checked(vb_group_peer_id(group, rank)))
            return false;
    return true;
}

static bool needs_all_members(int function, const struct vb_comm *comm,
                              const struct vb_details *details)
{
    const struct vb_coll_call *call = details->collective;
    if (vb_call_makes_request(function) || comm->is_inter)
        return false;
    if (!call)
        return vb_call_synchronises(function) && !(MPI_MODE_NOPRECEDE & details->assert);
    return call->kind == VB_BARRIER || ((call->kind == VB_ALLREDUCE || call->kind == VB_ALLGATHER ||
                                         call->kind == VB_ALLTOALL) &&
                                        vb_block_bytes(&call->receive, 0) > 0);
}

struct vb_comparison *vb_comparison_start(struct vb_site *site, struct vb_comm *comm,
                                          const struct vb_details *details)
{
    if (!all_are_checked(comm->group) || !all_are_checked(comm->remote))
        return NULL;
    int function = site->function - vb_call_is_twin(site->function);
    struct vb_comparison *comparison = VB_NEW(struct vb_comparison);
    *comparison =
        (struct vb_comparison){.references = 3,
                               .site = site,
                               .comm = comm,
                               .key = {comm->context, vb_coll_state_of(comm)->comparisons},
                               .is_barrier = needs_all_members(function, comm, details)};
    unfinished_count++;
    vb_list_append(&unfinished, &comparison->link);
    if (vb_map_get(&out_of_step, vb_key(comm->context)))
        finish(comparison);
    comparison->request = vb_coll_compare(comm, details->collective ?: &vb_barrier_call(), function,
                                          &comparison->result);
    vb_request_then(comparison->request, completed, comparison);
    return comparison;
}

static bool is_finished(struct vb_forced_wait *wait, VB_UNUSED int64_t waited)
{
    return ((const struct vb_comparison *)wait->subject)->is_finished;
}

static void explain(const void *subject, struct vb_report *report)
{
    const struct vb_comparison *comparison = subject;
    MPI_Request handle = vb_request_handle(comparison->request);
    if (comparison->request)
        vb_explain_handles(&(struct vb_awaited_handles){&handle, 1, false}, report);
    else
        vb_explain_by_text("the checker's report", report);
}

void vb_comparison_hold(struct vb_comparison *comparison, bool has_failed)
{
    if (comparison)
        vb_force_wait(
            &(struct vb_forced_wait){.kind = VB_FORCED_COLLECTIVE,
                                     .is_needed = comparison->is_barrier,
                                     .is_urgent = has_failed || unfinished_count > MOST_AHEAD,
                                     .site = comparison->site,
                                     .is_met = is_finished,
                                     .subject = comparison,
                                     .explain = explain});
}

void vb_comparisons_await(void)
{
    while (!vb_list_is_empty(&unfinished) && !vb_job_has_failure()) {
        struct vb_comparison *last = VB_CONTAINER(unfinished.previous, struct vb_comparison, link);
        last->references++;
        last->is_barrier = true;
        vb_comparison_hold(last, false);
        vb_comparison_release(last);
    }
}
