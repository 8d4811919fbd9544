// Mistakes in mpirun's options.
#pragma once

#include "util/compiler.h"

extern struct usage {
    const char *flag;  // As the user wrote the one in hand.
    const char *where; // "FILE, line N", or NULL on the command line.
} usage;

// Both exit with 2. The text has no full stop.
_Noreturn void usage_fail(const char *format, ...) VB_PRINTF(1, 2);
_Noreturn void usage_refuse(const char *value, const char *wanted);

int usage_count_in(const char *text);
