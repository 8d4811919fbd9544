// The agent: the process that starts, serves and ends the ranks on one host. It is a process of its
// own on mpirun's host too, so that it can clear up after an mpirun that was killed.
#pragma once

#include "tools/mpirun/addresses.h"
#include "tools/mpirun/plan.h"
#include <sys/types.h>

struct local_job {
    int number, size, universe_size;
    uint64_t id, host;
    bool eager_output, fault_tolerant, is_oversubscribed;
    bool holds_programs; // Until a debugger has attached.
    char *host_map, *port;
    struct address_book addresses;
    int ranks_beneath, in_fence, ended; // On this host and on those that it leads to.
    int references;                     // Its children, and one until mpirun has forgotten it.
};

struct stream {
    struct channel channel;
    struct child *child;
    int number;          // 1 or 2.
    int64_t line_began;  // The unfinished one.
    bool is_interactive; // Each byte leaves at once.
};

struct child {
    struct vb_list link;
    struct local_job *job;
    int rank, program;
    pid_t pid; // Also its process group; 0 once it has ended.
    int status;
    bool has_exited;          // That process has. The rank ends with it, unless it has time.
    bool is_ending, has_time; // It has got SIGTERM, and not yet SIGKILL.
    pid_t signalled_first;    // Its program, while the rest of its group has yet to get SIGTERM.
    int looks_since_end;      // Of that one.
    bool awaits_stack;
    struct source entrance; // Its inherited socket.
    struct channel pmi;
    struct stream streams[2];
    struct source input;
    size_t input_taken; // Of what is held for the readers.

    // Its MPI program, or the last one.
    pid_t program_pid;
    bool uses_mpi;
    bool is_held; // For a debugger, or since other ranks' earlier programs still run.
    struct channel control, requests;
    struct vb_map files;   // Paths to remove when it ends.
    struct vb_map awaited; // The ranks whose addresses it has yet to get.
};

extern struct channel upstream;
extern struct vb_list children;
extern uint64_t agent_name;        // Of the socket at which programs may call.
extern struct timer kill_deadline; // For the children that are ending.

#define EACH_CHILD(child)                                                                          \
    for (struct child * (child) = VB_CONTAINER(children.next, struct child, link);                 \
         &(child)->link != &children;                                                              \
         (child) = VB_CONTAINER((child)->link.next, struct child, link))

// Each file calls only those that follow it here.

// agent.c
_Noreturn void agent_run(int read_fd, int write_fd);

// children.c
void children_start(struct local_job *job, const struct plan *plan);
bool children_may_write(void);

// endings.c
void children_note_exit(pid_t pid, int status);
void children_signal(int signal);
void children_end(int job, int64_t time_to_end); // From SIGTERM to SIGKILL.
void children_sweep(void); // Kills whatever is left, grandchildren too, and waits for it.
void child_report_exit(struct child *child, int status);

// exec.c: runs in the new process, whose descriptors `pmi_fd` and `entrance_fd` lead to the agent.
_Noreturn void exec_rank(const struct plan *plan, int index, int pmi_fd, int entrance_fd);

// stacks.c
void stacks_ask(void);

// admission.c
void admission_listen(void);
bool admission_make_entrance(int ends[2]); // The first is ours. False with errno.
void admission_open(struct child *child, int entrance_fd, int pmi_fd);
void admission_close(struct child *child);

// program.c
struct vb_bytes program_begin_answer(void);
void program_begin(struct child *child, pid_t pid, const int *sockets); // As in boot/join.h.
void program_accept(struct child *child);
void program_release(struct child *child); // From the fence.
bool program_is_running(struct child *child);
void program_end(struct child *child);

// readers.c
void readers_add(struct child *child, int fd);
void readers_start(const struct plan *plan);       // After all have been added.
void readers_give(const char *bytes, size_t size); // None at the end of the input.
void readers_remove(struct child *child);

// relay.c
bool relay_make_ends(struct planned_output output, int ends[2]);     // The first is ours.
bool relay_make_terminal(struct planned_output output, int ends[2]); // Likewise, for input too.
void relay_open_output(struct child *child, int number, int fd);
void relay_say(struct child *child, const char *line); // As if on its standard error.
void relay_drain(struct child *child);
void relay_finish(struct child *child);
void relay_credit(int64_t bytes);

// local_jobs.c
enum urgency { MAY_WAIT, AT_ONCE };
struct local_job *local_job_add(int number, int size);
struct local_job *local_job_find(int64_t number); // NULL if it has no ranks here or beneath.
void local_job_forget(struct local_job *job);
void local_job_release(struct local_job *job);
void local_job_learn_address(struct local_job *job, int rank, const char *address);
void local_job_ask_address(struct child *child, int rank);
// Messages for mpirun: from beneath, and our own, which it frees.
bool local_jobs_take(struct branch *from, struct vb_reader message);
void local_jobs_report(struct vb_bytes *message, enum urgency urgency);

// upstream.c
void upstream_pass_on(struct vb_reader message, enum urgency urgency);
void upstream_flush(void);
void upstream_hurry(void);
struct vb_bytes agent_begin(enum from_agent kind, const struct child *child);
void agent_send(struct vb_bytes *message);
void agent_report_failed_start(struct child *child, const char *cause);
