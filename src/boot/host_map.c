#include "boot/host_map.h"
#include "boot/wire.h"
#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

static bool skip(const char **text, const char *expected)
{
    if (strncmp(*text, expected, strlen(expected)) != 0)
        return false;
    *text += strlen(expected);
    return true;
}

static bool number_after(const char **text, const char *before, long *number)
{
    if (!skip(text, before) || !isdigit((unsigned char)**text))
        return false;
    char *end;
    *number = strtol(*text, &end, 10);
    *text = end;
    return *number < INT_MAX / 2;
}

bool vb_host_map_parse(const char *text, int *host_of_rank, int size)
{
    if (!skip(&text, "(vector"))
        return false;
    int placed = 0;
    while (strcmp(text, ")") != 0) {
        long first, hosts, each;
        if (!number_after(&text, ",(", &first) || !number_after(&text, ",", &hosts) ||
            !number_after(&text, ",", &each) || !skip(&text, ")"))
            return false;
        for (int64_t index = 0; index < (int64_t)hosts * each && placed < size; index++)
            host_of_rank[placed++] = (int)(first + index / each);
    }
    for (int rank = placed; placed > 0 && rank < size; rank++)
        host_of_rank[rank] = host_of_rank[rank - placed];
    return placed > 0;
}

static int run_length(const int *host_of_rank, int rank, int size)
{
    int end = rank;
    while (end < size && host_of_rank[end] == host_of_rank[rank])
        end++;
    return end - rank;
}

char *vb_host_map_text(const int *host_of_rank, int size)
{
    struct vb_bytes text = {0};
    vb_bytes_print(&text, "(vector");
    for (int rank = 0; rank < size;) {
        int first = host_of_rank[rank], each = run_length(host_of_rank, rank, size), hosts = 0;
        for (; rank < size && host_of_rank[rank] == first + hosts &&
               run_length(host_of_rank, rank, size) == each;
             rank += each)
            hosts++;
        vb_bytes_print(&text, ",(%d,%d,%d)", first, hosts, each);
    }
    vb_bytes_append(&text, ")", 2);
    return text.data;
}
