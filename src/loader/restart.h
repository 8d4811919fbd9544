// Any auditor harms some processes, for faults of glibc's that docs/internals/launching.md lists.
// Such a process is started again before any of its code has run: with more static TLS, without
// the auditor, or as valgrind with a suppression. These calls return if there is no need, or no
// way.
#pragma once

#include <link.h>
#include <stdbool.h>

// For each library that is loaded with the program. An old glibc is one before 2.35.
void restart_check_library(const struct link_map *library, bool is_glibc_old);

// Once they all are.
void restart_check_program(const struct link_map *program, bool is_glibc_old);
