#include "mpit/observe.h"
#include "boot/boot.h"
#include "coll/coll.h"
#include "comm/repair.h"
#include "mpit/ending.h"
#include "mpit/gather.h"
#include "mpit/mpit.h"
#include "mpit/operations.h"
#include "mpit/stats.h"
#include "mpit/timeline.h"
#include "mpit/trace.h"
#include "util/clock.h"
#include "util/setting.h"
#include <stdlib.h>
#include <unistd.h>

static int64_t wants_stats;
VB_SETTING(wants_stats, "STATS", VB_BOOLEAN, .uniform = true,
           .help = "Print a summary of the job's MPI calls, with advice, as it ends. The same on "
                   "all ranks.");

static const char *trace_path = "";
VB_SETTING(trace_path, "TRACE", VB_TEXT, .uniform = true,
           .help = "The file for a timeline of all ranks' MPI calls, which Perfetto opens. The "
                   "same on all ranks.");

static pid_t observed_process;
static _Atomic bool is_paused;

static bool is_observing(void)
{
    return vb_observers[VB_OBSERVER_OF_TIME];
}

static void apply_pause(void)
{
    vb_stats_pause(is_paused);
    vb_operations_pause(is_paused);
}

int vb_pcontrol(int level)
{
    if (level != 0 && level != 1)
        return MPI_SUCCESS;
    is_paused = level == 0;
    if (is_observing()) {
        vb_lock();
        apply_pause();
        vb_unlock();
    }
    return MPI_SUCCESS;
}

static void enter(struct vb_observation *call, const struct vb_handles *handles)
{
    vb_ending_enter();
    call->entered_at = vb_now();
    if (wants_stats)
        vb_stats_enter(call);
    if (*trace_path)
        vb_operations_enter(call, handles);
}

static void leave(VB_UNUSED struct vb_observation *call, int error)
{
    int64_t end = vb_now();
    if (wants_stats)
        vb_stats_leave(end);
    if (*trace_path)
        vb_operations_leave(end, error);
    vb_ending_leave();
}

// The job may yet be ended early while this rank waits for the others.
void vb_observe_finish(struct vb_comm *all)
{
    if (!is_observing())
        return;
    vb_stats_pause(true);
    if (vb_boot.fault_tolerant)
        vb_comm_agree(all, &(int){0});
    else if (vb_barrier(all))
        return;
    vb_observer_set(VB_OBSERVER_OF_TIME, NULL);
    vb_ending_finalize();
}

// While MPI is open, this thread may be exiting from inside a call that holds the lock.
static void finish_alone(void)
{
    if (getpid() != observed_process || !(vb_slow_flags() & VB_SLOW_CLOSED) || !is_observing())
        return;
    vb_lock();
    vb_observer_set(VB_OBSERVER_OF_TIME, NULL);
    vb_gather_alone();
    vb_unlock();
}

int vb_observe_start(void)
{
    static const struct vb_observer observer = {enter, leave};
    if (observed_process || (!wants_stats && !*trace_path))
        return MPI_SUCCESS;
    if (*trace_path && (!vb_timeline_prepare(trace_path) || !vb_trace_start()))
        return MPI_ERR_OTHER;
    if (wants_stats)
        vb_stats_start();
    apply_pause();
    observed_process = getpid();
    atexit(finish_alone);
    vb_wanted = (struct vb_wanted){.stats = wants_stats, .trace = *trace_path};
    vb_observer_set(VB_OBSERVER_OF_TIME, &observer);
    vb_ending_start();
    return MPI_SUCCESS;
}
