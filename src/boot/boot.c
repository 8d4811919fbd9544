#include "boot/boot.h"
#include "boot/crowding.h"
#include "boot/launcher.h"
#include "boot/mpirun.h"
#include "util/clock.h"
#include "util/counter.h"
#include "util/memory.h"
#include "util/message.h"
#include "util/setting.h"
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

struct vb_boot vb_boot;
const struct vb_launcher *vb_launcher; // NULL in a singleton.

uint64_t vb_launcher_requests;
VB_COUNTER(vb_launcher_requests, "launch_requests", VB_EVENTS,
           "Requests to the launcher: a few at start-up, then one for each peer's address.");

static pid_t started_in; // A forked child must not speak for its parent.
static bool is_in_use, is_aborting;

static long number_in(const char *variable)
{
    const char *text = getenv(variable);
    return text ? strtol(text, NULL, 10) : -1;
}

int vb_inherited_socket(const char *variable)
{
    long fd = number_in(variable);
    struct stat status;
    if (fd < 0 || fd > INT_MAX || fstat((int)fd, &status) != 0 || !S_ISSOCK(status.st_mode))
        return vb_fail(-1,
                       "the launcher's connection (%s=%ld) is not open here. A wrapper such as "
                       "sudo or Python's subprocess must pass descriptors on. To run this program "
                       "alone, unset PMI_FD and PMI_SIZE.",
                       variable, fd);
    fcntl((int)fd, F_SETFD, FD_CLOEXEC);
    return (int)fd;
}

sigset_t vb_block_signals(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    return before;
}

// Each of several tasks would otherwise think that it is the whole job.
static bool check_that_we_are_alone(void)
{
    static const struct {
        const char *variable, *remedy;
    } signs[] = {
        {"SLURM_STEP_NUM_TASKS", "Use \"srun --mpi=pmi2\" or \"srun --mpi=pmix\", or mpirun."},
        {"PMI_SIZE", "Use Verbatim's mpirun."},
        {"OMPI_COMM_WORLD_SIZE", "Use Verbatim's mpirun."},
        {"MV2_COMM_WORLD_SIZE", "Use Verbatim's mpirun."},
    };
    if (getenv("PMI_PORT"))
        return vb_fail(false, "the launcher offers PMI only on a port (PMI_PORT). Use Verbatim's "
                              "mpirun, or Hydra 4 without -pmi-port.");
    for (size_t index = 0; index < VB_LENGTH(signs); index++) {
        long tasks = number_in(signs[index].variable);
        if (tasks > 1)
            return vb_fail(false,
                           "this is one of %ld tasks, but their launcher offers neither PMI-2 nor "
                           "PMIx. %s If each is meant to be a job of its own, unset %s.",
                           tasks, signs[index].remedy, signs[index].variable);
    }
    return true;
}

static bool start_alone(void)
{
    vb_boot.size = 1;
    vb_boot.job = vb_random_word();
    return check_that_we_are_alone();
}

bool vb_boot_start(void)
{
    if (started_in)
        return true;
    if (!vb_settings_load())
        return false;
    const struct vb_launcher *launcher = getenv("PMI_FD")           ? &vb_pmi2_launcher
                                         : getenv("PMIX_NAMESPACE") ? &vb_pmix_launcher
                                                                    : NULL;
    if (!(launcher ? launcher->start() : start_alone()))
        return false;
    vb_launcher = launcher;
    started_in = getpid();
    vb_message_identify(vb_boot.rank, vb_boot_abort);
    vb_boot.app_number = (int)vb_max(vb_boot.app_number, 0);
    vb_boot.universe_size = (int)vb_max(vb_boot.universe_size, vb_boot.size);
    // Output is a pipe to the launcher. Held back, it would come late, or be lost in a failure.
    if (launcher)
        setvbuf(stdout, NULL, _IOLBF, 0);
    return vb_directory_start();
}

bool vb_boot_publish_address(void)
{
    static bool published;
    if (published || !vb_launcher)
        return true;
    char text[VB_ADDRESS_TEXT_MAX];
    struct vb_named_address own = {vb_directory_name(vb_boot.rank), vb_own_address};
    vb_address_write(&own, text, sizeof text);
    published = vb_launcher->publish(text);
    vb_crowding_conclude();
    return published;
}

static void tell_mpirun(enum vb_mpirun_kind kind, int number)
{
    struct vb_buffer message = vb_wire_begin(kind);
    vb_wire_put(&message, number);
    vb_mpirun_send(&message);
}

bool vb_boot_begin_use(void)
{
    is_in_use = !vb_launcher || !vb_launcher->attach || vb_launcher->attach();
    tell_mpirun(VB_MPIRUN_IN_USE, is_in_use);
    return is_in_use;
}

void vb_boot_end_use(void)
{
    vb_directory_await(INT64_MAX); // No answer may come after the launcher is detached.
    is_in_use = false;
    tell_mpirun(VB_MPIRUN_IN_USE, false);
    if (vb_launcher)
        vb_launcher->detach(false);
}

bool vb_boot_is_in_use(void)
{
    return is_in_use;
}

static bool is_unread(int output)
{
    struct stat status;
    int bytes = 0;
    return fstat(output, &status) == 0 && S_ISFIFO(status.st_mode) &&
           ioctl(output, FIONREAD, &bytes) == 0 && bytes > 0;
}

// srun stops forwarding output once it hears of an abort, and the last line says why the job ends.
static void let_output_leave(void)
{
    enum { MOST_PAUSES = 20 };
    struct timespec pause = vb_timespec(100 * VB_MILLISECOND);
    bool was_unread = true;
    sigset_t mask = vb_block_signals();
    for (int pauses = 0; was_unread && pauses < MOST_PAUSES; pauses++) {
        was_unread = is_unread(STDOUT_FILENO) || is_unread(STDERR_FILENO);
        nanosleep(&pause, NULL);
    }
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

void vb_boot_abort(int exit_code)
{
    if (exit_code != 0 && exit_code % 256 == 0)
        exit_code = 1; // Only the low byte reaches the shell, and must not say "success".
    if (ftrylockfile(stdout) == 0)
        fflush(stdout);
    if (started_in == getpid() && !is_aborting) {
        is_aborting = true;
        tell_mpirun(VB_MPIRUN_ABORT, exit_code & 255);
        if (vb_launcher && !vb_welcome.host_map) {
            let_output_leave();
            vb_launcher->abort(exit_code);
        }
    }
    _exit(exit_code);
}

// A destructor runs after the program's own exit handlers, which may call MPI_Finalize.
__attribute__((destructor)) static void leave(void)
{
    if (started_in != getpid() || is_aborting)
        return;
    if (is_in_use && vb_launcher && !vb_welcome.host_map && vb_boot.size > 1)
        vb_die("exited without calling MPI_Finalize, so the job ends.");
    if (vb_launcher)
        vb_launcher->detach(true);
}
