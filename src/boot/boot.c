#include "boot/boot.h"
#include "boot/containers.h"
#include "boot/events.h"
#include "boot/join.h"
#include "boot/launcher.h"
#include "boot/mpirun.h"
#include "util/clock.h"
#include "util/diagnostic.h"
#include "util/lock.h"
#include "util/memory.h"
#include "util/setting.h"
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

struct vb_boot vb_boot;

static int code_for_success;
static pid_t started_in; // A forked child must not speak for its parent.
static bool is_aborting;

// Our mpirun removes PMIx's variables. So beside ours, they are of a launcher that a rank has run.
static const struct vb_launcher *find_launcher(void)
{
    if (getenv("PMIX_NAMESPACE") && (!getenv("PMI_FD") || getenv(VB_AGENT_VARIABLE)))
        return &vb_pmix_launcher;
    return vb_join_is_offered() ? &vb_mpirun_launcher : getenv("PMI_FD") ? &vb_pmi2_launcher : NULL;
}

bool vb_boot_start(void)
{
    if (started_in)
        return true;
    if (!vb_settings_load())
        return false;
    const struct vb_launcher *launcher = find_launcher();
    vb_boot.job = vb_random_word();
    vb_boot.size = 1;
    vb_boot.is_ranks_child = launcher && vb_rank_is_taken();
    if (!vb_boot.is_ranks_child && !(launcher ? launcher->start() : vb_check_alone()))
        return false;
    if (vb_boot.is_ranks_child)
        launcher = NULL;
    if (launcher)
        vb_rank_note_taken();
    vb_launcher = launcher;
    vb_boot.all_have_started = !launcher;
    started_in = getpid();
    vb_boot_events.aborted = vb_boot_abort;
    vb_diagnostic_identify(vb_boot.rank, vb_boot_abort);
    vb_boot.app_number = (int)vb_max(vb_boot.app_number, 0);
    vb_boot.universe_size = (int)vb_max(vb_boot.universe_size, vb_boot.size);
    // Output is a pipe to the launcher. Held back, it would come late, or be lost in a failure.
    if (launcher)
        setvbuf(stdout, NULL, _IOLBF, 0);
    return vb_directory_start();
}

static bool pass_fence(void)
{
    vb_endpoint_set locks = vb_unlock(); // Peers may need us before they can come.
    bool has_passed = vb_boot.needs_own_barrier || vb_launcher->fence();
    vb_lock_some(locks);
    vb_launcher_requests += !vb_boot.needs_own_barrier;
    vb_boot.all_have_started = has_passed;
    vb_containers_end();
    vb_oversubscription_end();
    return has_passed;
}

bool vb_boot_publish_address(void)
{
    static bool is_published;
    if (!vb_launcher || is_published)
        return true;
    vb_uniform_publish();
    char text[VB_ADDRESS_TEXT_MAX];
    vb_address_write_bare(&vb_own_address, text);
    if (!(is_published = vb_launcher->publish(text)))
        return false;
    if (!vb_launcher->awaits_late_ranks)
        return pass_fence();
    vb_oversubscription_watch();
    return true;
}

// If files make any two ranks' settings differ, then a rank that has a value from one differs from
// the next rank. So each fetches one address, and in a job without such values none does.
bool vb_boot_await_job(void)
{
    if (!vb_boot_publish_address() || !(vb_boot.all_have_started || pass_fence()))
        return false;
    if (!vb_own_address.checks_settings && !vb_own_address.checks_program)
        return true;
    int next = (vb_boot.rank + 1) % vb_boot.size;
    const struct vb_peer_address *address = vb_directory_address(next);
    return address && vb_uniform_check(next, address);
}

static void tell_mpirun(enum vb_mpirun_kind kind, int number)
{
    struct vb_bytes message = vb_wire_begin(kind);
    vb_wire_put(&message, number);
    vb_mpirun_send(&message);
}

bool vb_boot_begin_use(void)
{
    vb_boot.is_in_use = !vb_launcher || !vb_launcher->attach || vb_launcher->attach();
    tell_mpirun(VB_MPIRUN_IN_USE, vb_boot.is_in_use);
    return vb_boot.is_in_use;
}

void vb_boot_end_use(void)
{
    vb_directory_await(INT64_MAX); // A launcher that is detached gives no answers.
    vb_boot.is_in_use = false;
    tell_mpirun(VB_MPIRUN_IN_USE, false);
    if (vb_launcher && vb_launcher->detach)
        vb_launcher->detach(false);
}

// glibc lets a handler call exit(), and then runs the remaining ones.
static void replace_success(int status, VB_UNUSED void *unused)
{
    if (status == 0 && started_in == getpid())
        exit(code_for_success);
}

// Our mpirun would take a rank's exit code as a reason to hurry the others.
void vb_boot_deny_success(int exit_code)
{
    code_for_success = exit_code;
    if (vb_launcher == &vb_mpirun_launcher)
        tell_mpirun(VB_MPIRUN_IS_WRONG, exit_code);
    else
        on_exit(replace_success, NULL);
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
    exit_code = exit_code ?: code_for_success;
    if (exit_code != 0 && exit_code % 256 == 0)
        exit_code = 1; // Only the low byte reaches the shell, and must not say "success".
    if (ftrylockfile(stdout) == 0)
        fflush(stdout);
    if (vb_boot_events.departing)
        vb_boot_events.departing(true);
    if (started_in == getpid() && !is_aborting) {
        is_aborting = true;
        tell_mpirun(VB_MPIRUN_ABORT, exit_code & 255);
        if (vb_launcher && vb_launcher->abort) {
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
    if (vb_boot.is_in_use && vb_boot_events.departing)
        vb_boot_events.departing(false);
    if (vb_boot.is_in_use && vb_launcher && !vb_boot.host_map && vb_boot.size > 1)
        vb_die("exited without calling MPI_Finalize, so the job ends.");
    if (vb_launcher && vb_launcher->detach)
        vb_launcher->detach(true);
}
