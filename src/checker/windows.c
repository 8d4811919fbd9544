#include "checker/windows.h"
#include "checker/assertions.h"
#include "checker/window_memory.h"
#include "checker/window_origin.h"
#include "checker/window_target.h"
#include "generated/calls.h"

enum {
    LOCALLY = 1 << VB_OPEN_FETCH,
    AT_TARGET = LOCALLY | 1 << VB_OPEN_UPDATE,
    WITH_LOCK = AT_TARGET | 1 << VB_OPEN_LOCK,
};

void vb_windows_listen(void)
{
    vb_window_logs_listen(vb_window_target_take);
}

// How far it completes accesses, or 0.
static unsigned completion_by(int function)
{
    switch (function) {
    case VB_MPI_Win_fence:
    case VB_MPI_Win_complete:
    case VB_MPI_Win_flush_local:
    case VB_MPI_Win_flush_local_all:
        return LOCALLY;
    case VB_MPI_Win_flush:
    case VB_MPI_Win_flush_all:
        return AT_TARGET;
    case VB_MPI_Win_unlock:
    case VB_MPI_Win_unlock_all:
        return WITH_LOCK;
    default:
        return 0;
    }
}

static bool is_access(const struct vb_checked_call *call)
{
    return call->is_on_window && call->details.buffers[0].name;
}

static void enter_on_window(struct vb_checked_call *call, struct vb_checked_window *window)
{
    int function = call->facts.function;
    vb_assertions_enter(call);
    if (is_access(call))
        vb_access_enter(call);
    else if (completion_by(function))
        vb_accesses_complete(window, call->facts.ranks[VB_OUTGOING], completion_by(function),
                             call->site);
    else if (function == VB_MPI_Win_sync)
        window->polls = window->accesses.target_polls = true;
    else if (function == VB_MPI_Win_free)
        vb_window_memory_withdraw(window);
}

// Any call but an access may let another rank go on, so the targets must first know what is open.
// A window that is left to MPI_Finalize is a mere leak, whatever became of its memory.
void vb_windows_enter(struct vb_checked_call *call)
{
    if (call->facts.function != VB_MPI_Finalize && call->facts.function != VB_MPI_Session_finalize)
        vb_window_memory_report_freed(call->site);
    if (call->is_on_window)
        enter_on_window(call,
                        call->window = vb_checked_window_of((struct vb_win *)call->facts.owner));
    if (!is_access(call))
        vb_window_logs_deliver();
}

static void take_hints(struct vb_checked_window *window)
{
    const char *operations = vb_info_get(window->win->hints, "accumulate_ops");
    window->accesses.promises_same_op = strcmp(operations, "same_op") == 0;
}

static void leave_creation(struct vb_checked_call *call, struct vb_checked_window *window)
{
    vb_window_memory_expose(window, call);
    take_hints(window);
}

static void leave_on_window(struct vb_checked_call *call, struct vb_checked_window *window)
{
    switch (call->facts.function) {
    case VB_MPI_Win_fence:
        return vb_window_target_end_epoch(window, VB_UNDER_FENCE + window->fence_count - 1);
    case VB_MPI_Win_wait:
    case VB_MPI_Win_test:
        if (!window->win->posted.open)
            vb_window_target_end_epoch(window, VB_UNDER_START);
        return;
    case VB_MPI_Win_lock:
        return vb_access_note_lock(call);
    case VB_MPI_Win_lock_all:
        window->lock_all = (struct vb_sync_call){call->site, call->details.assert, 0};
        return;
    case VB_MPI_Win_attach:
        return vb_window_memory_expose(window, call);
    case VB_MPI_Win_detach:
        return vb_window_memory_detach(window, call->details.base);
    case VB_MPI_Win_set_info:
        return take_hints(window);
    default:
        return;
    }
}

// After a failure, a window is freed with any epoch open.
static void forget(struct vb_checked_window *window, const struct vb_site *site)
{
    vb_window_memory_forget(window, site);
    vb_accesses_forget(window);
    vb_window_target_clear(window);
    vb_checked_window_free(window);
}

void vb_windows_leave(struct vb_checked_call *call)
{
    const struct vb_details *details = &call->details;
    if (details->changed.kind == VB_KIND_WIN &&
        *(const uintptr_t *)details->changed.place != call->changed_handle)
        return forget(call->window, call->site);
    if (is_access(call))
        return vb_access_leave(call);
    if (call->window)
        vb_assertions_leave(call);
    if (call->window && !call->error)
        leave_on_window(call, call->window);
    else if (details->made[0].kind == VB_KIND_WIN && !call->error)
        leave_creation(call, vb_checked_window_of(*(struct vb_win *const *)details->made[0].place));
    if (call->given_count || call->facts.function == VB_MPI_Win_post)
        vb_window_logs_deliver();
}
