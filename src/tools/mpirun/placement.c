#include "tools/mpirun/placement.h"
#include "tools/mpirun/scheduler.h"
#include "util/diagnostic.h"
#include "util/memory.h"

// A list of hosts, and how far it has been filled.
struct pool {
    const struct host_list *list;
    struct candidate {
        struct host *host;
        int slots, taken;
        // For the program in hand:
        int quota; // Its ranks in one round; 0 until it is needed.
        int given;
        bool is_full, is_passed_over;
    } * candidates;
    int cursor, round, position_in_sequence;
    int given_in_turn; // To the host at the cursor.
};

static struct host_list default_hosts;
static struct pool default_pool; // Spawned jobs go on from where the last one has left it.
static bool is_only_this_host;   // Nobody has named any.

void placement_use_hosts(struct host_list *list)
{
    default_hosts = *list;
    *list = (struct host_list){0};
    if (default_hosts.count)
        return;
    if (!scheduler_find_hosts(&default_hosts))
        quit(1, "cannot read the scheduler's list of hosts: %s.", vb_failure());
    if (default_hosts.count && options.against_allocation)
        quit(2, "%s asks to ignore the allocation. Name the hosts with --host or --hostfile.",
             options.against_allocation);
    if ((is_only_this_host = !default_hosts.count))
        host_list_parse(&default_hosts, "localhost");
}

int placement_universe_size(void)
{
    int per_host = options.commands ? options.commands[0].mapping.map.per_host : 0;
    int64_t slots = 0;
    for (int index = 0; index < default_hosts.count; index++)
        slots += per_host ?: default_pool.candidates[index].slots;
    return (int)vb_min(vb_max(slots, is_only_this_host ? machine_own_processors() : 0), MOST_RANKS);
}

bool placement_may_leave(const struct command *command, const struct rank *parent)
{
    const struct host_list *list = command->hosts.count ? &command->hosts : &default_hosts;
    const struct host *host = list->count == 1 ? host_named(list->entries[0].name) : NULL;
    return !host || (parent ? host != parent->host : host->number != LOCAL_HOST);
}

// Hosts without numbers share the ranks evenly.
static struct pool pool_of(const struct host_list *list, int ranks)
{
    struct pool pool = {
        .list = list, .candidates = vb_alloc_zeroed((size_t)list->count, sizeof *pool.candidates)};
    for (int index = 0; index < list->count; index++)
        pool.candidates[index].slots =
            list->is_counted ? list->entries[index].slots
                             : (int)vb_max(ranks / list->count + (index < ranks % list->count), 1);
    return pool;
}

static bool has_own_quota(const struct mapping *mapping)
{
    return mapping->map.per_host || mapping->map.per_object;
}

// One that inherits its mapping goes on where the last program has stopped.
static void begin_program(struct pool *pool, const struct mapping *mapping)
{
    for (int number = 0; number < host_count; number++) {
        hosts[number]->use.order = -1;
        if (mapping->map.is_own)
            hosts[number]->use.dealt = 0;
    }
    if (mapping->map.is_own)
        pool->cursor = pool->round = pool->given_in_turn = 0;
    for (int index = 0; index < pool->list->count; index++) {
        struct candidate *candidate = &pool->candidates[index];
        *candidate = (struct candidate){.host = host_named(pool->list->entries[index].name),
                                        .slots = candidate->slots,
                                        .taken = candidate->taken};
        candidate->is_passed_over =
            mapping->map.is_own && pool->list->is_counted && candidate->taken >= candidate->slots;
        if (candidate->host->use.order < 0)
            candidate->host->use.order = index;
    }
}

static bool count_cores(struct host *host, const struct mapping *mapping, int *count)
{
    return processors_count(host, mapping, processors_core_level(mapping), count);
}

static bool find_quota(const struct pool *pool, struct candidate *candidate,
                       const struct command *command)
{
    const struct map_rule *map = &command->mapping.map;
    if (map->per_object) {
        int objects = 0;
        bool good = processors_count(candidate->host, &command->mapping, map->object, &objects);
        candidate->quota = (int)vb_min((int64_t)objects * map->per_object, MOST_RANKS);
        return good;
    }
    if (!map->per_host && !command->count && pool == &default_pool && is_only_this_host)
        return count_cores(candidate->host, &command->mapping, &candidate->quota);
    candidate->quota = map->per_host ?: candidate->slots;
    return true;
}

// The limits that hold whatever the mapping.
static enum claim_result check_slots(const struct pool *pool, const struct placed_rank *rank)
{
    int most = rank->host->most_slots;
    if (most && rank->host->running + rank->host->use.placed >= most)
        return vb_fail(CLAIM_NO_ROOM, "its max_slots is %d", most);
    if (rank->mapping->oversubscribe != OVERSUBSCRIBE_REFUSED || rank->host_order < 0)
        return CLAIM_MADE;
    const struct candidate *candidate = &pool->candidates[rank->host_order];
    int slots = candidate->slots;
    if (!pool->list->is_counted && !count_cores(rank->host, rank->mapping, &slots))
        return CLAIM_IMPOSSIBLE;
    return candidate->taken < slots
               ? CLAIM_MADE
               : vb_fail(CLAIM_NO_ROOM, "its %d slots are taken, and oversubscribing is refused",
                         slots);
}

// `index` is negative for a host that is in no list.
static enum claim_result put_on(struct pool *pool, int index, struct placed_rank *rank,
                                const struct core_list *list)
{
    rank->host_order = index;
    enum claim_result result = check_slots(pool, rank);
    if (result == CLAIM_MADE)
        result = processors_claim(rank, list
                                            ?: index < 0 ? NULL
                                                         : pool->list->entries[index].processors);
    if (result != CLAIM_MADE)
        return result;
    rank->host->use.placed++;
    rank->host->use.dealt++;
    if (index >= 0) {
        pool->candidates[index].taken++;
        pool->candidates[index].given++;
    }
    return CLAIM_MADE;
}

static enum claim_result try_candidate(struct pool *pool, const struct command *command,
                                       struct placed_rank *rank)
{
    const struct mapping *mapping = &command->mapping;
    const struct candidate *candidate = &pool->candidates[pool->cursor];
    bool is_limit = has_own_quota(mapping) && !mapping->map.goes_round &&
                    mapping->oversubscribe != OVERSUBSCRIBE_ALLOWED;
    if (mapping->avoids_local_host && rank->host->number == LOCAL_HOST)
        return vb_fail(CLAIM_NO_ROOM, "it is mpirun's own, and that is to have none");
    if ((is_limit || !command->count) && candidate->given >= candidate->quota)
        return vb_fail(CLAIM_NO_ROOM, "the mapping gives it only %d", candidate->quota);
    enum claim_result result = put_on(pool, pool->cursor, rank, NULL);
    // To go on to the next host would leave this one with fewer than were asked for.
    bool falls_short = has_own_quota(mapping) &&
                       (rank->host->use.dealt % candidate->quota || !rank->host->use.placed);
    return result == CLAIM_NO_ROOM && falls_short ? CLAIM_IMPOSSIBLE : result;
}

static void advance(struct pool *pool)
{
    pool->cursor = (pool->cursor + 1) % pool->list->count;
    pool->given_in_turn = 0;
}

static enum claim_result end_turn_if_due(struct pool *pool, const struct placed_rank *rank)
{
    const struct map_rule *map = &rank->mapping->map;
    int length = map->order == BY_NODE ? 1 : MOST_RANKS;
    if (map->order == BY_SPAN && !map->per_object &&
        !processors_count(rank->host, rank->mapping, map->object, &length))
        return CLAIM_IMPOSSIBLE;
    if (++pool->given_in_turn >= length)
        advance(pool);
    return CLAIM_MADE;
}

// False if no host has room in any round.
static bool begin_round(struct pool *pool)
{
    bool has_room = false, had_passed_over = false;
    for (int index = 0; index < pool->list->count; index++) {
        has_room |= !pool->candidates[index].is_full;
        had_passed_over |= pool->candidates[index].is_passed_over;
        pool->candidates[index].is_passed_over = false;
    }
    pool->round += has_room && !had_passed_over;
    pool->cursor = 0;
    return has_room;
}

// Gives each host its quota, in order. When all have it, each gets as many again.
static enum claim_result place_in_rounds(struct pool *pool, const struct command *command,
                                         struct placed_rank *rank)
{
    do {
        for (int left = pool->list->count; left > 0; left--, advance(pool)) {
            struct candidate *candidate = &pool->candidates[pool->cursor];
            if (candidate->is_full || candidate->is_passed_over)
                continue;
            rank->host = candidate->host;
            if (!candidate->quota && !find_quota(pool, candidate, command))
                return CLAIM_IMPOSSIBLE;
            int used = has_own_quota(rank->mapping) ? rank->host->use.dealt : candidate->taken;
            if (used >= (int64_t)candidate->quota * (pool->round + 1))
                continue;
            enum claim_result result = try_candidate(pool, command, rank);
            if (result != CLAIM_NO_ROOM)
                return result == CLAIM_MADE ? end_turn_if_due(pool, rank) : result;
            candidate->is_full = true;
        }
    } while (begin_round(pool));
    return CLAIM_NO_ROOM;
}

static enum claim_result place_in_sequence(struct pool *pool, struct placed_rank *rank)
{
    if (pool->position_in_sequence == pool->list->sequence_length)
        return vb_fail(CLAIM_NO_ROOM,
                       "--map-by seq takes a line of hosts for each, and has only %d",
                       pool->list->sequence_length);
    int index = pool->list->sequence[pool->position_in_sequence++];
    rank->host = pool->candidates[index].host;
    return put_on(pool, index, rank, NULL) == CLAIM_MADE ? CLAIM_MADE : CLAIM_IMPOSSIBLE;
}

static enum claim_result place_by_rankfile(struct pool *pool, int number, struct placed_rank *rank)
{
    const struct rankfile *file = rank->mapping->map.rankfile;
    if (number >= file->size || !file->ranks[number].cores)
        return vb_fail(number < file->size ? CLAIM_IMPOSSIBLE : CLAIM_NO_ROOM,
                       "%s has no line for it", file->path);
    const struct rankfile_line *line = &file->ranks[number];
    if (line->host_index >= pool->list->count)
        return vb_fail(CLAIM_IMPOSSIBLE, "%s: there is no host +n%d: the job has %d, from +n0",
                       line->cores->where, line->host_index, pool->list->count);
    rank->host = line->host ? host_named(line->host) : pool->candidates[line->host_index].host;
    if (rank->host->use.order < 0 && !(pool == &default_pool && is_only_this_host))
        return vb_fail(CLAIM_IMPOSSIBLE, "%s: it is not among the job's hosts, such as %s",
                       line->cores->where, pool->list->entries[0].name);
    return put_on(pool, rank->host->use.order, rank, line->cores) == CLAIM_MADE ? CLAIM_MADE
                                                                                : CLAIM_IMPOSSIBLE;
}

static bool refuse(const struct placed_rank *rank, int number, enum claim_result result)
{
    if (!rank->host)
        return vb_fail(false, "cannot place rank %d: %s", number, vb_failure());
    if (result == CLAIM_IMPOSSIBLE)
        return vb_fail(false, "cannot place rank %d on %s: %s", number, rank->host->name,
                       vb_failure());
    return vb_fail(
        false, "no host has room for rank %d. Not %s: %s. Start fewer ranks, or name more hosts",
        number, rank->host->name, vb_failure());
}

// With no count, it gets ranks until there is no room.
static bool place_program(struct placement *placement, struct pool *pool, struct command *command)
{
    const struct mapping *mapping = &command->mapping;
    begin_program(pool, mapping);
    for (command->placed = 0; !command->count || command->placed < command->count;
         command->placed++) {
        int number = placement->count;
        struct placed_rank rank = {.mapping = mapping};
        enum claim_result result = mapping->map.rankfile ? place_by_rankfile(pool, number, &rank)
                                   : mapping->map.order == IN_SEQUENCE
                                       ? place_in_sequence(pool, &rank)
                                       : place_in_rounds(pool, command, &rank);
        if (result == CLAIM_NO_ROOM && !command->count && command->placed)
            break;
        if (result != CLAIM_MADE)
            return refuse(&rank, number, result);
        if (number == MOST_RANKS)
            return vb_fail(false, "a job can have at most %d ranks", MOST_RANKS);
        placement->ranks = array_grown(placement->ranks, number, sizeof rank);
        placement->ranks[placement->count++] = rank;
    }
    return ranking_reorder(placement->ranks + placement->count - command->placed, command->placed);
}

static void note_limits(const struct host_list *list)
{
    for (int index = 0; index < list->count; index++) {
        const struct host_entry *entry = &list->entries[index];
        struct host *host = host_named(entry->name);
        if (entry->most_slots)
            host->most_slots = (int)vb_min(host->most_slots ?: MOST_RANKS, entry->most_slots);
    }
}

bool placement_make(struct placement *placement, struct command *commands, int count)
{
    int64_t sharing_default = 0, size = 0;
    note_limits(&default_hosts);
    for (int index = 0; index < count; index++) {
        note_limits(&commands[index].hosts);
        size += commands[index].count;
        sharing_default +=
            commands[index].hosts.count ? 0 : commands[index].count ?: default_hosts.count;
    }
    *placement = (struct placement){0};
    if (size > MOST_RANKS)
        return vb_fail(false, "a job can have at most %d ranks", MOST_RANKS);
    if (has_own_quota(&commands->mapping))
        default_pool.round = 0;
    if (!job_count) {
        free(default_pool.candidates);
        default_pool = pool_of(&default_hosts, (int)vb_min(sharing_default, MOST_RANKS));
    }
    for (int number = 0; number < host_count; number++)
        hosts[number]->use.dealt = hosts[number]->running; // So that spawning fills the gaps.
    bool good = true;
    for (struct command *command = commands; good && command < commands + count; command++) {
        struct pool own = pool_of(&command->hosts, command->count);
        good = place_program(placement, command->hosts.count ? &own : &default_pool, command);
        free(own.candidates);
    }
    return good && processors_share_out(placement);
}

void placement_free(struct placement *placement)
{
    for (int number = 0; number < placement->count; number++)
        free(placement->ranks[number].processors);
    free(placement->ranks);
    for (int number = 0; number < host_count; number++) {
        binder_close(&hosts[number]->use.binder);
        hosts[number]->use = (struct host_use){0};
    }
}
