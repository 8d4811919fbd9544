// Bytes on their way to or from a socket. A buffer has memory only while it holds some, so a silent
// connection costs none. Zeroed, it is empty.
#pragma once

#include "util/compiler.h"

struct vb_tcp_buffer {
    char *bytes;
    size_t start, end, capacity;
};

static inline size_t vb_tcp_buffer_size(const struct vb_tcp_buffer *buffer)
{
    return buffer->end - buffer->start;
}

static inline char *vb_tcp_buffer_front(const struct vb_tcp_buffer *buffer)
{
    return buffer->bytes + buffer->start;
}

// Moves the contents to that offset, below 8, and makes sure of `room` bytes behind them.
void vb_tcp_buffer_move(struct vb_tcp_buffer *buffer, size_t start, size_t room);

// Room at the end. The contents keep their alignment.
static inline char *vb_tcp_buffer_room(struct vb_tcp_buffer *buffer, size_t size)
{
    if (buffer->capacity - buffer->end < size)
        vb_tcp_buffer_move(buffer, buffer->start % 8, size);
    return buffer->bytes + buffer->end;
}

// Drops the contents, and gives the memory back.
void vb_tcp_buffer_clear(struct vb_tcp_buffer *buffer);
