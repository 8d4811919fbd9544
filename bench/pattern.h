// The part of the harness that needs no MPI: buffers, their contents, and the choice of rows.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KIB 1024L
#define MIB (1024 * KIB)

// Touched, and aligned to a page; or with BENCH_MALLOC, wherever malloc puts it.
static inline void *bench_alloc(size_t bytes)
{
    char *memory =
        getenv("BENCH_MALLOC") ? malloc(bytes) : aligned_alloc(4096, (bytes + 4095) / 4096 * 4096);
    if (!memory) {
        perror("a buffer");
        exit(1);
    }
    explicit_bzero(memory, bytes); // A memset would become a calloc, which touches nothing.
    return memory;
}

static inline void bench_write(uint64_t *words, long bytes, uint64_t value)
{
    for (long at = 0; at < bytes / 8; at++)
        words[at] = value + at;
}

static inline bool bench_holds(const uint64_t *words, long bytes, uint64_t value)
{
    uint64_t difference = 0;
    for (long at = 0; at < bytes / 8; at++)
        difference |= words[at] ^ (value + at);
    return difference == 0;
}

static inline bool bench_is_chosen(const char *name, int argc, char **argv)
{
    for (int at = 1; at < argc; at++)
        if (strncmp(name, argv[at], strlen(argv[at])) == 0)
            return true;
    return argc == 1;
}

// A row whose name ends in a hyphen stands for all sizes up to its argument.
static inline bool bench_is_family(const char *name)
{
    return name[strlen(name) - 1] == '-';
}

// The bytes of a name such as latency-32KiB within its family, or 0.
static inline long bench_size_in(const char *name, const char *family, long most)
{
    if (strncmp(name, family, strlen(family)) != 0)
        return 0;
    char *unit;
    long number = strtol(name + strlen(family), &unit, 10);
    long bytes = !strcmp(unit, "B") ? 1 : !strcmp(unit, "KiB") ? KIB : !strcmp(unit, "MiB") * MIB;
    return number > 0 && bytes && number <= most / bytes ? number * bytes / 8 * 8 : 0;
}
