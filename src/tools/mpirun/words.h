// Recognising the words of options and files.
#pragma once

#include "util/compiler.h"

// Whether a word is among the names, which are separated by spaces: exactly, or in any case.
bool is_among(const char *word, size_t length, const char *names);
bool is_word(const char *word, const char *names);

// What follows a prefix, in any case, or NULL.
char *after_prefix(const char *word, const char *prefix);
