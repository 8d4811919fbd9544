// The controller, mpirun itself: the one process that knows all jobs and hosts, and decides what a
// failure means.
#pragma once

#include "tools/mpirun/addresses.h"
#include "tools/mpirun/binding.h"
#include "tools/mpirun/options.h"
#include "tools/mpirun/output_options.h"

struct host {
    char *name;
    int number;
    enum { HOST_IDLE, HOST_WANTED, HOST_IN_TREE, HOST_GONE } state;
    bool was_missed;        // An agent has failed to start its agent.
    int64_t output_written; // Since it was last told.
    bool reads_input, is_busy_with_input;
    int most_slots;   // The lowest max_slots that any list gives it, or 0.
    int running;      // Ranks, of all jobs.
    bool is_surveyed; // Its machine has been asked for.
    const struct machine *machine;

    struct host_use {      // By the job that is being placed.
        int placed, dealt; // All its ranks, and those under the mapping in hand.
        int order;         // In the list of the program in hand, or negative.
        struct binder binder;
        const struct core_list *list; // The last that was followed here,
        int listed;                   // and for how many ranks.
    } use;
};

struct rank {
    struct job *job;
    struct host *host;
    int number;
    bool has_published, has_entered_init, in_use, has_used, has_ended;
    bool awaits_restart;  // In its next MPI program.
    bool has_given_stack; // As it crashed.
    struct output_file *files[2];
    bool is_in_mpir;            // Debuggers can find it.
    struct hang_report *report; // See hang.h.
};

struct job {
    int number, size, running;
    uint64_t id;
    int64_t start_time;
    struct rank *ranks;
    struct vb_host_map host_map; // These three are kept while any rank runs.
    struct vb_bytes plan;
    struct address_book addresses;
    int in_fence, awaiting_restart;
    bool has_restarted;
    bool is_initialized;     // All its ranks have passed a fence: MPI_Init is behind them.
    struct rank *left_early; // The first that ended before that.
    int early_exit_code;     // Of that one, if it failed and the job went on.
    bool is_hurried, is_ending;

    // For a spawned job.
    struct rank *parent; // NULL for the process that started this mpirun.
    int64_t request_id;  // 0 once answered.
};

extern struct host **hosts; // By number.
extern int host_count;
extern struct job **jobs;
extern int job_count;
extern int64_t running_ranks;         // Of all jobs.
extern int forced_exit_code;          // Negative until jobs_end().
extern struct channel parent_channel; // To a process that started this mpirun in order to spawn.
extern struct timer last_deadline;    // Then mpirun waits no longer for ranks or agents.

// After the agents' own SIGKILL, with time to spare.
#define TIME_TO_END (5 * VB_SECOND)

// Each file calls only those that follow it here.

// controller.c
_Noreturn void controller_run(int parent_fd); // With -1, runs the command line's job.

// dispatch.c
bool dispatch_message(struct branch *branch, struct vb_reader message);

// supervise.c
void agents_fork_local(int fd_to_close);
void agents_start(void); // For the hosts that are wanted, and sends all agents the jobs they lack.
void agents_take_loss(const struct branch *branch, struct vb_reader *message);
void agents_note_answer(const struct branch *branch);
void agents_shut_down(void);

// spawn.c
void job_spawn(struct rank *parent, struct vb_reader *request);

// launch.c
// Both return NULL with vb_failure(). The first is for the command line's job, and its NULL is no
// failure while hosts_are_surveyed() is false.
struct job *job_start_first(void);
struct job *job_start_spawned(struct command *commands, int count, const char *port);

// failures.c
void failure_judge_exit(struct rank *rank, int status);
void failure_judge_next_program(struct rank *rank);
void failure_abort(struct rank *rank, int exit_code);
void failure_show_stack(struct rank *rank, const char *event, const char *stack);
void failure_to_start(struct rank *rank, int exit_code, const char *cause);
void failure_of_host(struct host *host, const char *cause);
void failure_check_stragglers(struct job *job);
void failure_deny_success(int exit_code);
int failure_exit_code(void); // For a run that was not ended early.

// hang.c
void hang_ask(void (*then)(void));
void hang_take_report(struct rank *rank, struct vb_reader *message);
void hang_take_stack(struct rank *rank, struct vb_reader *message);

// debuggers.c
void debuggers_plan(struct plan *plan); // The command line's job.
void debuggers_note_program(struct rank *rank, struct vb_reader *message);
void debuggers_note_exit(struct rank *rank);
void debuggers_take_terminal_back(void);

// output_files.c
bool output_files_create(struct job *job); // False with vb_failure().
void output_from_rank(struct rank *rank, int fd, const char *bytes, size_t size);
void output_files_close(void);

// output.c
void output_show(struct rank *rank, int fd, const char *bytes, size_t size);
void output_give_credit(struct host *host, size_t bytes);
void say(const char *format, ...) VB_PRINTF(1, 2);
void say_lines(const char *lines); // As they are.
bool output_is_pending(void);

// output_lines.c
// Appends a pattern, with its %r and their like filled in.
void output_expand(struct vb_bytes *text, const char *pattern, const struct rank *rank);
// Adds a writer's bytes to what goes to one file, with the prefixes that the options ask for. No
// two writers share a line: `unfinished` is that whose line the file ends in the middle of. `rank`
// is NULL for mpirun itself.
void output_add_lines(struct vb_bytes *lines, const struct rank **unfinished,
                      const struct rank *rank, const char *bytes, size_t size);

// input.c
void input_relay_to(struct host *host);
void input_note_taken(struct host *host, bool reads_on);

// jobs.c. Where a rank is told something, NULL stands for the process behind `parent_channel`.
void jobs_end(int exit_code); // The first code counts.
bool jobs_are_ending(void);
void job_restart_if_due(struct job *job);       // For its ranks' next MPI programs.
void job_admit_programs(const struct job *job); // Those that its agents hold.
void job_answer_parent(struct job *job, const char *failure);
void rank_answer_spawn(const struct rank *parent, int64_t request_id, uint64_t id,
                       const char *failure);
void rank_tell(const struct rank *rank, struct vb_bytes *message);
void ranks_tell_all(struct vb_bytes *message);
struct rank_text {
    char text[360];
} rank_text(const struct rank *rank); // "rank 3 on node07"

// hosts.c
struct host *hosts_add_local(void);
struct host *host_named(const char *name);
// Until its agent has told us, a guess, which makes the host wanted and surveyed.
const struct machine *host_machine(struct host *host);
void host_take_machine(struct vb_reader *message);
bool hosts_are_surveyed(void); // All that have been asked have answered.
void hosts_hurry(void);        // Has their agents send what they hold back, from now on.
