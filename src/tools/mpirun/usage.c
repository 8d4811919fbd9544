#include "tools/mpirun/usage.h"
#include "tools/mpirun/host_list.h"
#include "tools/mpirun/loop.h"
#include <stdarg.h>
#include <stdio.h>

struct usage usage;

void usage_fail(const char *format, ...)
{
    char text[1536];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    quit(2, "%s%s%s.", usage.where ?: "", usage.where ? ": " : "", text);
}

void usage_refuse(const char *value, const char *wanted)
{
    usage_fail("%s needs %s, not \"%s\"", usage.flag, wanted, value);
}

int usage_count_in(const char *text)
{
    int count = parse_count(text);
    if (!count)
        usage_refuse(text, "a whole number from 1 to 16777216");
    return count;
}
