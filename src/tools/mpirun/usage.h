// Mistakes in mpirun's options, and the words that they are made of.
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

// Whether a word is among the names, which are separated by spaces: exactly, or in any case.
bool is_among(const char *word, size_t length, const char *names);
bool is_word(const char *word, const char *names);

// What follows a prefix, in any case, or NULL.
char *after_prefix(const char *word, const char *prefix);
