// What a mapping's options mean for one rank on one host.
#include "tools/mpirun/placement.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <string.h>

enum level processors_core_level(const struct mapping *mapping)
{
    return mapping->counts_threads || mapping->bind.object == LEVEL_THREAD ? LEVEL_THREAD
                                                                           : LEVEL_CORE;
}

static bool *new_set(const struct machine *machine)
{
    return vb_alloc_zeroed((size_t)machine->count, sizeof(bool));
}

// Those that --cpu-list leaves. NULL with vb_failure().
static bool *usable_on(struct host *host, const struct mapping *mapping)
{
    const struct machine *machine = host_machine(host);
    bool *usable = new_set(machine);
    for (int at = 0; !mapping->usable && at < machine->count; at++)
        usable[at] = true;
    if (!mapping->usable ||
        core_list_mark(mapping->usable, 0, machine, processors_core_level(mapping), usable))
        return usable;
    free(usable);
    return NULL;
}

static bool count_objects(const struct machine *machine, enum level level, const bool *usable,
                          int *count)
{
    return (*count = binding_count(machine, level, usable)) ||
           vb_fail(false, "that host has no %s. Choose another --bind-to or --map-by",
                   level_names[level]);
}

bool processors_count(struct host *host, const struct mapping *mapping, enum level level,
                      int *count)
{
    bool *usable = usable_on(host, mapping);
    bool good = usable && count_objects(host_machine(host), level, usable, count);
    free(usable);
    return good;
}

static struct binder *binder_of(struct host *host)
{
    if (!host->use.binder.machine)
        binder_open(&host->use.binder, host_machine(host));
    return &host->use.binder;
}

static enum claim_result choose_by_list(struct placed_rank *rank, const struct core_list *list,
                                        bool *chosen)
{
    struct host_use *use = &rank->host->use;
    use->listed = use->list == list ? use->listed : 0;
    use->list = list;
    if (list->form == CORES_ONE_EACH && use->listed >= list->entry_count &&
        !rank->mapping->may_overload)
        return vb_fail(CLAIM_NO_ROOM, "each of the %d cores of --cpu-list has a rank there",
                       list->entry_count);
    return core_list_mark(list, use->listed++ % list->entry_count, host_machine(rank->host),
                          processors_core_level(rank->mapping), chosen)
               ? CLAIM_MADE
               : CLAIM_IMPOSSIBLE;
}

// All but its home.
static struct claim claim_for(const struct mapping *mapping)
{
    const struct map_rule *map = &mapping->map;
    const struct bind_rule *bind = &mapping->bind;
    struct claim claim = {.unit = bind->object ?: map->object,
                          .width = bind->objects ?: map->objects ?: 1};
    claim.is_exclusive = map->cores || (claim.width > 1 && claim.unit >= LEVEL_CORE);
    claim.is_exclusive &= !mapping->may_overload;
    if (map->cores) {
        claim.unit = processors_core_level(mapping);
        claim.width = map->cores;
    }
    return claim;
}

static enum claim_result choose_by_objects(struct placed_rank *rank, const bool *usable,
                                           bool *chosen)
{
    const struct map_rule *map = &rank->mapping->map;
    const struct binder *binder = binder_of(rank->host);
    struct claim claim = claim_for(rank->mapping);
    int homes, units;
    if (!count_objects(binder->machine, map->object, usable, &homes) ||
        !count_objects(binder->machine, claim.unit, usable, &units) ||
        !count_objects(binder->machine, rank->mapping->bind.object, usable, &(int){0}))
        return CLAIM_IMPOSSIBLE;
    if (homes > units && claim.width == 1 && !map->cores)
        claim.unit = map->object; // It is bound to what lies around this.
    claim.home = homes < units || map->per_object ? map->object : LEVEL_HOST;
    claim.home_index = map->per_object ? rank->host->use.dealt / map->per_object % homes : -1;
    claim.usable = usable;
    if (binder_choose(binder, claim, chosen))
        return CLAIM_MADE;
    return vb_fail(CLAIM_NO_ROOM,
                   "it needs %d %s%s%s%s. The job may use %d there, and has %d other rank%s there",
                   claim.width, level_names[claim.unit], claim.width == 1 ? "" : "s",
                   claim.home ? " within one " : "", claim.home ? level_names[claim.home] : "",
                   units, rank->host->use.placed, rank->host->use.placed == 1 ? "" : "s");
}

enum claim_result processors_claim(struct placed_rank *rank, const struct core_list *list)
{
    const struct mapping *mapping = rank->mapping;
    bool is_unbound = mapping->bind.kind == BIND_NONE;
    rank->first_processor = -1;
    list = list ?: mapping->bind.processors ?: mapping->one_each;
    if (is_unbound && !mapping->cpu_list && !claim_for(mapping).is_exclusive)
        return CLAIM_MADE;
    if (!list && !claim_for(mapping).unit) {
        rank->wants_share = true;
        return CLAIM_MADE;
    }
    const struct machine *machine = host_machine(rank->host);
    if (mapping->bind.is_optional && !binding_count(machine, mapping->bind.object, NULL))
        return CLAIM_MADE;
    bool *usable = usable_on(rank->host, mapping), *chosen = new_set(machine);
    enum claim_result result = !usable ? CLAIM_IMPOSSIBLE
                               : list  ? choose_by_list(rank, list, chosen)
                                       : choose_by_objects(rank, usable, chosen);
    if (result == CLAIM_MADE) {
        rank->first_processor = binder_take(binder_of(rank->host), chosen);
        if (mapping->bind.object)
            binding_widen(machine, mapping->bind.object, usable, chosen);
        if (!is_unbound || mapping->cpu_list)
            rank->processors = binding_text(machine, is_unbound && !list ? usable : chosen);
    }
    free(usable);
    free(chosen);
    return result;
}

// `ranks` are those of one host that have one --cpu-list, or none.
static bool share_out(struct placed_rank **ranks, int count)
{
    const struct mapping *mapping = ranks[0]->mapping;
    struct binder *binder = binder_of(ranks[0]->host);
    const struct machine *machine = binder->machine;
    bool *usable = usable_on(ranks[0]->host, mapping);
    if (!usable)
        return vb_fail(false, "cannot bind the ranks on %s: %s", ranks[0]->host->name,
                       vb_failure());
    bool *idle = new_set(machine);
    for (int at = 0; at < machine->count; at++)
        idle[at] = usable[at] && !binder->load[at];
    bool is_alone = ranks[0]->host->use.placed == 1;
    char **shares = is_alone ? NULL : binding_share_out(machine, idle, count);
    for (int index = 0; index < count; index++) {
        ranks[index]->wants_share = false;
        if (shares && ranks[index]->mapping->bind.kind != BIND_NONE)
            ranks[index]->processors = vb_format("%s", shares[index]);
        else if (mapping->usable)
            ranks[index]->processors = binding_text(machine, usable);
    }
    binder_take(binder, idle);
    vb_texts_free(shares);
    free(usable);
    free(idle);
    return true;
}

// By hosts; then by lists, with those that have none last.
static int compare_groups(const struct placed_rank *one, const struct placed_rank *other)
{
    const char *lists[] = {one->mapping->cpu_list, other->mapping->cpu_list};
    if (one->host != other->host)
        return one->host->number - other->host->number;
    return lists[0] && lists[1] ? strcmp(lists[0], lists[1]) : !lists[0] - !lists[1];
}

static int compare_ranks(const void *one, const void *other)
{
    const struct placed_rank *ranks[] = {*(void *const *)one, *(void *const *)other};
    return compare_groups(ranks[0], ranks[1]) ?: (ranks[0] > ranks[1]) - (ranks[0] < ranks[1]);
}

bool processors_share_out(struct placement *placement)
{
    struct placed_rank **waiting = vb_alloc_zeroed((size_t)placement->count, sizeof(void *));
    int count = 0;
    bool needs_us = false, good = true;
    for (struct placed_rank *rank = placement->ranks; rank < placement->ranks + placement->count;
         rank++) {
        needs_us |= !rank->wants_share || rank->mapping->usable;
        if (rank->wants_share)
            waiting[count++] = rank;
    }
    if (needs_us)
        qsort(waiting, (size_t)count, sizeof(void *), compare_ranks);
    for (int first = 0, end; needs_us && good && first < count; first = end) {
        for (end = first + 1; end < count && !compare_groups(waiting[first], waiting[end]);)
            end++;
        good = share_out(waiting + first, end - first);
    }
    free(waiting);
    return good;
}
