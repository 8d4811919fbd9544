// Reading the list of mappings can take longer than a message, so what it has shown is remembered.
#include "ib/mappings.h"
#include "util/counter.h"
#include "util/intervals.h"
#include "util/memory.h"
#include <inttypes.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define FILES_REMEMBERED 64
#define UNCHECKED_USES_MAX 64

static uint64_t readings;
VB_COUNTER(readings, "ib_registration_map_reads", VB_EVENTS,
           "Times that the list of mappings was read, to learn whether a buffer can be cached.");

struct range {
    uintptr_t start, end;
};

// Another thread may unmap part of a mapping between its listing and the start of the watch, and
// map something else there. But a mapping is watched whole or not at all, so one is certain once it
// has been listed with a watched page in it.
struct memory_mapping {
    struct vb_interval interval;
    bool is_certain; // Else only some of it may be watched.
};

static struct vb_intervals watched; // Mappings, which lie apart.

static struct mapped_file {
    struct range range;
    int64_t uses, next_check;
} files[FILES_REMEMBERED];
static unsigned files_seen;

// No event tells when a file's mapping goes, but the kernel lists each under its exact bounds.
// Asking takes as long as a message, and a wrong yes only costs a copy: so one in long use is asked
// seldom.
static bool is_still_mapped(struct mapped_file *file)
{
    if (++file->uses < file->next_check)
        return true;
    file->next_check = file->uses + vb_min(file->uses / 8, UNCHECKED_USES_MAX);
    char path[64];
    snprintf(path, sizeof path, "/proc/self/map_files/%" PRIxPTR "-%" PRIxPTR, file->range.start,
             file->range.end);
    // The name may outlive the mapping, but its target does not.
    return readlink(path, &(char){0}, 1) == 1;
}

static bool overlaps_known_file(struct range range)
{
    for (struct mapped_file *file = files; file < files + FILES_REMEMBERED; file++) {
        if (file->range.start >= range.end || file->range.end <= range.start)
            continue;
        if (is_still_mapped(file))
            return true;
        *file = (struct mapped_file){0};
    }
    return false;
}

// Takes the rest of a line of the list of mappings. A file's mapping loses its pages when the file
// is cut, with no event, even the copies in a private one. Anonymous huge pages have a file too,
// but no program can open it.
static bool is_private_and_anonymous(const char *fields)
{
    char sharing;
    int at = 0;
    if (sscanf(fields, " %*3c%c %*s %n", &sharing, &at) != 1 || sharing != 'p')
        return false;
    const char *path = strchr(fields + at, '/');
    return path ? strcmp(path, "/anon_hugepage (deleted)\n") == 0
                : strncmp(fields + at, "00:00 0 ", strlen("00:00 0 ")) == 0;
}

static struct memory_mapping *first_within(uintptr_t start, uintptr_t end)
{
    return (struct memory_mapping *)vb_intervals_overlapping(&watched, start, end, NULL);
}

static bool is_known_watched(struct range range)
{
    while (range.start < range.end) {
        const struct memory_mapping *known = first_within(range.start, range.start + 1);
        if (!known || !known->is_certain)
            return false;
        range.start = known->interval.end;
    }
    return true;
}

void vb_ib_mappings_forget(uintptr_t start, uintptr_t end)
{
    for (struct memory_mapping *each; (each = first_within(start, end)); free(each))
        vb_intervals_remove(&watched, &each->interval);
}

// Watching part of one would split it, and the application's mremap() of the whole would then fail.
static bool watch_whole(struct range listed, vb_ib_watcher *start_watching)
{
    if (is_known_watched(listed))
        return true;
    if (!start_watching(listed.start, listed.end))
        return false;
    const struct memory_mapping *known = first_within(listed.start, listed.end);
    struct memory_mapping *mapping = VB_NEW(struct memory_mapping);
    mapping->interval = (struct vb_interval){.start = listed.start, .end = listed.end};
    mapping->is_certain = known && (known->is_certain || (known->interval.start >= listed.start &&
                                                          known->interval.end <= listed.end));
    vb_ib_mappings_forget(listed.start, listed.end);
    vb_intervals_add(&watched, &mapping->interval);
    return true;
}

static bool watch_as_listed(struct range range, vb_ib_watcher *start_watching)
{
    readings++;
    // /proc/self lists nothing once the main thread has ended.
    FILE *maps = fopen("/proc/thread-self/maps", "re");
    if (!maps)
        return false;
    char *line = NULL;
    size_t capacity = 0;
    uintptr_t last_end = 0;
    while (range.start < range.end && getline(&line, &capacity, maps) > 0) {
        char *rest;
        struct range listed = {.start = strtoull(line, &rest, 16)};
        listed.end = strtoull(rest + 1, &rest, 16);
        if (listed.end <= range.start)
            continue;
        if (listed.start > range.start)
            break;
        if (!is_private_and_anonymous(rest)) {
            files[files_seen++ % FILES_REMEMBERED] = (struct mapped_file){.range = listed};
            break;
        }
        // It overlaps the last, and may have been listed before that one's watch began.
        if (listed.start < last_end)
            vb_ib_mappings_forget(listed.start, last_end);
        if (!watch_whole(listed, start_watching))
            break;
        range.start = last_end = listed.end;
    }
    free(line);
    fclose(maps);
    return range.start >= range.end;
}

// The first object is the program.
static int find_end_of_data(struct dl_phdr_info *program, VB_UNUSED size_t size, void *end)
{
    for (const Elf64_Phdr *each = program->dlpi_phdr;
         each < program->dlpi_phdr + program->dlpi_phnum; each++)
        if (each->p_type == PT_LOAD && each->p_memsz > each->p_filesz)
            *(uintptr_t *)end = program->dlpi_addr + each->p_vaddr + each->p_filesz;
    return 1;
}

// The program's first zeroed variables share a page of its file with the last initialised ones, and
// the loader's. No running program can do without that page, so it needs no watching. Whoever maps
// all static data anew causes an event for the rest of the buffer.
static struct range without_last_page_of_data(struct range range)
{
    uintptr_t end_of_data = 0, page = getpagesize();
    dl_iterate_phdr(find_end_of_data, &end_of_data);
    if (range.start < end_of_data && end_of_data < range.start + page &&
        range.start + page < range.end)
        range.start += page;
    return range;
}

bool vb_ib_mappings_watch(uintptr_t start, uintptr_t end, vb_ib_watcher *start_watching)
{
    struct range range = without_last_page_of_data((struct range){start, end});
    return is_known_watched(range) ||
           (!overlaps_known_file(range) && watch_as_listed(range, start_watching));
}
