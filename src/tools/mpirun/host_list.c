#include "tools/mpirun/host_list.h"
#include "tools/mpirun/store.h"
#include "tools/mpirun/text_file.h"
#include "tools/mpirun/words.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum { LONGEST_NAME = 255 };

int parse_count(const char *text)
{
    long count = text[strspn(text, DIGITS)] ? 0 : strtol(text, NULL, 10);
    return count <= MOST_RANKS ? (int)count : 0;
}

int parse_index(const char *text)
{
    long index = *text && !text[strspn(text, DIGITS)] ? strtol(text, NULL, 10) : -1;
    return index < MOST_RANKS ? (int)index : -1;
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
bool host_name_check(const char *name)
{
    bool good = isalnum((unsigned char)*name) || *name == ':';
    for (const char *next = name; *next; next++)
        good &= isalnum((unsigned char)*next) || strchr(".-_@:%", *next);
    good &= !strchr(name, ':') || is_ipv6_address(name);
    return good || vb_fail(false, "\"%.80s\" is not a host name", name);
}

void *array_grown(void *array, int count, size_t size)
{
    return count & (count - 1) ? array : vb_realloc(array, count ? 2 * (size_t)count : 1, size);
}

// In `said`, what was not said is 0.
static bool add_host(struct host_list *list, const char *name, const char *key,
                     struct host_entry said)
{
    const char *known = store_get(&list->by_name, key);
    if (!known && list->count == MOST_HOSTS)
        return vb_fail(false, "there are more than %d hosts", MOST_HOSTS);
    if (list->sequence_length == MOST_RANKS)
        return vb_fail(false, "hosts are named more than %d times", MOST_RANKS);
    int index = known ? (int)strtol(known, NULL, 10) : list->count++;
    if (!known) {
        list->entries = array_grown(list->entries, index, sizeof *list->entries);
        list->entries[index] = (struct host_entry){.name = vb_format("%s", name)};
        char text[16];
        snprintf(text, sizeof text, "%d", index);
        store_put(&list->by_name, key, text);
    }
    list->sequence = array_grown(list->sequence, list->sequence_length, sizeof *list->sequence);
    list->sequence[list->sequence_length++] = index;
    list->is_counted |= known || said.slots;
    struct host_entry *entry = &list->entries[index];
    if (said.processors && entry->processors)
        return vb_fail(false, "%s has two bindings", name);
    entry->processors = said.processors ?: entry->processors;
    entry->most_slots = (int)vb_min(entry->most_slots + said.most_slots, MOST_RANKS);
    entry->slots += said.slots ? said.slots : 1;
    return entry->slots <= MOST_RANKS ||
           vb_fail(false, "%s has more than %d slots", name, MOST_RANKS);
}

// Expands the first "[01-04,7]" in the name, and the others in turn. `budget` bounds the work.
static bool add_range(struct host_list *list, const char *name, struct host_entry said, int *budget)
{
    const char *open = strchr(name, '['), *close = open ? strchr(open, ']') : NULL;
    if (strlen(name) > LONGEST_NAME * 64 || (!close && strlen(name) > LONGEST_NAME))
        return vb_fail(false, "\"%.80s...\" is too long for a host name", name);
    if (--*budget < 0)
        return vb_fail(false, "there are more than %d hosts", MOST_HOSTS);
    if (!close) {
        char *key = host_key(name);
        bool added = host_name_check(name) && add_host(list, name, key, said);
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
            bool added = add_range(list, one, said, budget);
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
static bool add_word(struct host_list *list, char *word, struct host_entry said)
{
    char *colon = strchr(word, ':');
    if (colon && colon == strrchr(word, ':')) {
        *colon = '\0';
        if (said.slots)
            return vb_fail(false, "%.80s has two numbers of slots", word);
        if (!parse_slots(colon + 1, &said.slots))
            return false;
    }
    if (said.most_slots && said.slots > said.most_slots)
        return vb_fail(false, "%.80s has more slots than its max_slots", word);
    said.slots = said.slots ?: said.most_slots;
    int budget = 2 * MOST_HOSTS;
    return add_range(list, word, said, &budget);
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
        bool added = add_word(list, word, (struct host_entry){0});
        free(word);
        if (!added)
            return false;
        text += length;
    }
    return list->count > 0 || vb_fail(false, "no host is named");
}

static bool parse_binding(struct host_list *list, const char *text, const char *where,
                          struct host_entry *said)
{
    const char *processors = after_prefix(text, "user:");
    if (!processors)
        return vb_fail(false, "a host's binding must be a list, as in binding=user:0,1. For any "
                              "other, use --bind-to");
    said->processors = core_list_parse(processors, PROCESSOR_GROUPS, where);
    list->bindings = array_grown(list->bindings, list->binding_count, sizeof(struct core_list *));
    return (list->bindings[list->binding_count++] = said->processors);
}

static bool parse_attribute(struct host_list *list, char *word, const char *where,
                            struct host_entry *said)
{
    char *equals = strchr(word, '=');
    if (!equals)
        return vb_fail(false,
                       "\"%.80s\" follows the host's name; write one host a line, as in "
                       "\"node1 slots=4\" or \"node1:4\"",
                       word);
    *equals = '\0';
    if (is_word(word, "slots cpu count"))
        return parse_slots(equals + 1, &said->slots);
    if (is_word(word, "max_slots max-slots"))
        return parse_slots(equals + 1, &said->most_slots);
    if (is_word(word, "binding"))
        return parse_binding(list, equals + 1, where, said);
    return is_word(word, "ifhn") ||
           vb_fail(false, "\"%.80s\" is not an attribute of a host; did you mean slots?", word);
}

static bool parse_line(void *list, char *line, const char *where)
{
    text_file_tidy(line, "=:");
    char *rest, *name = strtok_r(line, SPACE, &rest);
    struct host_entry said = {0};
    if (!name)
        return true;
    for (char *word; (word = strtok_r(NULL, SPACE, &rest));)
        if (!parse_attribute(list, word, where, &said))
            return false;
    return add_word(list, name, said);
}

bool host_list_read(struct host_list *list, const char *path)
{
    return text_file_read(path, parse_line, list) &&
           (list->count || vb_fail(false, "%s names no host", path));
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

void host_list_free(struct host_list *list)
{
    for (int index = 0; index < list->count; index++)
        free(list->entries[index].name);
    for (int index = 0; index < list->binding_count; index++)
        core_list_free(list->bindings[index]);
    free(list->entries);
    free(list->sequence);
    free(list->bindings);
    store_clear(&list->by_name);
    *list = (struct host_list){0};
}
