// The controller, mpirun itself: the one process that knows all jobs and hosts, and decides what a
// failure means.
#pragma once

#include "tools/mpirun/channel.h"
#include "tools/mpirun/options.h"
#include "tools/mpirun/protocol.h"
#include <sys/types.h>

struct host {
    struct vb_list link;
    char *name;
    int number;
    bool is_local;
    enum { HOST_IDLE, HOST_STARTING, HOST_UP, HOST_GONE } state;
    struct channel channel; // To its agent.
    pid_t starter;          // The ssh or srun that runs the agent, or the local agent itself.
    bool shares_starter;    // It is srun.
    int missed_pings;
    int64_t output_written; // Since it was last told.
};

struct rank {
    struct job *job;
    struct host *host;
    int number;
    bool has_entered_init, in_use, has_used, has_ended;
    struct hang_report *report;
};

struct job {
    int number, size, running;
    uint64_t id;
    struct rank *ranks;
    struct vb_map values;
    int in_fence;
    bool is_initialized;     // All its ranks have passed a fence: MPI_Init is behind them.
    struct rank *left_early; // Ended well, but before that.
    bool is_ending;

    // For a spawned job.
    struct rank *parent; // NULL for the process that started this mpirun.
    int64_t request_id;  // 0 once answered.
};

extern struct vb_list hosts;
extern struct job **jobs;
extern int job_count;
extern int64_t running_ranks;         // Of all jobs.
extern int forced_exit_code;          // Negative until jobs_end().
extern struct channel parent_channel; // To a process that started this mpirun in order to spawn.

#define EACH_HOST(host)                                                                            \
    for (struct host * (host) = VB_CONTAINER(hosts.next, struct host, link);                       \
         &(host)->link != &hosts; (host) = VB_CONTAINER((host)->link.next, struct host, link))

// Each file calls only those that follow it here.

// controller.c
_Noreturn void controller_run(int parent_fd); // With -1, runs the command line's job.

// supervise.c
void agents_fork_local(int fd_to_close);
void agents_start(void); // For the hosts in HOST_STARTING that have none yet.
void agents_reap(void);
void agents_shut_down(void);
void agents_abandon_unreached(void);

// remote.c
void remote_start(struct host **list, int count);
_Noreturn void remote_be_agent(const char *port); // NULL under ssh.

// dispatch.c
void dispatch_messages(struct channel *channel);

// spawn.c
void job_spawn(struct rank *parent, struct vb_reader *request);

// launch.c
void jobs_use_hosts(struct host_list *list); // The default; if it is empty, the scheduler's.
// Whether it may be placed on another host than that of `parent`, which NULL puts on this one.
bool command_may_leave(struct command *command, const struct rank *parent);
struct job *job_start(struct command *commands, int count, const char *port);

// failures.c
void failure_judge_exit(struct rank *rank, int status);
void failure_abort(struct rank *rank, int exit_code);
void failure_to_start(struct rank *rank, int exit_code, const char *cause);
void failure_of_host(struct host *host, const char *cause);
void failure_check_stragglers(struct job *job);
int failure_exit_code(void); // For a run that was not ended early.

// hang.c
void hang_ask(void (*then)(void));
void hang_take_report(struct rank *rank, struct vb_reader *message);

// output.c
void output_from_rank(struct rank *rank, int fd, const char *bytes, size_t size);
void say(const char *format, ...) VB_PRINTF(1, 2);
bool output_is_pending(void);

// input.c
void input_relay_to(struct host *host);
void input_read_more(void);

// jobs.c. Where a rank is told something, NULL stands for the process behind `parent_channel`.
void jobs_end(int exit_code); // The first code counts.
bool jobs_are_ending(void);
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
void hosts_tell_all(struct vb_bytes *message);
void hosts_tell_number(enum to_agent kind, int number);
