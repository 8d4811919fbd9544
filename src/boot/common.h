// What the library and mpirun both use.
#pragma once

#include "util/compiler.h"

VB_EXTERN int64_t vb_launch_timeout, vb_launch_grace; // In nanoseconds.
VB_EXTERN int64_t vb_launch_fanout;

// Time during which this process ran: read at least once a second, it counts a longer gap, as
// when the job was suspended, as one second. Zeroed, it starts at its first reading.
struct vb_stopwatch {
    int64_t read_at, elapsed;
};

int64_t vb_stopwatch_read(struct vb_stopwatch *watch);

uint64_t vb_hash_text(const char *text);
uint64_t vb_hash_bytes(const void *bytes, size_t size);
uint64_t vb_random_word(void);

// By its own name or one of its addresses. No resolver is asked.
bool vb_is_this_host(const char *name);
