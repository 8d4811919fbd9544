// The event loop of mpirun and of its agents.
#pragma once

#include "util/list.h"
#include <poll.h>

struct source {
    int fd;
    short events; // As for poll(2); with none, the source rests.
    void (*ready)(struct source *source);
    size_t position; // From 1; 0 while it is not in the loop.
};

void loop_add(struct source *source);
void loop_remove(struct source *source);
void loop_close(struct source *source); // Also closes its descriptor, unless it was not added.

// Fires once.
struct timer {
    void (*expire)(void);
    int64_t deadline; // 0 while it is not set.
    struct vb_list link;
};

void loop_set_timer(struct timer *timer, int64_t nanoseconds_from_now);
void loop_put_off_timer(struct timer *timer, int64_t least_from_now); // If it is set.
void loop_cancel_timer(struct timer *timer);

// Blocks the signals in a list that ends with 0, and SIGPIPE, and hands them to `handle` instead.
void loop_catch_signals(const int *signals, void (*handle)(int signal));

// Raises the limit on open files: each rank or host takes several.
void loop_allow_many_files(void);

// Between fork and exec: undoes the two calls above.
void loop_restore_for_child(void);

// Waits for something to happen, and handles it.
void loop_turn(void);

// Prints a line and exits, for failures before any rank runs.
_Noreturn void quit(int exit_code, const char *format, ...) VB_PRINTF(2, 3);
