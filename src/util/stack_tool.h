// Running src/tools/stack, which reads stacks and debug information. It is a program of its own, so
// that no rank loads libdw, and so that it works when a rank's memory is damaged.
#pragma once

#include "util/compiler.h"
#include <sys/types.h>

// It gives up after this many seconds.
#define VB_STACK_TOOL_TIME 20

// Finds it. After that, the two others are safe in a signal handler.
void vb_stack_tool_prepare(void);

// The descriptors become its standard input and output, and its main.c lists the tasks. Returns its
// process id, or a negative number with errno.
pid_t vb_stack_tool_start(const char *task, int in, int out);

// The same, and waits for its end.
void vb_stack_tool_run(const char *task, int in, int out);
