// A rank's part of the trace: records, spooled to a temporary file so that memory is bounded and no
// file system is shared. operations.c makes them, and timeline.c draws them to one rank. All of
// this needs all locks.
#pragma once

#include "core/call.h"

#define VB_TRACE_CHUNK 1024 // Records, in memory and in an answer.

enum vb_trace_kind {
    VB_TRACE_CALL,
    VB_TRACE_OPERATION, // One that the next call has started or waited for.
    VB_TRACE_ARROW_TAIL,
    VB_TRACE_ARROW_HEAD,
    VB_TRACE_NOTHING,
};

struct vb_trace_record {
    int64_t start, end;
    int64_t bytes[2]; // All three by enum vb_direction.
    int32_t ranks[2], tags[2];
    uint64_t context; // Of the communicator, plus 1; or 0.
    uint64_t id;      // Of the arrow; or the request's number, or 0.
    uint32_t repeats; // Further polls that this record stands for.
    uint16_t function, thread;
    int32_t error;
    uint8_t kind;
    bool has_operations, is_cancelled, is_unfinished;
};

struct vb_trace_totals {
    int64_t records, dropped, time;
    char host_name[64];
};

bool vb_trace_start(void); // False with vb_failure().

// On the number of calls. Any other record belongs to a call for which there was room.
int64_t vb_trace_limit(void);
bool vb_trace_has_room(void);
void vb_trace_add_call(const struct vb_trace_record *call);
void vb_trace_add(const struct vb_trace_record *record);

// Fixes what the next two give, while the trace goes on. There may be two snapshots, and the second
// lacks what `add_unfinished` has added to the first.
void vb_trace_snapshot(void (*add_unfinished)(void));
struct vb_trace_totals vb_trace_totals(void);
// Up to a chunk, from that record on. Returns the size in bytes.
size_t vb_trace_read(int64_t first, struct vb_trace_record *records);
