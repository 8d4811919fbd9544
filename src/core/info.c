#include "core/info.h"
#include "boot/common.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include "util/pool.h"
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

struct entry {
    struct vb_list link;
    struct entry *alike; // Another with the same hash.
    uint64_t serial;     // Rises along the list.
    char *value;
    char key[];
};

static struct vb_pool pool;

static struct entry *entry_of(struct vb_list *link)
{
    return VB_CONTAINER(link, struct entry, link);
}

static void make_empty(struct vb_info *info)
{
    *info =
        (struct vb_info){.object = info->object, .bookmark = &info->entries, .bookmark_number = -1};
    vb_list_init(&info->entries);
}

struct vb_info *vb_info_new(void)
{
    struct vb_info *info = vb_pool_get(&pool, sizeof(struct vb_info));
    vb_object_init(&info->object, VB_KIND_INFO);
    make_empty(info);
    return info;
}

static char *copy_text(const char *text)
{
    return vb_duplicate(text, strlen(text) + 1);
}

static void append(struct vb_info *info, const char *key, const char *value)
{
    static uint64_t serial;
    struct vb_key hash = vb_key(vb_hash_text(key));
    struct entry *entry = vb_alloc(sizeof *entry + strlen(key) + 1);
    *entry = (struct entry){
        .alike = vb_map_get(&info->by_hash, hash), .serial = serial++, .value = copy_text(value)};
    memcpy(entry->key, key, strlen(key) + 1);
    vb_map_put(&info->by_hash, hash, entry);
    vb_list_append(&info->entries, &entry->link);
    info->count++;
}

struct vb_info *vb_info_dup(const struct vb_info *info)
{
    struct vb_info *copy = vb_info_new();
    if (!info)
        return copy;
    VB_LIST_EACH (link, &info->entries)
        append(copy, entry_of(link)->key, entry_of(link)->value);
    return copy;
}

static void free_entry(struct entry *entry)
{
    free(entry->value);
    free(entry);
}

void vb_info_release(struct vb_info *info)
{
    if (!info || !vb_object_release(&info->object))
        return;
    VB_LIST_EACH (link, &info->entries)
        free_entry(entry_of(link));
    vb_map_clear(&info->by_hash);
    vb_object_retire(&info->object);
    vb_pool_put(&pool, info);
}

static struct entry *find(const struct vb_info *info, const char *key)
{
    struct entry *entry = info ? vb_map_get(&info->by_hash, vb_key(vb_hash_text(key))) : NULL;
    while (entry && strcmp(entry->key, key) != 0)
        entry = entry->alike;
    return entry;
}

void vb_info_set(struct vb_info *info, const char *key, const char *value)
{
    struct entry *entry = find(info, key);
    if (!entry) {
        append(info, key, value);
        return;
    }
    char *old = entry->value;
    entry->value = copy_text(value);
    free(old);
}

static void unindex(struct vb_info *info, const struct entry *entry)
{
    struct vb_key hash = vb_key(vb_hash_text(entry->key));
    struct entry *first = vb_map_remove(&info->by_hash, hash), **link = &first;
    while (*link != entry)
        link = &(*link)->alike;
    *link = entry->alike;
    if (first)
        vb_map_put(&info->by_hash, hash, first);
}

bool vb_info_delete(struct vb_info *info, const char *key)
{
    struct entry *entry = find(info, key);
    if (!entry)
        return false;
    if (info->bookmark_number >= 0 && entry->serial <= entry_of(info->bookmark)->serial)
        info->bookmark_number--;
    if (info->bookmark == &entry->link)
        info->bookmark = entry->link.previous;
    unindex(info, entry);
    vb_list_remove(&entry->link);
    free_entry(entry);
    info->count--;
    return true;
}

const char *vb_info_get(const struct vb_info *info, const char *key)
{
    const struct entry *entry = find(info, key);
    return entry ? entry->value : NULL;
}

const char *vb_info_key(struct vb_info *info, int number)
{
    int end = number < info->count / 2 ? -1 : info->count; // The head stands at both.
    if (abs(end - number) < abs(info->bookmark_number - number)) {
        info->bookmark = &info->entries;
        info->bookmark_number = end;
    }
    for (; info->bookmark_number < number; info->bookmark_number++)
        info->bookmark = info->bookmark->next;
    for (; info->bookmark_number > number; info->bookmark_number--)
        info->bookmark = info->bookmark->previous;
    return entry_of(info->bookmark)->key;
}

// The standard has spaces around a value ignored.
static bool is_word(const char *value, const char *word)
{
    value += strspn(value, " ");
    size_t length = strlen(word);
    return strncmp(value, word, length) == 0 && !value[length + strspn(value + length, " ")];
}

bool vb_info_boolean(const struct vb_info *info, const char *key, bool otherwise)
{
    const char *value = vb_info_get(info, key);
    return value ? is_word(value, "true") || (otherwise && !is_word(value, "false")) : otherwise;
}

int64_t vb_info_integer(const struct vb_info *info, const char *key, int64_t otherwise)
{
    const char *value = vb_info_get(info, key);
    if (!value)
        return otherwise;
    char *end;
    errno = 0;
    int64_t number = strtoll(value, &end, 10);
    return end != value && errno == 0 && is_word(end, "") ? number : otherwise;
}

bool vb_memory_kinds_are_known(const char *kinds)
{
    static const char known[] =
        "," VB_MEMORY_KINDS ",mpi:alloc_mem,mpi:win_allocate,mpi:win_allocate_shared,";
    for (const char *kind = kinds;; kind++) {
        int length = (int)strcspn(kind, ",");
        char wanted[sizeof known];
        snprintf(wanted, sizeof wanted, ",%.*s,", length, kind);
        if (!strstr(known, wanted))
            return false;
        kind += length;
        if (!*kind)
            return true;
    }
}

// The kernel's copy serves programs that pass MPI no arguments too.
static void describe_command(struct vb_info *info)
{
    FILE *file = fopen("/proc/self/cmdline", "re");
    if (!file)
        return;
    char line[MPI_MAX_INFO_VAL] = "";
    size_t length = fread(line, 1, sizeof line - 1, file);
    fclose(file);
    vb_info_set(info, "command", line);
    size_t start = strlen(line) + 1;
    for (size_t at = start; at + 1 < length; at++)
        if (!line[at])
            line[at] = ' ';
    if (start < length)
        vb_info_set(info, "argv", line + start);
}

void vb_info_describe_process(struct vb_info *info)
{
    describe_command(info);
    char text[MPI_MAX_INFO_VAL];
    vb_info_set(info, "host", vb_host_name());
    struct utsname system;
    if (uname(&system) == 0)
        vb_info_set(info, "arch", system.machine);
    if (getcwd(text, sizeof text))
        vb_info_set(info, "wdir", text);
    vb_info_set(info, "mpi_memory_alloc_kinds", VB_MEMORY_KINDS);
}

struct vb_info *vb_info_environment(void)
{
    static struct vb_info environment = {.object =
                                             VB_OBJECT_PREDEFINED(VB_KIND_INFO, MPI_INFO_ENV)};
    if (!environment.bookmark)
        make_empty(&environment);
    if (environment.count == 0)
        vb_info_describe_process(&environment);
    return &environment;
}
