// verbatim-info. It holds a copy of the library, so that it can read its declarations.
#pragma once

#include "util/compiler.h"

// tables.c
void print_defaults_files(void);
void print_settings(void); // With their present values, and where those came from.
void print_manual_page(void);

// build.c: how this copy was built. NULL past the last.
const struct build_fact {
    const char *name, *value;
} * build_fact_at(size_t index);

// transports.c: which a job would take, the ports for verbs and the interfaces for TCP.
void print_transports(void);

// ucx.c: a section on UCX's variables that are set where ours are not, if there are any.
void print_ucx_advice(void);

// tune.c: starts and ends MPI, prints a file of defaults, and returns the exit code.
int tune(double seconds);
