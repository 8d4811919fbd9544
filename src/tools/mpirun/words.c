#include "tools/mpirun/words.h"
#include <string.h>
#include <strings.h>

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
