#include "tools/mpirun/host_list.h"
#include "boot/wire.h"
#include "tools/mpirun/store.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define SPACE " \t"
#define DIGITS "0123456789"

enum { LONGEST_NAME = 255, LONGEST_FILE = 64 * VB_MIB };

int parse_count(const char *text)
{
    long count = text[strspn(text, DIGITS)] ? 0 : strtol(text, NULL, 10);
    return count <= MOST_RANKS ? (int)count : 0;
}

char *host_key(const char *name)
{
    char *key = vb_format("%s", name), *at = strrchr(key, '@');
    for (char *next = at ? at : key; *next; next++)
        *next = (char)tolower((unsigned char)*next);
    return key;
}

static bool is_ipv6_address(const char *name)
{
    const char *at = strrchr(name, '@'), *host = at ? at + 1 : name;
    char address[INET6_ADDRSTRLEN + 1];
    snprintf(address, sizeof address, "%.*s", (int)strcspn(host, "%"), host);
    return inet_pton(AF_INET6, address, &(struct in6_addr){0}) == 1;
}

// A name goes to ssh and srun, and must look like nothing else to them.
static bool check_name(const char *name)
{
    bool good = isalnum((unsigned char)*name) || *name == ':';
    for (const char *next = name; *next; next++)
        good &= isalnum((unsigned char)*next) || strchr(".-_@:%", *next);
    good &= !strchr(name, ':') || is_ipv6_address(name);
    return good || vb_fail(false, "\"%.80s\" is not a host name", name);
}

// `slots` is 0 if not said.
static bool add_host(struct host_list *list, const char *name, const char *key, int slots)
{
    const char *known = store_get(&list->by_name, key);
    if (!known && list->count == MOST_HOSTS)
        return vb_fail(false, "there are more than %d hosts", MOST_HOSTS);
    int index = known ? (int)strtol(known, NULL, 10) : list->count++;
    if (!known) {
        if ((index & (index - 1)) == 0) // Full, at each power of two.
            list->entries = vb_realloc(list->entries, 2 * (size_t)index, sizeof *list->entries);
        list->entries[index] = (struct host_entry){.name = vb_format("%s", name)};
        char text[16];
        snprintf(text, sizeof text, "%d", index);
        store_put(&list->by_name, key, text);
    }
    list->is_counted |= known || slots;
    list->entries[index].slots += slots ? slots : 1;
    return list->entries[index].slots <= MOST_RANKS ||
           vb_fail(false, "%s has more than %d slots", name, MOST_RANKS);
}

// Expands the first "[01-04,7]" in the name, and the others in turn. `budget` bounds the work.
static bool add_range(struct host_list *list, const char *name, int slots, int *budget)
{
    const char *open = strchr(name, '['), *close = open ? strchr(open, ']') : NULL;
    if (strlen(name) > LONGEST_NAME * 64 || (!close && strlen(name) > LONGEST_NAME))
        return vb_fail(false, "\"%.80s...\" is too long for a host name", name);
    if (--*budget < 0)
        return vb_fail(false, "there are more than %d hosts", MOST_HOSTS);
    if (!close) {
        char *key = host_key(name);
        bool added = check_name(name) && add_host(list, name, key, slots);
        free(key);
        return added;
    }
    for (const char *next = open; next != close;) {
        char *end;
        int width = (int)strspn(++next, DIGITS);
        long first = strtol(next, &end, 10), last = first;
        if (*end == '-' && isdigit((unsigned char)end[1]))
            last = strtol(end + 1, &end, 10);
        if (width == 0 || width > 9 || last < first || (*end != ',' && end != close))
            return vb_fail(false, "\"%.80s\" has a bad range; write as in node[01-04,7]", name);
        for (long number = first; number <= last; number++) {
            char *one =
                vb_format("%.*s%0*ld%s", (int)(open - name), name, width, number, close + 1);
            bool added = add_range(list, one, slots, budget);
            free(one);
            if (!added)
                return false;
        }
        next = end;
    }
    return true;
}

static bool parse_slots(const char *text, int *slots)
{
    return (*slots = parse_count(text)) ||
           vb_fail(false, "\"%.80s\" is not a number of slots from 1 to %d", text, MOST_RANKS);
}

// "name" or "name:4". With more than one colon it is an IPv6 address.
static bool add_word(struct host_list *list, char *word, int slots)
{
    char *colon = strchr(word, ':');
    if (colon && colon == strrchr(word, ':')) {
        *colon = '\0';
        if (slots)
            return vb_fail(false, "%.80s has two numbers of slots", word);
        if (!parse_slots(colon + 1, &slots))
            return false;
    }
    int budget = 2 * MOST_HOSTS;
    return add_range(list, word, slots, &budget);
}

static size_t length_to_comma(const char *text)
{
    size_t length = 0;
    for (bool in_range = false; text[length] && (in_range || text[length] != ','); length++)
        in_range = text[length] == '[' || (in_range && text[length] != ']');
    return length;
}

bool host_list_parse(struct host_list *list, const char *text)
{
    for (text += strspn(text, SPACE ","); *text; text += strspn(text, SPACE ",")) {
        size_t length = (size_t)vb_min(length_to_comma(text), strcspn(text, SPACE));
        char *word = vb_format("%.*s", (int)length, text);
        bool added = add_word(list, word, 0);
        free(word);
        if (!added)
            return false;
        text += length;
    }
    return list->count > 0 || vb_fail(false, "no host is named");
}

static bool is_one_of(const char *word, const char *const *words)
{
    while (*words && strcasecmp(word, *words) != 0)
        words++;
    return *words;
}

static bool parse_attribute(char *word, int *slots, int *most_slots)
{
    char *equals = strchr(word, '=');
    if (!equals)
        return vb_fail(false,
                       "\"%.80s\" follows the host's name; write one host a line, as in "
                       "\"node1 slots=4\" or \"node1:4\"",
                       word);
    *equals = '\0';
    if (is_one_of(word, (const char *[]){"slots", "cpu", "count", NULL}))
        return parse_slots(equals + 1, slots);
    if (is_one_of(word, (const char *[]){"max_slots", "max-slots", NULL}))
        return parse_slots(equals + 1, most_slots);
    return is_one_of(word, (const char *[]){"ifhn", "binding", NULL}) ||
           vb_fail(false, "\"%.80s\" is not an attribute of a host; did you mean slots?", word);
}

// "slots = 4" and "node1 : 4" mean what they would without the spaces.
static void close_gaps(char *line)
{
    char *kept = line;
    for (const char *next = line; *next; next++) {
        const char *after = next + strspn(next, SPACE);
        if (after != next &&
            ((*after && strchr("=:", *after)) || (kept > line && strchr("=:", kept[-1]))))
            next = after - 1;
        else
            *kept++ = *next;
    }
    *kept = '\0';
}

static void blank_out(char *line, const char *character)
{
    for (char *at = line; (at = strstr(at, character));)
        memset(at, ' ', strlen(character));
}

static bool parse_line(struct host_list *list, char *line)
{
    blank_out(line, "\ufeff"); // A byte order mark, on any line of files that were joined.
    blank_out(line, "\u00a0"); // A no-break space, pasted from a web page.
    line[strcspn(line, "#")] = '\0';
    close_gaps(line);
    char *rest, *name = strtok_r(line, SPACE, &rest);
    int slots = 0, most_slots = 0;
    if (!name)
        return true;
    for (char *word; (word = strtok_r(NULL, SPACE, &rest));)
        if (!parse_attribute(word, &slots, &most_slots))
            return false;
    return add_word(list, name, slots || strchr(name, ':') ? slots : most_slots);
}

bool host_list_parse_file(struct host_list *list, const char *text, const char *file_name)
{
    for (int number = 1; *text; number++) {
        size_t length = strcspn(text, "\r\n");
        char *line = vb_format("%.*s", (int)length, text);
        bool good = parse_line(list, line);
        free(line);
        if (!good)
            return vb_fail(false, "%s, line %d: %s", file_name, number, vb_failure());
        text += length;
        text += *text == '\r';
        text += *text == '\n';
    }
    return list->count > 0 || vb_fail(false, "%s names no host", file_name);
}

bool host_list_read(struct host_list *list, const char *path)
{
    struct vb_bytes text = {0};
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    int64_t size = fd;
    while (fd >= 0 && vb_bytes_size(&text) < LONGEST_FILE && (size = vb_bytes_read(&text, fd)) > 0)
        continue;
    bool good = size >= 0 || vb_fail(false, "cannot read %s: %s", path, strerror(errno));
    if (good && (size > 0 || strlen(vb_bytes_text(&text)) != vb_bytes_size(&text)))
        good = vb_fail(false, "%s is not plain text under 64 MiB; save it as UTF-8", path);
    good = good && host_list_parse_file(list, vb_bytes_text(&text), path);
    if (fd >= 0)
        close(fd);
    vb_bytes_free(&text);
    return good;
}

bool host_list_set_slurm_slots(struct host_list *list, const char *text)
{
    int index = 0;
    for (const char *next = text; *next; next += *next == ',') {
        char *end;
        long slots = strtol(next, &end, 10), repeats = 1;
        if (strncmp(end, "(x", 2) == 0) {
            repeats = strtol(end + 2, &end, 10);
            end += *end == ')';
        }
        if (slots < 1 || slots > MOST_RANKS || repeats < 1 || repeats > list->count - index) {
            index = -1;
            break;
        }
        while (repeats--)
            list->entries[index++].slots = (int)slots;
        next = end;
    }
    list->is_counted = true;
    return index == list->count ||
           vb_fail(false, "\"%.80s\" does not give the tasks of %d nodes", text, list->count);
}

int host_list_slots(const struct host_list *list)
{
    int64_t slots = 0;
    for (int index = 0; index < list->count; index++)
        slots += list->entries[index].slots;
    return (int)vb_min(slots, MOST_RANKS);
}

void host_list_free(struct host_list *list)
{
    for (int index = 0; index < list->count; index++)
        free(list->entries[index].name);
    free(list->entries);
    store_clear(&list->by_name);
    *list = (struct host_list){0};
}
