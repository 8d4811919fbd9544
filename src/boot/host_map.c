#include "boot/host_map.h"
#include "boot/wire.h"
#include "util/memory.h"
#include <ctype.h>
#include <limits.h>
#include <string.h>

static int host_in(const struct vb_host_map_run *run, int rank)
{
    return run->first_host + (rank - run->first_rank) / run->ranks_per_host;
}

static int length_of(const struct vb_host_map *map, int run)
{
    int end = run + 1 < map->run_count ? map->runs[run + 1].first_rank : map->period;
    return end - map->runs[run].first_rank;
}

int vb_host_map_find(const struct vb_host_map *map, int rank)
{
    if (rank >= map->period)
        rank %= map->period;
    int low = 0;
    for (int high = map->run_count; high - low > 1;) {
        int middle = (low + high) / 2;
        *(map->runs[middle].first_rank <= rank ? &low : &high) = middle;
    }
    return host_in(&map->runs[low], rank);
}

static struct vb_host_map_run *add_run(struct vb_host_map *map, struct vb_host_map_run run)
{
    if ((map->run_count & (map->run_count - 1)) == 0)
        map->runs = vb_realloc(map->runs, 2 * (size_t)map->run_count + 1, sizeof run);
    map->runs[map->run_count] = run;
    return &map->runs[map->run_count++];
}

void vb_host_map_append(struct vb_host_map *map, int host)
{
    int rank = map->period++;
    struct vb_host_map_run *run = map->run_count ? &map->runs[map->run_count - 1] : NULL;
    if (run && host != host_in(run, rank)) {
        int last_host = host_in(run, rank - 1);
        int on_last_host = (rank - 1 - run->first_rank) % run->ranks_per_host + 1;
        // A host with more or fewer ranks than those before it starts a run.
        if (last_host != run->first_host &&
            (host == last_host || on_last_host < run->ranks_per_host))
            run = add_run(map,
                          (struct vb_host_map_run){rank - on_last_host, last_host, on_last_host});
        run->ranks_per_host += host == last_host;
    }
    if (!run || host != host_in(run, rank))
        add_run(map, (struct vb_host_map_run){rank, host, 1});
}

void vb_host_map_compress(struct vb_host_map *map)
{
    int first_length = length_of(map, 0), rank = first_length;
    while (rank < map->period &&
           vb_host_map_find(map, rank) == host_in(map->runs, rank % first_length))
        rank++;
    if (rank == map->period) {
        map->run_count = 1;
        map->period = first_length;
    }
    map->runs = vb_realloc(map->runs, (size_t)map->run_count, sizeof *map->runs);
}

void vb_host_map_free(struct vb_host_map *map)
{
    free(map->runs);
    *map = (struct vb_host_map){0};
}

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

static bool parse_run(struct vb_host_map *map, const char **text, int size)
{
    long first, hosts, each;
    if (!number_after(text, ",(", &first) || !number_after(text, ",", &hosts) ||
        !number_after(text, ",", &each) || !skip(text, ")"))
        return false;
    int length = (int)vb_min((int64_t)hosts * each, size - map->period);
    if (length)
        add_run(map, (struct vb_host_map_run){map->period, (int)first, (int)each});
    map->period += length;
    return true;
}

bool vb_host_map_parse(struct vb_host_map *map, const char *text, int size)
{
    bool good = skip(&text, "(vector");
    while (good && strcmp(text, ")") != 0)
        good = parse_run(map, &text, size);
    if (!good)
        vb_host_map_free(map);
    return map->run_count;
}

char *vb_host_map_text(const struct vb_host_map *map)
{
    struct vb_bytes text = {0};
    vb_bytes_print(&text, "(vector");
    for (int index = 0; index < map->run_count; index++) {
        const struct vb_host_map_run *run = &map->runs[index];
        vb_bytes_print(&text, ",(%d,%d,%d)", run->first_host,
                       (length_of(map, index) - 1) / run->ranks_per_host + 1, run->ranks_per_host);
    }
    vb_bytes_append(&text, ")", 2);
    return text.data;
}
