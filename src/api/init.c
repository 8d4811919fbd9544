// Starting and ending, and questions about the environment. The standard lets any thread ask the
// unlocked ones at any time, whatever the thread level.
#include "api/call.h"
#include "boot/boot.h"
#include "boot/crash.h"
#include "checker/checker.h"
#include "comm/session.h"
#include "config.h"
#include "generated/calls.h"
#include "generated/environment.h"
#include "mpit/observe.h"
#include "util/clock.h"
#include "util/diagnostic.h"
#include <stdio.h>

static int open_world(int thread_level)
{
    vb_checker_prepare();
    int error = vb_world_open(thread_level);
    if (!error)
        vb_checker_start();
    return error ?: vb_observe_start();
}

static void finish_observers(struct vb_comm *all)
{
    vb_checker_finish(all);
    vb_observe_finish(all);
}

int vb_api_init(int *argc VB_UNUSED, char ***argv VB_UNUSED)
{
    return open_world(MPI_THREAD_SINGLE);
}

int vb_api_init_thread(int *argc VB_UNUSED, char ***argv VB_UNUSED, int required, int *provided)
{
    int error = open_world(required);
    if (!error)
        *provided = required;
    return error;
}

int vb_api_finalize(void)
{
    return vb_world_close(finish_observers);
}

int vb_api_abort(MPI_Comm comm VB_UNUSED, int errorcode)
{
    fflush(NULL);
    vb_warn("the program called MPI_Abort with error code %d.", errorcode);
    vb_crash_show_stack();
    vb_boot_abort(errorcode);
}

VB_COLD static int refuse_null(int function)
{
    vb_lock();
    return vb_call_fail(function, NULL, vb_fail(MPI_ERR_ARG, "the address of a result is NULL."));
}

static int answer(int function, int *result, int value)
{
    if (!result)
        return refuse_null(function);
    *result = value;
    return MPI_SUCCESS;
}

int vb_api_initialized(int *flag)
{
    return answer(VB_MPI_Initialized, flag, vb_world.state != VB_WORLD_NEW);
}

int vb_api_finalized(int *flag)
{
    return answer(VB_MPI_Finalized, flag, vb_world.state == VB_WORLD_CLOSED);
}

// With only sessions, all threads may call.
int vb_api_query_thread(int *provided)
{
    return answer(VB_MPI_Query_thread, provided,
                  vb_world.state == VB_WORLD_NEW ? MPI_THREAD_MULTIPLE : vb_world.thread_level);
}

int vb_api_is_thread_main(int *flag)
{
    return answer(VB_MPI_Is_thread_main, flag,
                  vb_world.state != VB_WORLD_NEW &&
                      pthread_equal(pthread_self(), vb_world.main_thread));
}

int vb_api_get_version(int *version, int *subversion)
{
    int error = answer(VB_MPI_Get_version, version, MPI_VERSION);
    return error ? error : answer(VB_MPI_Get_version, subversion, MPI_SUBVERSION);
}

int vb_api_get_library_version(char *version, int *resultlen)
{
    if (!version)
        return refuse_null(VB_MPI_Get_library_version);
    return answer(VB_MPI_Get_library_version, resultlen,
                  sprintf(version, "%s (MPI %d.%d, standard ABI %d.%d)", PACKAGE_STRING,
                          MPI_VERSION, MPI_SUBVERSION, MPI_ABI_VERSION, MPI_ABI_SUBVERSION));
}

int vb_api_get_processor_name(char *name, int *resultlen)
{
    *resultlen = sprintf(name, "%s", vb_host_name());
    return MPI_SUCCESS;
}

double vb_api_wtick(void)
{
    struct timespec tick;
    clock_getres(CLOCK_MONOTONIC, &tick);
    return (double)tick.tv_sec + (double)tick.tv_nsec * 1e-9;
}
