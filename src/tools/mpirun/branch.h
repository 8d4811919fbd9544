// The agents that this process has started, be it mpirun or itself an agent. Each leads to its own
// host and to those beneath it in the tree.
#pragma once

#include "boot/host_map.h"
#include "tools/mpirun/channel.h"
#include "tools/mpirun/protocol.h"
#include "tools/mpirun/starter.h"
#include <sys/types.h>

struct branch {
    struct vb_list link;
    char *name;
    int *hosts, host_count; // Its agent's comes first. Some may have been lost since.
    enum { BRANCH_STARTING, BRANCH_UP, BRANCH_GONE } state;
    struct channel channel;
    struct vb_bytes unsent; // Until it is up: an agent that was given up must start nothing.
    pid_t starter;          // The command that runs the agent, or the local agent itself.
    enum starter_kind started_by;
    bool awaits_ssh; // Its scheduler has not started it.
    int missed_pings;
    int next_job; // It has been sent what it needs of those before.
};

extern struct vb_list branches;

// Takes each message but a pong. False if it is garbled.
extern bool (*branch_received)(struct branch *branch, struct vb_reader message);

#define EACH_BRANCH(branch)                                                                        \
    for (struct branch * (branch) = VB_CONTAINER(branches.next, struct branch, link);              \
         &(branch)->link != &branches;                                                             \
         (branch) = VB_CONTAINER((branch)->link.next, struct branch, link))

struct branch *branch_new(int host, const char *name);
void branch_add_host(struct branch *branch, int host);

// Its channel is open, and its agent has shown itself.
void branch_come_up(struct branch *branch);

// Gives it up, and passes FROM_LOST to `branch_received`. The cause has no full stop.
void branch_lose(struct branch *branch, const char *format, ...) VB_PRINTF(2, 3);

// Ends, sends and frees the message.
void branch_send(struct branch *branch, struct vb_bytes *message);

// A message for a host or for EVERY. The second ends, routes and frees it.
struct vb_bytes branches_begin(enum to_agent kind, int host);
void branches_send(struct vb_bytes *message);
void branches_route(struct vb_reader message);
void branches_tell_number(enum to_agent kind, int number); // To every host.

// Sends TO_START wherever the job has ranks and is still unknown. Returns how many ranks that is.
int branches_start_job(int job, const struct vb_host_map *map, int size, struct vb_reader plan);
