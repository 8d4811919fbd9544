#include "tools/mpirun/usage.h"
#include "tools/mpirun/host_list.h"
#include "tools/mpirun/loop.h"
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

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

static bool matches(const char *word, size_t length, const char *names,
                    int (*compare)(const char *, const char *, size_t))
{
    for (; *names; names += strcspn(names, " "), names += *names == ' ')
        if (strcspn(names, " ") == length && compare(names, word, length) == 0)
            return true;
    return false;
}

bool is_among(const char *word, size_t length, const char *names)
{
    return matches(word, length, names, strncmp);
}

bool is_word(const char *word, const char *names)
{
    return matches(word, strlen(word), names, strncasecmp);
}

char *after_prefix(const char *word, const char *prefix)
{
    return strncasecmp(word, prefix, strlen(prefix)) == 0 ? (char *)word + strlen(prefix) : NULL;
}
