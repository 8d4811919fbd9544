// What stands before a line of output, and the names of the files that it goes to.
#include "tools/mpirun/controller.h"
#include "util/clock.h"
#include "util/memory.h"
#include <stdio.h>
#include <string.h>
#include <time.h>

static void print_field(struct vb_bytes *text, char letter, const struct rank *rank)
{
    const struct job *job = rank->job;
    if (letter == 'r' || letter == 'R')
        vb_bytes_print(text, "%0*d", letter == 'R' ? snprintf(NULL, 0, "%d", job->size) : 1,
                       rank->number);
    else if (letter == 'g' || letter == 'G')
        vb_bytes_print(text, "%d", job->number + (letter == 'G'));
    else if (letter == 'p')
        vb_bytes_print(text, "%d", rank->host->number);
    else if (letter == 'h')
        vb_bytes_print(text, "%s", rank->host->name);
    else if (letter == 't')
        vb_bytes_print(text, "%.6f", (double)(vb_now() - jobs[0]->start_time) / VB_SECOND);
    else
        vb_bytes_append(text, &letter, 1);
}

void output_expand(struct vb_bytes *text, const char *pattern, const struct rank *rank)
{
    for (; *pattern; pattern++)
        if (*pattern == '%')
            print_field(text, *++pattern, rank);
        else
            vb_bytes_append(text, pattern, 1);
}

static void print_time(struct vb_bytes *text)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    char date[32];
    strftime(date, sizeof date, "%F %T", localtime_r(&now.tv_sec, &(struct tm){0}));
    vb_bytes_print(text, "[%s.%03d] ", date, (int)(now.tv_nsec / VB_MILLISECOND));
}

static struct vb_bytes prefix_for(const struct rank *rank)
{
    struct vb_bytes prefix = {0};
    if (output_options.has_times)
        print_time(&prefix);
    if (output_options.has_tags)
        output_expand(&prefix, rank->job->number ? "[%g,%r] " : "[%r] ", rank);
    if (output_options.prefix_pattern)
        output_expand(&prefix, output_options.prefix_pattern, rank);
    return prefix;
}

void output_add_lines(struct vb_bytes *lines, const struct rank **unfinished,
                      const struct rank *rank, const char *bytes, size_t size)
{
    if (*unfinished && *unfinished != rank) {
        vb_bytes_append(lines, "\n", 1);
        *unfinished = NULL;
    }
    struct vb_bytes prefix = rank ? prefix_for(rank) : (struct vb_bytes){0};
    size_t prefix_size = vb_bytes_size(&prefix);
    for (const char *end = bytes + size; bytes < end;) {
        const char *newline = prefix_size ? memchr(bytes, '\n', (size_t)(end - bytes)) : NULL;
        const char *next = newline ? newline + 1 : end;
        if (prefix_size && !*unfinished)
            vb_bytes_append(lines, vb_bytes_front(&prefix), prefix_size);
        vb_bytes_append(lines, bytes, (size_t)(next - bytes));
        *unfinished = next[-1] == '\n' ? NULL : rank;
        bytes = next;
    }
    vb_bytes_free(&prefix);
}
