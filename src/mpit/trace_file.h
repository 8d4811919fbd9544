// The file of a trace. It is valid JSON all the while it grows, since a job that has run out of
// time is killed in the end.
#pragma once

#include "boot/wire.h"

struct vb_trace_file {
    int fd, error;
    bool is_regular, has_events;
    struct vb_bytes unwritten;
    int64_t written, trailer_at;
};

// A failure, here or later, sets `error`, and the rest then does nothing.
struct vb_trace_file vb_trace_file_open(const char *path);
void vb_trace_file_add(struct vb_trace_file *file, const char *event, size_t size);
void vb_trace_file_close(struct vb_trace_file *file);
