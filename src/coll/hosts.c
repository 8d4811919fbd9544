#include "coll/hosts.h"
#include "util/diagnostic.h"
#include "util/map.h"
#include "util/memory.h"

#define ASSUMED_HOST_SIZE 128

struct vb_irregular_hosts {
    vb_host_labeller *label_of;
    const void *context;
    struct vb_map leader_of_label; // To places in `leaders`.
    int *locals;
    int leaders[];
};

static const struct vb_host_run *runs_of(const struct vb_hosts *hosts)
{
    return hosts->more_runs ? hosts->more_runs : hosts->first_runs;
}

// The run that has that host, or else that position.
static const struct vb_host_run *run_with(const struct vb_hosts *hosts, int value, bool is_host)
{
    const struct vb_host_run *run = runs_of(hosts);
    for (int count = hosts->run_count; count > 1; count -= count / 2) {
        const struct vb_host_run *middle = run + count / 2;
        if ((is_host ? middle->first_host : middle->first_position) <= value)
            run = middle;
    }
    return run;
}

int vb_host_position(const struct vb_hosts *hosts, int host)
{
    const struct vb_host_run *run = run_with(hosts, host, true);
    return (int)vb_min(run->first_position + (int64_t)(host - run->first_host) * run->each,
                       hosts->size);
}

int vb_host_of(const struct vb_hosts *hosts, int rank)
{
    if (hosts->are_consecutive) {
        const struct vb_host_run *run = run_with(hosts, rank, false);
        return run->first_host + (rank - run->first_position) / run->each;
    }
    if (hosts->dealt)
        return rank / hosts->dealt % hosts->count;
    const struct vb_irregular_hosts *irregular = hosts->irregular;
    const int *leader = vb_map_get(&irregular->leader_of_label,
                                   vb_key(irregular->label_of(irregular->context, rank)));
    return (int)(leader - irregular->leaders);
}

int vb_host_member(const struct vb_hosts *hosts, int host, int index)
{
    if (hosts->are_consecutive)
        return vb_host_position(hosts, host) + index;
    if (hosts->dealt)
        return (index / hosts->dealt * hosts->count + host) * hosts->dealt + index % hosts->dealt;
    if (hosts->listed)
        return hosts->listed[vb_host_position(hosts, host) + index];
    if (host == hosts->ours)
        return hosts->irregular->locals[index];
    vb_assert(index == 0);
    return hosts->irregular->leaders[host];
}

int vb_local_rank_of(const struct vb_hosts *hosts, int rank)
{
    if (hosts->are_consecutive)
        return rank - vb_host_position(hosts, hosts->ours);
    int low = 0;
    for (int count = hosts->local_size; count > 1; count -= count / 2)
        if (vb_local_member(hosts, low + count / 2) <= rank)
            low += count / 2;
    return low;
}

struct vb_hosts vb_hosts_listed(const struct vb_hosts *hosts, int *room)
{
    struct vb_hosts copy = *hosts;
    if (!hosts->irregular)
        return copy;
    int *next = vb_alloc(hosts->count * sizeof *next);
    for (int host = 0; host < hosts->count; host++)
        next[host] = vb_host_position(hosts, host);
    for (int rank = 0; rank < hosts->size; rank++)
        room[next[vb_host_of(hosts, rank)]++] = rank;
    free(next);
    copy.listed = room;
    return copy;
}

static void find_ourselves(struct vb_hosts *hosts, int rank)
{
    hosts->ours = rank < 0 ? -1 : vb_host_of(hosts, rank);
    if (rank < 0)
        return;
    hosts->local_size = vb_host_size(hosts, hosts->ours);
    if (hosts->irregular) {
        int *next = hosts->irregular->locals = vb_alloc(hosts->local_size * sizeof *next);
        for (int other = 0; other < hosts->size; other++)
            if (vb_host_of(hosts, other) == hosts->ours)
                *next++ = other;
    }
    hosts->local_rank = vb_local_rank_of(hosts, rank);
}

struct vb_hosts vb_hosts_in_blocks(int rank, int size, int each)
{
    struct vb_hosts hosts = {.size = size,
                             .count = (size - 1) / each + 1,
                             .largest = (int)vb_min(each, size),
                             .are_consecutive = true,
                             .run_count = 1,
                             .first_runs = {{.each = each}}};
    find_ourselves(&hosts, rank);
    return hosts;
}

struct vb_hosts vb_hosts_assumed(int rank, int size)
{
    struct vb_hosts hosts = vb_hosts_in_blocks(rank, size, ASSUMED_HOST_SIZE);
    hosts.are_assumed = true;
    return hosts;
}

// What one pass over the ranks finds of a host.
struct surveyed_host {
    int label, leader, size;
};

// Gives the hosts, which the caller frees, and notes which formula fits.
static struct surveyed_host *survey(struct vb_hosts *hosts, vb_host_labeller *label_of,
                                    const void *context)
{
    struct surveyed_host *found = NULL;
    struct vb_map numbers = {0}; // By label, from 1.
    bool are_dealt = hosts->are_consecutive = true;
    for (int rank = 0, host = 0; rank < hosts->size; rank++) {
        int label = label_of(context, rank), previous = host;
        if (rank == 0 || label != found[host].label)
            host = (int)(uintptr_t)vb_map_get_or_put(&numbers, vb_key(label),
                                                     (void *)(numbers.count + 1)) -
                   1;
        if (host == hosts->count) {
            if ((host & (host - 1)) == 0)
                found = vb_realloc(found, 2 * host + 1, sizeof *found);
            found[hosts->count++] = (struct surveyed_host){label, rank, 0};
            are_dealt &= hosts->are_consecutive;
        }
        found[host].size++;
        hosts->are_consecutive &= host >= previous;
        are_dealt =
            are_dealt && (hosts->count == 1 || host == rank / found[1].leader % hosts->count);
    }
    vb_map_clear(&numbers);
    hosts->dealt = are_dealt && !hosts->are_consecutive ? found[1].leader : 0;
    return found;
}

static void make_runs(struct vb_hosts *hosts, const struct surveyed_host *found)
{
    for (int host = 0; host < hosts->count; host++)
        hosts->run_count += host == 0 || found[host].size != found[host - 1].size;
    struct vb_host_run *next = hosts->first_runs;
    if (hosts->run_count > (int)VB_LENGTH(hosts->first_runs))
        next = hosts->more_runs = vb_alloc(hosts->run_count * sizeof *next);
    for (int host = 0, position = 0; host < hosts->count; position += found[host++].size) {
        if (host == 0 || found[host].size != found[host - 1].size)
            *next++ = (struct vb_host_run){host, position, found[host].size};
        hosts->largest = (int)vb_max(hosts->largest, found[host].size);
    }
}

struct vb_hosts vb_hosts_find(int rank, int size, vb_host_labeller *label_of, const void *context)
{
    struct vb_hosts hosts = {.size = size};
    struct surveyed_host *found = survey(&hosts, label_of, context);
    vb_assert(hosts.count > 0);
    make_runs(&hosts, found);
    if (!hosts.are_consecutive && !hosts.dealt) {
        struct vb_irregular_hosts *irregular = hosts.irregular =
            vb_alloc_zeroed(1, sizeof *irregular + hosts.count * sizeof(int));
        irregular->label_of = label_of;
        irregular->context = context;
        for (int host = 0; host < hosts.count; host++) {
            irregular->leaders[host] = found[host].leader;
            vb_map_put(&irregular->leader_of_label, vb_key(found[host].label),
                       &irregular->leaders[host]);
        }
    }
    free(found);
    find_ourselves(&hosts, rank);
    return hosts;
}

void vb_hosts_clear(struct vb_hosts *hosts)
{
    free(hosts->more_runs);
    if (!hosts->irregular)
        return;
    vb_map_clear(&hosts->irregular->leader_of_label);
    free(hosts->irregular->locals);
    free(hosts->irregular);
}
