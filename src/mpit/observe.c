#include "mpit/observe.h"
#include "core/endpoint.h"
#include "mpit/gather.h"
#include "mpit/mpit.h"
#include "mpit/stats.h"
#include "mpit/trace.h"
#include "util/clock.h"
#include "util/setting.h"
#include <stdlib.h>
#include <unistd.h>

static int64_t wants_stats;
VB_SETTING(wants_stats, "STATS", VB_BOOLEAN, .uniform = true,
           .help = "Print a summary of the job's MPI calls, with advice, in MPI_Finalize. The same "
                   "on all ranks.");

static const char *trace_path = "";
VB_SETTING(trace_path, "TRACE", VB_TEXT, .uniform = true,
           .help = "The file for a timeline of all ranks' MPI calls, which Perfetto opens. The "
                   "same on all ranks.");

static pid_t observed_process;
static _Atomic bool is_paused;

int vb_pcontrol(int level)
{
    if (level != 0 && level != 1)
        return MPI_SUCCESS;
    is_paused = level == 0;
    if (vb_slow_flags() & VB_SLOW_OBSERVED) {
        vb_lock();
        vb_stats_pause(is_paused);
        vb_unlock();
    }
    return MPI_SUCCESS;
}

static void enter(struct vb_observation *call)
{
    call->entered_at = vb_now();
    if (wants_stats)
        vb_stats_enter(call);
}

static void leave(struct vb_observation *call, int error)
{
    if (!(vb_slow_flags() & VB_SLOW_OBSERVED))
        return;
    int64_t start = call->entered_at, end = vb_now();
    if (wants_stats)
        vb_stats_leave(end);
    if (*trace_path && !is_paused)
        vb_trace_add(call, start, end, error);
}

void vb_observe_finish(struct vb_comm *all)
{
    if (!(vb_slow_flags() & VB_SLOW_OBSERVED))
        return;
    vb_slow_flag_set(VB_SLOW_OBSERVED, false);
    if (wants_stats)
        vb_gather_stats(all);
    if (*trace_path)
        vb_timeline_write(all);
}

// While MPI is open, this thread may be exiting from inside a call that holds the lock.
static void finish_alone(void)
{
    if (getpid() != observed_process || !(vb_slow_flags() & VB_SLOW_CLOSED))
        return;
    vb_lock();
    vb_observe_finish(NULL);
    vb_unlock();
}

int vb_observe_start(void)
{
    if (observed_process || (!wants_stats && !*trace_path))
        return MPI_SUCCESS;
    if (*trace_path && (!vb_timeline_prepare(trace_path) || !vb_trace_start()))
        return MPI_ERR_OTHER;
    if (wants_stats)
        vb_stats_start();
    vb_stats_pause(is_paused);
    observed_process = getpid();
    atexit(finish_alone);
    vb_observer = (struct vb_observer){enter, leave};
    vb_slow_flag_set(VB_SLOW_OBSERVED, true);
    return MPI_SUCCESS;
}
