#include "tcp/buffer.h"
#include "util/memory.h"
#include <string.h>

#define USUAL_CAPACITY (96 * VB_KIB) // The largest packet, and what is read with it.
#define SPARES 4

static char *spares[SPARES];
static int spare_count;

void vb_tcp_buffer_move(struct vb_tcp_buffer *buffer, size_t start, size_t room)
{
    size_t size = vb_tcp_buffer_size(buffer), needed = start + size + room;
    if (!buffer->bytes) {
        buffer->bytes = spare_count ? spares[--spare_count] : vb_alloc(USUAL_CAPACITY);
        buffer->capacity = USUAL_CAPACITY;
    }
    if (buffer->capacity < needed) {
        buffer->capacity = needed + size / 2;
        buffer->bytes = vb_realloc(buffer->bytes, buffer->capacity, 1);
    }
    if (size)
        memmove(buffer->bytes + start, vb_tcp_buffer_front(buffer), size);
    buffer->start = start;
    buffer->end = start + size;
}

void vb_tcp_buffer_clear(struct vb_tcp_buffer *buffer)
{
    if (buffer->capacity == USUAL_CAPACITY && spare_count < SPARES)
        spares[spare_count++] = buffer->bytes;
    else
        free(buffer->bytes);
    *buffer = (struct vb_tcp_buffer){0};
}
