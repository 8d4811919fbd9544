// The trace. trace.c spools each rank's calls to a temporary file, and at the end timeline.c draws
// them to rank 0, which writes them as JSON. So memory is bounded, and no file system is shared.
// Failures return false with vb_failure().
#pragma once

#include "core/call.h"
#include <mpi.h>

struct vb_comm;

#define VB_TRACE_CHUNK 1024 // Records, in memory and in a message.

struct vb_trace_record {
    int64_t start, end;
    int64_t bytes[2]; // All three by enum vb_direction.
    int32_t ranks[2], tags[2];
    uint64_t context; // Of the communicator, plus 1; or 0.
    uint32_t repeats; // Further polls that this record stands for.
    uint16_t function, thread;
    int32_t error, unused;
};

struct vb_trace_totals {
    int64_t records, dropped;
    char host_name[64];
};

bool vb_trace_start(void);
void vb_trace_add(const struct vb_observation *call, int64_t start, int64_t end, int error);
struct vb_trace_totals vb_trace_stop(void);
// After that, the records from number `first` on, which must be there.
bool vb_trace_read(int64_t first, struct vb_trace_record *records, size_t count);

// Fails now if the file could not be written later.
bool vb_timeline_prepare(const char *path);
// With no communicator, each rank writes a file of its own.
void vb_timeline_write(struct vb_comm *all);
