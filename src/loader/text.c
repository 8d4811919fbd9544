#include "loader/text.h"

size_t length_of(const char *text)
{
    size_t length = 0;
    while (text[length])
        length++;
    return length;
}

const char *after(const char *text, const char *start)
{
    for (; *start; text++, start++)
        if (*text != *start)
            return NULL;
    return text;
}

bool same(const char *one, const char *other)
{
    const char *rest = after(one, other);
    return rest && !*rest;
}

const char *after_first(const char *text, const char *part)
{
    for (; *text; text++)
        if (after(text, part))
            return after(text, part);
    return NULL;
}

const char *base_name(const char *path)
{
    for (const char *next = path; *next; next++)
        if (*next == '/')
            path = next + 1;
    return path;
}

uint64_t number_at(const char *text)
{
    unsigned base = after(text, "0x") ? 16 : 10;
    uint64_t number = 0;
    for (text += base == 16 ? 2 : 0;; text++) {
        unsigned digit =
            *text <= '9' ? (unsigned)(*text - '0') : (unsigned)(*text | ' ') - 'a' + 10;
        if (digit >= base)
            return number;
        number = number * base + digit;
    }
}

const char *number_text(char buffer[24], uint64_t number)
{
    char *start = &buffer[23];
    *start = '\0';
    do
        *--start = (char)('0' + number % 10);
    while (number /= 10);
    return start;
}

bool append_all(char *buffer, size_t size, const char *const *parts)
{
    for (size_t length = length_of(buffer); *parts; parts++)
        for (const char *next = *parts; *next; next++) {
            if (length + 1 == size)
                return false;
            buffer[length++] = *next;
            buffer[length] = '\0';
        }
    return true;
}
