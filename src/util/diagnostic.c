#include "util/diagnostic.h"
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static _Thread_local char failure[VB_DIAGNOSTIC_MAX];
static int own_rank = -1;
static void (*end_whole_job)(int exit_code);
static char host_name[HOST_NAME_MAX + 1];

void vb_failure_set(const char *format, ...)
{
    char text[VB_DIAGNOSTIC_MAX]; // The old text may be among the arguments.
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(failure, text, strlen(text) + 1);
}

const char *vb_failure(void)
{
    return failure;
}

void vb_failure_clear(void)
{
    failure[0] = '\0';
}

static void read_host_name(void)
{
    gethostname(host_name, sizeof host_name - 1);
}

const char *vb_host_name(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_host_name);
    return host_name;
}

void vb_diagnostic_identify(int rank, void (*end_job)(int exit_code))
{
    own_rank = rank;
    end_whole_job = end_job;
}

VB_PRINTF(1, 0) static void say(const char *format, va_list arguments)
{
    char text[2 * VB_DIAGNOSTIC_MAX];
    vsnprintf(text, sizeof text, format, arguments);
    char rank[24] = "";
    if (own_rank >= 0)
        snprintf(rank, sizeof rank, "rank %d ", own_rank);
    TEMP_FAILURE_RETRY(
        dprintf(STDERR_FILENO, "verbatim: %son %s: %s\n", rank, vb_host_name(), text));
}

void vb_warn(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
}

void vb_die(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    if (end_whole_job)
        end_whole_job(1);
    _exit(1);
}

struct vb_size_text vb_size_text(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1024; unit++)
        amount /= 1024;
    struct vb_size_text size;
    snprintf(size.text, sizeof size.text, "%.4g %s", amount, units[unit]);
    return size;
}
