#include "checker/checker.h"
#include "boot/boot.h"
#include "boot/directory.h"
#include "checker/allocations.h"
#include "checker/collectives.h"
#include "checker/deadlock.h"
#include "checker/findings.h"
#include "checker/idle_threads.h"
#include "checker/messages.h"
#include "checker/objects.h"
#include "checker/partitions.h"
#include "checker/requests.h"
#include "checker/summary.h"
#include "checker/windows.h"
#include "coll/coll.h"
#include "comm/repair.h"
#include "comm/session.h"
#include "p2p/notes.h"
#include "util/setting.h"

static int64_t checks;
VB_SETTING(checks, "CHECK", VB_BOOLEAN, .uniform = true,
           .help =
               "Report the program's wrong uses of MPI, as mpirun --check does. The same on all "
               "ranks.");

static void report_what_is_left(void)
{
    vb_requests_report_left();
    vb_objects_report_left();
}

static void enter(struct vb_observation *facts, const struct vb_handles *handles)
{
    struct vb_checked_call *call = vb_checked_call_open(facts, handles);
    vb_objects_enter(call);
    vb_buffers_report_lost(call->site, call->details.callers_frame);
    vb_windows_enter(call);
    vb_requests_enter(call);
}

// Sessions have no moment at which all ranks meet.
static void finish_alone(void)
{
    vb_deadlock_watch(false);
    report_what_is_left();
    vb_messages_report_unmatched();
    vb_summary_print_own();
}

static void leave(VB_UNUSED struct vb_observation *facts, int error)
{
    struct vb_checked_call *call = vb_innermost_call();
    char *failure = error ? vb_format("%s", vb_failure()) : NULL;
    call->error = error;
    vb_requests_leave(call);
    vb_windows_leave(call);
    vb_messages_leave(call);
    vb_objects_leave(call);
    if (call->details.changed.kind == VB_KIND_SESSION && !vb_runtime_users())
        finish_alone();
    vb_requests_hold_and_release(call);
    vb_findings_await();
    vb_checked_call_close(call);
    if (failure)
        vb_failure_set("%s", failure);
    free(failure);
}

void vb_checker_prepare(void)
{
    if (!vb_settings_load() || !checks)
        return;
    vb_own_address.checks_program = true;
    vb_idle_threads_prepare();
    vb_findings_listen();
    vb_summary_listen();
    vb_messages_listen();
    vb_partitions_listen();
    vb_collectives_listen();
    vb_deadlock_listen();
    vb_windows_listen();
}

void vb_checker_start(void)
{
    static const struct vb_observer observer = {enter, leave};
    if (!checks)
        return;
    if (!vb_observers[VB_OBSERVER_OF_CORRECTNESS]) {
        vb_allocations_start();
        vb_idle_threads_start();
        vb_notes_start();
        vb_observer_set(VB_OBSERVER_OF_CORRECTNESS, &observer);
    }
    vb_deadlock_watch(true);
}

// MPI_Finalize is compared too, so a collective that only some ranks call meets it.
void vb_checker_finish(struct vb_comm *all)
{
    if (!checks)
        return;
    struct vb_checked_call *call = vb_innermost_call();
    bool is_last = vb_runtime_users() == 1;
    if (is_last)
        report_what_is_left();
    vb_comparison_release(vb_comparison_start(call->site, &vb_comm_world, &call->details));
    vb_messages_begin_closing();
    vb_comparisons_await();
    if (vb_boot.fault_tolerant)
        vb_comm_agree(all, &(int){0});
    else
        vb_barrier(all);
    vb_messages_end_closing();
    vb_deadlock_watch(!is_last);
    if (is_last)
        vb_messages_report_unmatched();
    vb_findings_await();
    vb_summary_gather();
    vb_p2p_quiesce();
}
