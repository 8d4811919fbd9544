// What mpirun and its agents say to each other, in boot/wire.h's form. An agent on each host starts
// the ranks there, serves them PMI-2 and relays the rest; mpirun itself decides everything. A "job"
// here is a small number, and "who" is a job and a rank.
#pragma once

#include "boot/mpirun.h"

// A remote agent's first line starts with this and VB_MPIRUN_VERSION.
#define GREETING "verbatim-agent"

enum { EVERY = -1 }; // As a job or a rank.

// Output that an agent may have on its way before it lets the ranks wait.
#define OUTPUT_WINDOW (256 * VB_KIB)

// A host is lost after this many pings in a row, spread over VERBATIM_LAUNCH_TIMEOUT. Counting
// them, not the time, lets a job be suspended.
enum { PINGS_TO_MISS = 4 };

enum to_agent {
    TO_START = 1, // job, struct plan
    TO_RELEASE,   // who: every rank of a job; all of its ranks have entered the fence
    TO_VALUE,     // who asked, key, found, value
    TO_CONTROL,   // who, a whole message of boot/mpirun.h
    TO_INPUT,     // bytes for the standard input; none at its end
    TO_CREDIT,    // bytes of output written
    TO_SIGNAL,    // signal
    TO_END,       // job
    TO_PING,      // nanoseconds until the next
    TO_QUIT,
};

enum from_agent {
    FROM_OUTPUT = 1, // who, descriptor, bytes
    FROM_PUT,        // who, key, value
    FROM_FENCE,      // who
    FROM_GET,        // who, key
    FROM_CONTROL,    // who, the contents of a message of boot/mpirun.h
    FROM_EXIT,       // who, wait status
    FROM_INPUT_TAKEN,
    FROM_PONG,
};
