// What mpirun and its agents say to each other, in boot/wire.h's form. An agent on each host starts
// the ranks there, and relays for them and for the agents that it has started; mpirun itself
// decides everything. A "job" and a "host" here are small numbers, and "who" is a job and a rank.
#pragma once

#include "boot/mpirun.h"

// A remote agent's first line starts with this and VB_MPIRUN_VERSION.
#define GREETING "verbatim-agent"

enum { EVERY = -1 };     // As a host, a job or a rank.
enum { LOCAL_HOST = 0 }; // mpirun's own.

// Output that an agent may have on its way before it lets the ranks wait.
#define OUTPUT_WINDOW (256 * VB_KIB)

// A host is lost after this many pings in a row, spread over VERBATIM_LAUNCH_TIMEOUT. Counting
// them, not the time, lets a job be suspended.
enum { PINGS_TO_MISS = 4 };

// After its kind, each names the host that it is for. An agent's first is for its own.
enum to_agent {
    TO_NAME = 1,  // its host's name
    TO_GROW,      // struct tree_method, then a number and a name for each host to be started
    TO_SURVEY,    // It is to send its machine.
    TO_BIND,      // for each of its ranks in the next job, the processors or ""
    TO_START,     // job, struct plan
    TO_FORGET,    // job: all its ranks have ended
    TO_RELEASE,   // job: all its ranks have entered the fence
    TO_ADMIT,     // job, its id from now on: the programs that are held may start MPI
    TO_ADDRESSES, // job, then ranks, each with its address or with "" if it has ended without one
    TO_HURRY,     // Somebody waits for what agents hold back.
    TO_CONTROL,   // who, a whole message of boot/mpirun.h
    TO_DESCRIBE,  // It is to send its ranks' stacks, and those that use MPI what they wait for.
    TO_INPUT,     // bytes for the standard input; none at its end
    TO_CREDIT,    // bytes of output written
    TO_SIGNAL,    // signal; SIGTERM ends the ranks, with the plan's grace
    TO_END,       // job
    TO_PING,      // nanoseconds until the next; 0 if a debugger may stop mpirun
    TO_QUIT,
};

enum from_agent {
    FROM_OUTPUT = 1,   // who, descriptor, bytes
    FROM_ADDRESS,      // who, its address
    FROM_FENCE,        // who
    FROM_NEXT_PROGRAM, // who: it waits to start MPI in another program
    FROM_PROGRAM,      // who, the path and the process id of its MPI program
    FROM_STACK,        // who, the stack of its first thread, those of the others
    FROM_CONTROL,      // who, the contents of a message of boot/mpirun.h
    FROM_EXIT,         // who, wait status
    FROM_SUBSCRIBE,    // who: send the addresses of its block, now and as they come
    FROM_MERGED,       // whole messages that could wait
    FROM_LOST,         // whether its agent had come up, cause, a host, the hosts beneath it
    FROM_MACHINE,      // EVERY for a job, its host, struct machine
    FROM_INPUT_TAKEN,  // EVERY for a job, its host, whether any of its ranks still reads
    FROM_PONG,
};
