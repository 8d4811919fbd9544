// The control channel between a rank and our own mpirun, which boot/join.h opens. Messages are as
// in boot/wire.h; a "name" is a job, a rank and the job's size.
#pragma once

#include "boot/wire.h"

#define VB_MPIRUN_VARIABLE "MPIRUN_LINE_FD"
#define VB_GDB_VARIABLE "MPIRUN_IN_GDB" // Set for the rank of --gdb.

// Changes with any message here or in tools/mpirun/protocol.h.
#define VB_MPIRUN_VERSION 7

enum vb_mpirun_kind {
    // To the rank.
    // The first two fields are the same in all versions. The rank's inherited socket holds only
    // those; the answer to VB_MPIRUN_JOIN goes on with an enum vb_join_answer. After a refusal
    // comes its cause. If accepted: rank, size, program, job, universe size, oversubscribed,
    // fault-tolerant, host's identity, agent's name, host map, parent's port.
    VB_MPIRUN_JOB_INFO = 1,   // version
    VB_MPIRUN_OVERSUBSCRIBED, // The host has become oversubscribed.
    VB_MPIRUN_FAILED,         // name, cause
    VB_MPIRUN_REPORT_IS_NEAR,
    VB_MPIRUN_DESCRIBE,
    VB_MPIRUN_SPAWNED, // ticket, job, failure or ""
    VB_MPIRUN_ADDRESS, // rank, its address or "" if it has ended without one

    // From the rank.
    VB_MPIRUN_IN_USE, // whether MPI is
    VB_MPIRUN_ABORT,  // exit code; also to a process that started its own mpirun
    VB_MPIRUN_REPORT, // as in boot/report.h
    // ticket, only here, port, directory, count, that many commands: processes, program, arguments,
    // wdir, path, host, hostfile
    VB_MPIRUN_SPAWN,
    VB_MPIRUN_OWNS_FILE,  // path, whether it is to be removed when the rank ends
    VB_MPIRUN_PUBLISH,    // address
    VB_MPIRUN_ASK,        // rank
    VB_MPIRUN_NEEDS_TIME, // Several times a second, while it makes statistics or a trace to end
                          // with.
    VB_MPIRUN_STACK,      // what has happened, the stack
    VB_MPIRUN_IS_WRONG,   // exit code, for a job that has no other

    // On the rank's inherited socket.
    VB_MPIRUN_CANNOT_START, // exit code, cause; sent in place of exec
    VB_MPIRUN_JOIN,         // job, rank; with the sockets

    // Single bytes, on the socket for requests.
    VB_MPIRUN_FENCE,  // It comes back when all ranks have sent it.
    VB_MPIRUN_BORROW, // The agent lends sockets (boot/host_sockets.h).
};

// The rest is for src/boot.

// Makes `fd` the control channel.
void vb_mpirun_adopt(int fd);

bool vb_mpirun_is_open(void);
int vb_mpirun_fd(void);

// Ends, sends and frees the message. Without a control channel it is dropped.
void vb_mpirun_send(struct vb_bytes *message);

// As in struct vb_launcher.
bool vb_mpirun_publish(const char *address);
bool vb_mpirun_ask(int rank);
void vb_mpirun_collect(int milliseconds);

// Sends a request that carries `ticket`, and lets go of the lock until mpirun has answered. False
// with vb_failure().
bool vb_mpirun_spawn(struct vb_bytes *request, int64_t ticket, uint64_t *job);

// Tells an mpirun that this process started that nothing more will come.
void vb_mpirun_hang_up(void);
