// What the library says to the user. A message gives the cause and the remedy; the rank and the
// host are added here.
#pragma once

#include "util/compiler.h"
#include <stdarg.h>
#include <stdatomic.h>

#define VB_DIAGNOSTIC_MAX 1024

// Records why this thread's current call fails, for whoever reports it further up.
VB_COLD void vb_failure_set(const char *format, ...) VB_PRINTF(1, 2);

// `return vb_fail(MPI_ERR_RANK, "rank %d is ...", rank);`. Layers that know no MPI pass false,
// NULL or -1.
#define vb_fail(result, ...) (vb_failure_set(__VA_ARGS__), (result))

// The recorded text, or "". It may be an argument of the next vb_fail().
const char *vb_failure(void);
void vb_failure_clear(void);

// Prints one line to standard error, in one write.
VB_COLD void vb_warn(const char *format, ...) VB_PRINTF(1, 2);

#define vb_warn_once(...)                                                                          \
    do {                                                                                           \
        static _Atomic bool said;                                                                  \
        if (!said && !atomic_exchange(&said, true))                                                \
            vb_warn(__VA_ARGS__);                                                                  \
    } while (0)

// Prints and ends the whole job. For failures that no caller could be told about.
VB_COLD _Noreturn void vb_die(const char *format, ...) VB_PRINTF(1, 2);

// For our own invariants, never for users' input.
#define vb_assert(condition)                                                                       \
    (vb_likely(condition) ? (void)0                                                                \
                          : vb_die("internal error at %s:%d: %s. Please report this.", __FILE__,   \
                                   __LINE__, #condition))

// Called at start-up: names this process in messages, and says how vb_die() ends the job.
void vb_diagnostic_identify(int rank, void (*end_job)(int exit_code));

const char *vb_host_name(void);

// "64 MiB", "1.5 KiB", "12 B": use as `vb_size_text(bytes).text` within one expression.
struct vb_size_text {
    char text[24];
} vb_size_text(uint64_t bytes);
