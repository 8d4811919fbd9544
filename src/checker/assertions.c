#include "checker/assertions.h"
#include "boot/boot.h"
#include "checker/findings.h"
#include "checker/sampling.h"
#include "checker/window_memory.h"
#include "generated/calls.h"
#include "osc/rma.h"

// Some checks need word of every epoch, so they are made only for a window's or a pair's first.
#define FIRST_EPOCHS 32
#define GIVEN_BY_ALL (MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED)

#define UNTRUE(...) vb_found(VB_FOUND_UNTRUE_ASSERTION, __VA_ARGS__)
#define OURS(site, ...) vb_party(vb_boot.rank, site, __VA_ARGS__)
#define ON_BOTH                                                                                    \
    "Give MPI_MODE_NOCHECK to a post and to all its starts, or to none. With it, the posts must "  \
    "have returned before a start is called."

// Only in one job is it certain that all members tell each other.
static bool is_among_first(const struct vb_checked_window *window, int64_t number)
{
    return number <= FIRST_EPOCHS && vb_group_is_of_own_job(window->win->comm->group) &&
           !vb_peers.failures;
}

static struct vb_sync_call sync_call(const struct vb_checked_call *call, int64_t number)
{
    return (struct vb_sync_call){call->site, call->details.assert, number};
}

static void tell(struct vb_window_partner *partner, enum vb_window_event event,
                 struct vb_sync_call call)
{
    struct vb_bytes *log = vb_window_log(partner, event);
    vb_site_put(log, call.site);
    vb_wire_put(log, call.assertions);
    vb_wire_put(log, call.number);
}

// If the members differ, one of them has an assertion that the next lacks. A fence with both waits
// for nobody, so the others would wait for ever.
static void compare_fences(const struct vb_checked_window *window)
{
    struct vb_sync_call theirs = window->neighbours_fence, ours = window->fences[theirs.number & 1];
    int missing = theirs.assertions & ~ours.assertions & GIVEN_BY_ALL;
    if (!missing || theirs.number != ours.number)
        return;
    const struct vb_win *win = window->win;
    UNTRUE(.is_fatal = (theirs.assertions & GIVEN_BY_ALL) == GIVEN_BY_ALL,
           .advice = "All members must give MPI_MODE_NOPRECEDE to a fence, or none. So with "
                     "MPI_MODE_NOSUCCEED.",
           .parties = {vb_party(vb_comm_peer_id(win->comm, (win->rank + win->size - 1) % win->size),
                                theirs.site, "asserts MPI_MODE_%s on %s",
                                missing & MPI_MODE_NOPRECEDE ? "NOPRECEDE" : "NOSUCCEED",
                                vb_origin_text(win->comm).text),
                       OURS(ours.site, "does not")});
}

static void enter_fence(const struct vb_checked_call *call, struct vb_checked_window *window)
{
    const struct vb_win *win = window->win;
    struct vb_sync_call fence = sync_call(call, window->fence_count + 1);
    window->fences[fence.number & 1] = fence;
    compare_fences(window);
    int next = (win->rank + 1) % win->size;
    if (fence.assertions & GIVEN_BY_ALL && vb_is_checked(vb_comm_peer_id(win->comm, next)) &&
        vb_sampling_takes(call->site))
        tell(vb_window_partner_of(window, next), VB_EVENT_OF_FENCE, fence);
    if (fence.assertions & MPI_MODE_NOPRECEDE && win->epoch == VB_EPOCH_FENCE && win->accessed)
        UNTRUE(.parties = {OURS(call->site, "asserts MPI_MODE_NOPRECEDE on %s",
                                vb_origin_text(win->comm).text),
                           OURS(window->latest_access, "is an access that it would complete")});
    uint64_t checksum;
    window->has_changed = fence.assertions & MPI_MODE_NOSTORE && window->follows_fence &&
                          window->has_checksum && vb_window_memory_checksum(window, &checksum) &&
                          checksum != window->checksum;
}

// Once the fence has waited for all, we know whether an origin can have made the change.
static void leave_fence(const struct vb_checked_call *call, struct vb_checked_window *window)
{
    bool has_waited = (call->details.assert &GIVEN_BY_ALL) != GIVEN_BY_ALL;
    int64_t previous = window->fence_count++;
    if (window->has_changed && has_waited && window->latest_update < previous && !vb_peers.failures)
        UNTRUE(.parties = {OURS(call->site, "asserts MPI_MODE_NOSTORE on %s",
                                vb_origin_text(window->win->comm).text),
                           OURS(window->fences[previous & 1].site,
                                "left other contents there, which a store, a get or a receive of "
                                "this rank has changed")});
    window->follows_fence = true;
    window->has_checksum = has_waited && is_among_first(window, window->fence_count) &&
                           vb_window_memory_checksum(window, &window->checksum);
}

static void report_unmatched_post(const struct vb_window_partner *target)
{
    if (target->waiter && target->nocheck_post.number == target->starts + 1)
        UNTRUE(.is_fatal = true, .advice = ON_BOTH,
               .parties = {vb_party(target->id, target->nocheck_post.site,
                                    "asserts MPI_MODE_NOCHECK on %s",
                                    vb_origin_text(target->window->win->comm).text),
                           OURS(target->waiter, "does not, and so waits for it for ever")});
}

static void report_early_start(const struct vb_window_partner *origin, struct vb_sync_call start)
{
    struct vb_sync_call post = origin->window->post;
    bool is_plain =
        post.site && origin->posts == start.number && !(post.assertions & MPI_MODE_NOCHECK);
    UNTRUE(.advice = ON_BOTH,
           .parties = {vb_party(origin->id, start.site, "asserts MPI_MODE_NOCHECK on %s",
                                vb_origin_text(origin->window->win->comm).text),
                       is_plain ? OURS(post.site, "does not")
                                : OURS(NULL, "has not finished the matching MPI_Win_post")});
}

// A post with MPI_MODE_NOCHECK returns only once its origins know of it.
static void enter_start(const struct vb_checked_call *call, struct vb_window_partner *target)
{
    struct vb_sync_call start = sync_call(call, target->starts + 1);
    if (!(start.assertions & MPI_MODE_NOCHECK)) {
        target->waiter = call->site;
        report_unmatched_post(target);
    } else if (is_among_first(call->window, start.number) &&
               target->nocheck_post.number != start.number) {
        tell(target, VB_EVENT_OF_EARLY_START, start);
    }
}

static void leave_start(const struct vb_checked_call *call, struct vb_window_partner *target)
{
    target->waiter = NULL;
    target->starts += !call->error;
}

static void leave_post(const struct vb_checked_call *call, struct vb_window_partner *origin)
{
    struct vb_sync_call post = call->window->post = sync_call(call, ++origin->posts);
    if (post.assertions & MPI_MODE_NOCHECK && is_among_first(call->window, post.number))
        tell(origin, VB_EVENT_OF_NOCHECK_POST, post);
}

static void visit_group(const struct vb_checked_call *call,
                        void (*visit)(const struct vb_checked_call *, struct vb_window_partner *))
{
    for (int at = 0; at < call->details.group->size; at++) {
        int rank = vb_group_rank_of(call->comm->group, vb_group_peer_id(call->details.group, at));
        if (rank != MPI_UNDEFINED)
            visit(call, vb_window_partner_of(call->window, rank));
    }
}

static void enter_access(const struct vb_checked_call *call, struct vb_checked_window *window)
{
    int rank = call->facts.ranks[VB_OUTGOING];
    struct vb_sync_call fence = window->fences[window->fence_count & 1];
    if (rank == MPI_PROC_NULL)
        return;
    window->latest_access = call->site;
    if (window->follows_fence && fence.assertions & MPI_MODE_NOSUCCEED)
        UNTRUE(.parties = {OURS(fence.site, "asserts MPI_MODE_NOSUCCEED on %s",
                                vb_origin_text(window->win->comm).text),
                           OURS(call->site, "follows it")});
    if (call->details.buffers[0].is_written || !is_among_first(window, window->fence_count))
        return;
    struct vb_window_partner *target = vb_window_partner_of(window, rank);
    if (target->told_update != window->fence_count)
        tell(target, VB_EVENT_OF_UPDATE,
             sync_call(call, target->told_update = window->fence_count));
}

void vb_assertions_enter(const struct vb_checked_call *call)
{
    int function = call->facts.function;
    if (call->details.buffers[0].name)
        return enter_access(call, call->window);
    if (function == VB_MPI_Win_fence)
        enter_fence(call, call->window);
    else
        call->window->follows_fence = false;
    if (function == VB_MPI_Win_start)
        visit_group(call, enter_start);
}

void vb_assertions_leave(const struct vb_checked_call *call)
{
    if (call->facts.function == VB_MPI_Win_fence && !call->error)
        leave_fence(call, call->window);
    else if (call->facts.function == VB_MPI_Win_post && !call->error)
        visit_group(call, leave_post);
    else if (call->facts.function == VB_MPI_Win_start)
        visit_group(call, leave_start);
    else if (!call->window->win->posted.open)
        call->window->post.site = NULL;
}

void vb_assertions_check_at_target(const struct vb_checked_window *window,
                                   const struct vb_open_access *access)
{
    int64_t fence = access->facts.epoch - VB_UNDER_FENCE;
    struct vb_sync_call opener = fence < 0 ? window->post : window->fences[fence & 1];
    bool is_its_epoch = fence < 0 ? access->facts.epoch == VB_UNDER_START : opener.number == fence;
    if (is_its_epoch && opener.site && opener.assertions & MPI_MODE_NOPUT &&
        vb_rma_sends(access->facts.op))
        UNTRUE(.parties = {OURS(opener.site, "asserts MPI_MODE_NOPUT on %s",
                                vb_origin_text(window->win->comm).text),
                           vb_party(access->origin, access->site, "updates it in that epoch")});
}

void vb_assertions_take(struct vb_window_partner *from, enum vb_window_event event,
                        struct vb_reader *fields)
{
    struct vb_sync_call call = {.site = vb_site_get(fields)};
    call.assertions = (int)vb_wire_get(fields);
    call.number = vb_wire_get(fields);
    if (event == VB_EVENT_OF_UPDATE) {
        from->window->latest_update = vb_max(from->window->latest_update, call.number);
    } else if (event == VB_EVENT_OF_FENCE) {
        from->window->neighbours_fence = call;
        compare_fences(from->window);
    } else if (event == VB_EVENT_OF_NOCHECK_POST) {
        from->nocheck_post = call;
        report_unmatched_post(from);
    } else {
        report_early_start(from, call);
    }
}
