#include "boot/wire.h"
#include "util/memory.h"
#include <endian.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define WORD sizeof(uint64_t)

static char *make_room(struct vb_bytes *buffer, size_t size)
{
    if (buffer->data && buffer->capacity - buffer->end >= size)
        return buffer->data + buffer->end;
    size_t held = vb_bytes_size(buffer);
    if (buffer->data)
        memmove(buffer->data, buffer->data + buffer->start, held);
    buffer->start = 0;
    buffer->end = held;
    if (!buffer->data || buffer->capacity < 2 * held + size) {
        buffer->capacity = 2 * held + size + 64;
        buffer->data = vb_realloc(buffer->data, buffer->capacity, 1);
    }
    return buffer->data + held;
}

void vb_bytes_append(struct vb_bytes *buffer, const void *bytes, size_t size)
{
    if (size)
        memcpy(make_room(buffer, size), bytes, size);
    buffer->end += size;
}

void vb_bytes_print(struct vb_bytes *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    va_start(arguments, format);
    vsnprintf(make_room(buffer, size + 1), size + 1, format, arguments);
    va_end(arguments);
    buffer->end += size;
}

void vb_bytes_print_indented(struct vb_bytes *buffer, const char *indent, const char *lines)
{
    for (size_t length; *lines; lines += length + (lines[length] != '\0')) {
        length = strcspn(lines, "\n");
        vb_bytes_print(buffer, "%s%.*s\n", indent, (int)length, lines);
    }
}

void vb_bytes_consume(struct vb_bytes *buffer, size_t size)
{
    buffer->start += size;
    if (buffer->start == buffer->end)
        buffer->start = buffer->end = 0;
}

void vb_bytes_free(struct vb_bytes *buffer)
{
    free(buffer->data);
    *buffer = (struct vb_bytes){0};
}

const char *vb_bytes_text(struct vb_bytes *buffer)
{
    *make_room(buffer, 1) = '\0';
    return vb_bytes_front(buffer);
}

int64_t vb_bytes_read(struct vb_bytes *buffer, int fd)
{
    char bytes[16 * VB_KIB]; // So that a quiet descriptor's buffer stays small.
    ssize_t size = read(fd, bytes, sizeof bytes);
    if (size > 0)
        vb_bytes_append(buffer, bytes, (size_t)size);
    return size;
}

struct vb_bytes vb_wire_begin(int kind)
{
    struct vb_bytes message = {0};
    vb_wire_put(&message, 0);
    vb_wire_put(&message, kind);
    return message;
}

void vb_wire_put(struct vb_bytes *message, int64_t number)
{
    uint64_t word = htole64((uint64_t)number);
    vb_bytes_append(message, &word, WORD);
}

// A zero byte follows, so that the reader can use text where it lies.
void vb_wire_put_bytes(struct vb_bytes *message, const void *bytes, size_t size)
{
    vb_wire_put(message, (int64_t)size);
    vb_bytes_append(message, bytes, size);
    vb_bytes_append(message, "", 1);
}

void vb_wire_put_text(struct vb_bytes *message, const char *text)
{
    vb_wire_put_bytes(message, text, text ? strlen(text) : 0);
}

void vb_wire_put_texts(struct vb_bytes *message, char *const *texts)
{
    int64_t count = 0;
    while (texts && texts[count])
        count++;
    vb_wire_put(message, count);
    for (int64_t index = 0; index < count; index++)
        vb_wire_put_text(message, texts[index]);
}

void vb_wire_end(struct vb_bytes *message)
{
    uint64_t length = htole64(vb_bytes_size(message) - WORD);
    memcpy(message->data + message->start, &length, WORD);
}

bool vb_wire_take(struct vb_bytes *input, struct vb_reader *message)
{
    size_t held = vb_bytes_size(input);
    if (held < WORD)
        return false;
    const char *front = vb_bytes_front(input);
    *message = (struct vb_reader){front, front + held, false};
    uint64_t length = (uint64_t)vb_wire_get(message);
    if (length > VB_WIRE_MAX) {
        message->bad = true;
        length = held - WORD;
    }
    if (length > held - WORD)
        return false;
    message->end = message->next + length;
    vb_bytes_consume(input, WORD + length);
    return true;
}

struct vb_reader vb_bytes_reader(const struct vb_bytes *buffer)
{
    return (struct vb_reader){vb_bytes_front(buffer), buffer->data + buffer->end, false};
}

struct vb_reader vb_wire_reader(const struct vb_bytes *message)
{
    struct vb_reader reader = vb_bytes_reader(message);
    reader.next += WORD;
    return reader;
}

void vb_wire_put_rest(struct vb_bytes *message, struct vb_reader rest)
{
    vb_bytes_append(message, rest.next, (size_t)(rest.end - rest.next));
}

void vb_wire_append(struct vb_bytes *buffer, struct vb_reader rest)
{
    vb_wire_put(buffer, rest.end - rest.next);
    vb_wire_put_rest(buffer, rest);
}

bool vb_wire_get_message(struct vb_reader *message, struct vb_reader *part)
{
    if (!vb_wire_has_more(message))
        return false;
    int size = vb_wire_get_below(message, message->end - message->next - (int64_t)WORD + 1);
    *part = (struct vb_reader){message->next, message->next + size, false};
    message->next += size;
    return !message->bad;
}

int64_t vb_wire_get(struct vb_reader *message)
{
    message->bad |= (size_t)(message->end - message->next) < WORD;
    if (message->bad)
        return 0;
    uint64_t word;
    memcpy(&word, message->next, WORD);
    message->next += WORD;
    return (int64_t)le64toh(word);
}

int vb_wire_get_below(struct vb_reader *message, int64_t limit)
{
    int64_t number = vb_wire_get(message);
    message->bad |= number < 0 || number >= limit;
    return message->bad ? 0 : (int)number;
}

const char *vb_wire_get_bytes(struct vb_reader *message, size_t *size)
{
    *size = (size_t)vb_wire_get_below(message, message->end - message->next - (int64_t)WORD);
    const char *bytes = message->next;
    if (message->bad || bytes[*size] != '\0') {
        message->bad = true;
        *size = 0;
        return "";
    }
    message->next += *size + 1;
    return bytes;
}

const char *vb_wire_get_text(struct vb_reader *message)
{
    size_t size;
    return vb_wire_get_bytes(message, &size);
}

char **vb_wire_get_texts(struct vb_reader *message)
{
    int count = vb_wire_get_below(message, (message->end - message->next) / (int64_t)WORD);
    char **texts = vb_alloc_zeroed((size_t)count + 1, sizeof *texts);
    for (int index = 0; index < count; index++)
        texts[index] = vb_format("%s", vb_wire_get_text(message));
    return texts;
}

void vb_texts_free(char **texts)
{
    for (char **text = texts; text && *text; text++)
        free(*text);
    free(texts);
}
