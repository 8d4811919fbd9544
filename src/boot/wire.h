// Messages between mpirun, its agents and the ranks: a length, then integers and strings in an
// order that the first integer, the kind, implies.
#pragma once

#include "util/compiler.h"

#define VB_WIRE_MAX (64 * VB_MIB)

// Bytes that grow at the end and are consumed from the front. Zeroed, it is empty.
struct vb_bytes {
    char *data;
    size_t start, end, capacity;
};

static inline size_t vb_bytes_size(const struct vb_bytes *buffer)
{
    return buffer->end - buffer->start;
}

static inline char *vb_bytes_front(const struct vb_bytes *buffer)
{
    return buffer->data ? buffer->data + buffer->start : NULL;
}

void vb_bytes_append(struct vb_bytes *buffer, const void *bytes, size_t size);
void vb_bytes_print(struct vb_bytes *buffer, const char *format, ...) VB_PRINTF(2, 3);
void vb_bytes_print_indented(struct vb_bytes *buffer, const char *indent, const char *lines);
void vb_bytes_consume(struct vb_bytes *buffer, size_t size);
void vb_bytes_free(struct vb_bytes *buffer);

// The contents as a string, good until the buffer changes.
const char *vb_bytes_text(struct vb_bytes *buffer);

// Appends what one read(2) gives, and returns as it does.
int64_t vb_bytes_read(struct vb_bytes *buffer, int fd);

// A message is written into an empty buffer by vb_wire_begin(), the puts and vb_wire_end().
struct vb_bytes vb_wire_begin(int kind);
void vb_wire_put(struct vb_bytes *message, int64_t number);
void vb_wire_put_bytes(struct vb_bytes *message, const void *bytes, size_t size);
void vb_wire_put_text(struct vb_bytes *message, const char *text);    // NULL goes as "".
void vb_wire_put_texts(struct vb_bytes *message, char *const *texts); // NULL goes as none.
void vb_wire_end(struct vb_bytes *message);

// Reading past the end or a malformed field gives zeros and empty strings, and sets `bad`.
struct vb_reader {
    const char *next, *end;
    bool bad;
};

// Takes the first message out of `input` if all of it is there. It is good until `input` grows. A
// length beyond VB_WIRE_MAX gives a bad reader.
bool vb_wire_take(struct vb_bytes *input, struct vb_reader *message);

// Readers of all of a buffer, and of a message that is being written. Good until that changes.
struct vb_reader vb_bytes_reader(const struct vb_bytes *buffer);
struct vb_reader vb_wire_reader(const struct vb_bytes *message);

// What is left to read goes into a message as further fields, or into any buffer as a message.
void vb_wire_put_rest(struct vb_bytes *message, struct vb_reader rest);
void vb_wire_append(struct vb_bytes *buffer, struct vb_reader rest);

static inline bool vb_wire_has_more(const struct vb_reader *message)
{
    return !message->bad && message->next < message->end;
}

// The next of those that vb_wire_append() has put into a message. False after the last.
bool vb_wire_get_message(struct vb_reader *message, struct vb_reader *part);

int64_t vb_wire_get(struct vb_reader *message);
int vb_wire_get_below(struct vb_reader *message, int64_t limit); // From 0.
const char *vb_wire_get_bytes(struct vb_reader *message, size_t *size);
const char *vb_wire_get_text(struct vb_reader *message);

// Copies, ending with NULL; release them with vb_texts_free().
char **vb_wire_get_texts(struct vb_reader *message);
void vb_texts_free(char **texts);
