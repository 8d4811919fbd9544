// Strings without libc.
#pragma once

#include "util/compiler.h"

size_t length_of(const char *text);
bool same(const char *one, const char *other);

// What follows `start` at the start of the text, or its first occurrence there; or NULL.
const char *after(const char *text, const char *start);
const char *after_first(const char *text, const char *part);

const char *base_name(const char *path);

// Decimal, or hexadecimal after 0x.
uint64_t number_at(const char *text);

// Returns a part of the buffer.
const char *number_text(char buffer[24], uint64_t number);

// Add the parts to the text in the buffer, or replace it by them. False if they had to be cut.
bool append_all(char *buffer, size_t size, const char *const *parts);
#define APPEND(buffer, size, ...) append_all(buffer, size, (const char *const[]){__VA_ARGS__, NULL})
#define JOIN(array, ...) (*(array) = '\0', APPEND(array, sizeof(array), __VA_ARGS__))
