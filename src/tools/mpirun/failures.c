// What it means when a rank or a host ends, and the one line that says so.
#include "tools/mpirun/controller.h"
#include "tools/mpirun/store.h"
#include "util/clock.h"
#include "util/memory.h"
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

// A rank that fails after MPI_Finalize holds nobody up, and the others may be writing results.
#define TIME_TO_FINISH (2 * VB_SECOND)

enum { MOST_STACKS = 8 };

static int late_exit_code;      // Of the first such rank.
static int tolerated_exit_code; // Of the first rank that the job went on without.
static int checkers_exit_code;
static bool has_survivor;

void failure_deny_success(int exit_code)
{
    checkers_exit_code = exit_code;
}

int failure_exit_code(void)
{
    return late_exit_code ?: checkers_exit_code ?: has_survivor ? 0 : tolerated_exit_code;
}

// A job that its parent still waits for fails alone: MPI_Comm_spawn returns the error.
static void fail_job(struct job *job, int exit_code, char *text)
{
    if (job->request_id) {
        job_answer_parent(job, text);
        job->is_ending = true;
        branches_tell_number(TO_END, job->number);
    } else if (!jobs_are_ending() && !job->is_ending) {
        if (!late_exit_code)
            say("%s", text);
        jobs_end(late_exit_code ? late_exit_code : exit_code);
    }
    free(text);
}

static bool can_go_on_without(const struct rank *rank)
{
    const struct job *job = rank->job;
    bool is_in_session = rank->has_published && !job->in_fence && !job->request_id;
    return options.fault_tolerant && (job->is_initialized || is_in_session) && !jobs_are_ending();
}

static void tell_survivors(const struct rank *rank, int exit_code, const char *cause)
{
    if (!tolerated_exit_code)
        tolerated_exit_code = exit_code;
    struct vb_bytes message = vb_wire_begin(VB_MPIRUN_FAILED);
    vb_wire_put(&message, (int64_t)rank->job->id);
    vb_wire_put(&message, rank->number);
    vb_wire_put(&message, rank->job->size);
    vb_wire_put_text(&message, cause);
    ranks_tell_all(&message);
}

static const char *advice_for(const struct rank *rank, int signal)
{
    switch (signal) {
    case SIGKILL:
        return " If nobody killed it, the host may have run out of memory: see dmesg there, or "
               "start fewer ranks on it.";
    case SIGSEGV:
    case SIGBUS:
    case SIGFPE:
    case SIGABRT:
        return rank->has_given_stack
                   ? ""
                   : " To see where, set \"ulimit -c unlimited\" and open the core file in gdb.";
    case SIGILL:
        return " The program may have been compiled for a newer processor.";
    default:
        return "";
    }
}

static void end_late(void)
{
    jobs_end(late_exit_code);
}

static void fail_late(const struct rank *rank, int exit_code, const char *cause)
{
    static struct timer timer = {.expire = end_late};
    if (late_exit_code || jobs_are_ending())
        return;
    late_exit_code = exit_code;
    say("%s %s.", rank_text(rank).text, cause);
    loop_set_timer(&timer, TIME_TO_FINISH);
}

// It has ended, or gone on to another MPI program.
static void record_departure(struct rank *rank)
{
    struct job *job = rank->job;
    if (!job->is_initialized && !job->left_early)
        job->left_early = rank;
    addresses_add(&job->addresses, rank->number, "");
}

static void record_end(struct rank *rank)
{
    struct job *job = rank->job;
    rank->has_ended = true;
    running_ranks--;
    rank->host->running--;
    job->awaiting_restart -= rank->awaits_restart;
    record_departure(rank);
    job->running--;
    debuggers_note_exit(rank);
    if (job->running)
        return;
    addresses_clear(&job->addresses);
    vb_bytes_free(&job->plan);
    vb_host_map_free(&job->host_map);
    branches_tell_number(TO_FORGET, job->number);
}

static void judge_failure(struct rank *rank, int status)
{
    bool killed = WIFSIGNALED(status);
    int signal = WTERMSIG(status), code = killed ? 128 + signal : WEXITSTATUS(status);
    char *cause = killed ? vb_format("was killed by signal %d (%s)", signal, strsignal(signal))
                  : code ? vb_format("exited with code %d", code)
                         : vb_format("exited without calling MPI_Finalize");
    const char *advice = killed ? advice_for(rank, signal) : "";
    code = code ? code : 1;
    if (!killed && rank->has_used && !rank->in_use) {
        fail_late(rank, code, cause);
    } else if (can_go_on_without(rank)) {
        say("%s %s; the job goes on.", rank_text(rank).text, cause);
        tell_survivors(rank, code, cause);
        if (rank == rank->job->left_early)
            rank->job->early_exit_code = code;
    } else {
        fail_job(rank->job, code, vb_format("%s %s.%s", rank_text(rank).text, cause, advice));
    }
    free(cause);
}

void failure_judge_exit(struct rank *rank, int status)
{
    if (rank->has_ended)
        return;
    record_end(rank);
    if (status != 0 || rank->in_use) {
        judge_failure(rank, status);
    } else {
        has_survivor = true;
        failure_check_stragglers(rank->job);
    }
    job_restart_if_due(rank->job);
}

void failure_judge_next_program(struct rank *rank)
{
    if (rank->in_use || rank->has_ended) {
        failure_judge_exit(rank, 0);
        return;
    }
    rank->awaits_restart = true;
    rank->job->awaiting_restart++;
    record_departure(rank);
    failure_check_stragglers(rank->job);
    job_restart_if_due(rank->job);
}

void failure_check_stragglers(struct job *job)
{
    if (!job->left_early || !(job->in_fence || job->request_id))
        return;
    const char *deed = job->early_exit_code              ? "failed before the end of"
                       : job->left_early->awaits_restart ? "went on to another program without"
                                                         : "exited without calling";
    fail_job(job, job->early_exit_code ?: 1,
             vb_format("%s %s MPI_Init%s, and %s for it.", rank_text(job->left_early).text, deed,
                       job->has_restarted ? " again" : "",
                       job->request_id ? "its parent waits" : "the other ranks wait"));
}

void failure_abort(struct rank *rank, int exit_code)
{
    fail_job(rank->job, exit_code ?: checkers_exit_code,
             vb_format("%s aborted the job with code %d.", rank_text(rank).text, exit_code));
}

// All ranks may crash at once, and most of them alike.
void failure_show_stack(struct rank *rank, const char *event, const char *stack)
{
    static struct vb_map shown;
    rank->has_given_stack = true;
    if (jobs_are_ending() || shown.count == MOST_STACKS || store_get(&shown, stack))
        return;
    store_put(&shown, stack, "");
    struct vb_bytes text = {0};
    vb_bytes_print(&text, "mpirun: %s %s in:\n", rank_text(rank).text, event);
    vb_bytes_print_indented(&text, "    ", stack);
    say_lines(vb_bytes_text(&text));
    vb_bytes_free(&text);
}

void failure_to_start(struct rank *rank, int exit_code, const char *cause)
{
    fail_job(rank->job, exit_code, vb_format("cannot start %s: %s.", rank_text(rank).text, cause));
}

static int lose_ranks(struct job *job, const struct host *host, const char *cause)
{
    int count = 0;
    for (struct rank *rank = job->ranks; rank < job->ranks + job->size; rank++) {
        if (rank->host != host || rank->has_ended)
            continue;
        record_end(rank);
        count++;
        if (can_go_on_without(rank))
            tell_survivors(rank, 1, "was lost with its host");
        else if (count == 1)
            fail_job(job, 1, vb_format("%s is lost: %s.", rank_text(rank).text, cause));
    }
    job_restart_if_due(job);
    return count;
}

void failure_of_host(struct host *host, const char *cause)
{
    host->state = HOST_GONE;
    input_note_taken(host, false);
    if (!job_count && !jobs_are_ending()) {
        say("cannot place ranks on %s: %s.", host->name, cause);
        jobs_end(1);
    }
    int count = 0;
    for (int number = 0; number < job_count; number++)
        count += lose_ranks(jobs[number], host, cause);
    if (count && options.fault_tolerant && !jobs_are_ending())
        say("%s is lost with %d rank%s: %s. The job goes on.", host->name, count,
            count == 1 ? "" : "s", cause);
}
