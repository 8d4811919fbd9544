// The agent: the process that starts, serves and ends the ranks on one host. It is a process of its
// own on mpirun's host too, so that it can clear up after an mpirun that was killed.
#pragma once

#include "tools/mpirun/addresses.h"
#include "tools/mpirun/plan.h"
#include <sys/types.h>

struct local_job {
    int number, size, universe_size;
    uint64_t id, host;
    bool eager_output;
    char *host_map;
    struct address_book addresses;
    int ranks_beneath, in_fence, ended; // On this host and on those that it leads to.
    int references;                     // Its children, and one until mpirun has forgotten it.
};

struct stream {
    struct channel channel;
    struct child *child;
    int number; // 1 or 2.
};

struct child {
    struct vb_list link;
    struct local_job *job;
    int rank, program;
    pid_t pid; // 0 once it has ended.
    bool uses_mpi, is_ending;
    struct channel pmi, control;
    struct stream streams[2];
    struct vb_map files;   // Paths to remove when it ends.
    struct vb_map awaited; // The ranks whose addresses it has yet to get.
};

extern struct channel upstream;
extern struct vb_list children;

#define EACH_CHILD(child)                                                                          \
    for (struct child * (child) = VB_CONTAINER(children.next, struct child, link);                 \
         &(child)->link != &children;                                                              \
         (child) = VB_CONTAINER((child)->link.next, struct child, link))

// Each file calls only those that follow it here.

// agent.c
_Noreturn void agent_run(int read_fd, int write_fd);

// children.c
void children_start(struct local_job *job, const struct plan *plan);
void children_note_exit(pid_t pid, int status);
void children_signal(int signal);
void children_end(int job);
bool children_may_write(void);
void children_sweep(void); // Kills whatever is left, grandchildren too, and waits for it.

// exec.c: runs in the new process, whose descriptors `pmi_fd` and `control_fd` lead to the agent.
_Noreturn void exec_rank(const struct plan *plan, int index, int pmi_fd, int control_fd);

// pmi_server.c
void pmi_serve(struct channel *channel);
void pmi_release(struct child *child);

// relay.c
void relay_open_output(struct child *child, int number, int fd);
void relay_say(struct child *child, const char *line); // As if on its standard error.
void relay_drain(struct child *child);
void relay_finish(struct child *child);
void relay_credit(int64_t bytes);
void relay_open_input(int fd);
void relay_input(const char *bytes, size_t size);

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
