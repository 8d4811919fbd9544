#include "tools/mpirun/binding.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <hwloc.h>
#include <limits.h>
#include <string.h>

#define UNUSABLE INT_MAX // As a load.

void binder_open(struct binder *binder, const struct machine *machine)
{
    *binder = (struct binder){machine, vb_alloc_zeroed((size_t)machine->count, sizeof(int)),
                              vb_alloc_zeroed((size_t)machine->count, sizeof(int))};
}

void binder_close(struct binder *binder)
{
    free(binder->load);
    free(binder->starts);
    *binder = (struct binder){0};
}

// NULL stands for all.
static int count_in(const bool *set, struct span span)
{
    int count = 0;
    for (int at = span.first; at < span.end; at++)
        count += !set || set[at];
    return count;
}

static void add_usable(bool *chosen, const bool *usable, struct span span)
{
    for (int at = span.first; at < span.end; at++)
        chosen[at] |= !usable || usable[at];
}

static int count_usable(const struct machine *machine, enum level level, const bool *usable,
                        struct span within)
{
    int count = 0;
    EACH_OBJECT (object, machine, level, within)
        count += count_in(usable, object) > 0;
    return count;
}

int binding_count(const struct machine *machine, enum level level, const bool *usable)
{
    return count_usable(machine, level, usable, machine_span(machine));
}

static int load_of(const struct binder *binder, const bool *usable, struct span object)
{
    int load = -1;
    for (int at = object.first; at < object.end; at++)
        if (!usable || usable[at])
            load = (int)vb_max(load, binder->load[at]);
    return load < 0 ? UNUSABLE : load;
}

// Lower is better: one with enough idle units, then one with few ranks.
static int64_t rate_home(const struct binder *binder, struct claim claim, struct span home)
{
    int idle = 0, ranks = 0;
    EACH_OBJECT (unit, binder->machine, claim.unit, home)
        idle += load_of(binder, claim.usable, unit) == 0;
    for (int at = home.first; at < home.end; at++)
        ranks += binder->starts[at];
    return (idle < claim.width ? (int64_t)INT_MAX : 0) + ranks;
}

static struct span choose_home(const struct binder *binder, struct claim claim)
{
    struct span best = {0};
    int64_t best_rating = INT64_MAX;
    int index = 0;
    EACH_OBJECT (home, binder->machine, claim.home, machine_span(binder->machine)) {
        if (!count_in(claim.usable, home))
            continue;
        if (index++ == claim.home_index)
            return home;
        int64_t rating = claim.home_index < 0 ? rate_home(binder, claim, home) : INT64_MAX;
        if (rating < best_rating) {
            best = home;
            best_rating = rating;
        }
    }
    return best;
}

bool binder_choose(const struct binder *binder, struct claim claim, bool *chosen)
{
    struct span home = choose_home(binder, claim);
    int missing = claim.width;
    for (int load = 0; missing && load != UNUSABLE && !(load && claim.is_exclusive);) {
        int next_load = UNUSABLE;
        EACH_OBJECT (unit, binder->machine, claim.unit, home) {
            int found = load_of(binder, claim.usable, unit);
            if (found == load && missing) {
                add_usable(chosen, claim.usable, unit);
                missing--;
            } else if (found > load) {
                next_load = (int)vb_min(next_load, found);
            }
        }
        load = next_load;
    }
    return !missing;
}

int binder_take(struct binder *binder, const bool *chosen)
{
    int first = 0;
    for (int at = binder->machine->count - 1; at >= 0; at--) {
        binder->load[at] += chosen[at];
        first = chosen[at] ? at : first;
    }
    binder->starts[first]++;
    return first;
}

void binding_widen(const struct machine *machine, enum level level, const bool *usable,
                   bool *chosen)
{
    EACH_OBJECT (object, machine, level, machine_span(machine))
        if (count_in(chosen, object))
            add_usable(chosen, usable, object);
}

static char *text_of(const struct machine *machine, const bool *set, struct span span)
{
    hwloc_bitmap_t numbers = hwloc_bitmap_alloc();
    for (int at = span.first; at < span.end; at++)
        if (!set || set[at])
            hwloc_bitmap_set(numbers, (unsigned)machine->processors[at].number);
    char *text = NULL;
    hwloc_bitmap_list_asprintf(&text, numbers);
    hwloc_bitmap_free(numbers);
    return text;
}

char *binding_text(const struct machine *machine, const bool *chosen)
{
    return text_of(machine, chosen, machine_span(machine));
}

struct division {
    const struct machine *machine;
    const bool *usable;
    struct span *shares;
    int count;
};

// The level that cuts these processors into the fewest parts, and leaves none out.
static enum level coarsest_division(const struct machine *machine, struct span span)
{
    enum level best = LEVEL_THREAD;
    for (enum level level = LEVEL_CORE; level > LEVEL_HOST; level--) {
        int parts = 0, covered = 0;
        EACH_OBJECT (object, machine, level, span) {
            parts++;
            covered += object.end - object.first;
        }
        if (parts > 1 && covered == span.end - span.first &&
            parts <= machine_count(machine, best, span))
            best = level;
    }
    return best;
}

// How many of a span's ranks belong before `end`. They go by cores, which on a hybrid processor
// differ in their threads. Those beyond one for each core go by the further threads.
static int ranks_before(const struct division *division, struct span span, int ranks, int end)
{
    struct span part = {span.first, end};
    int cores = count_usable(division->machine, LEVEL_CORE, division->usable, span);
    int its_cores = count_usable(division->machine, LEVEL_CORE, division->usable, part);
    int threads = count_in(division->usable, span), its_threads = count_in(division->usable, part);
    vb_assert(cores > 0 && threads > 0 && ranks <= threads);
    if (cores == 1)
        return (its_threads * ranks + threads - 1) / threads;
    if (ranks <= cores)
        return (its_cores * ranks + cores - 1) / cores;
    return its_cores + (its_threads - its_cores) * (ranks - cores) / (threads - cores);
}

// A part that gets no rank is added to the one before it.
static void divide(struct division *division, struct span span, int ranks)
{
    if (ranks == 1) {
        division->shares[division->count++] = span;
        return;
    }
    enum level level = coarsest_division(division->machine, span);
    int given = 0;
    EACH_OBJECT (part, division->machine, level, span) {
        int due = ranks_before(division, span, ranks, part.end);
        if (due > given)
            divide(division, part, due - given);
        else if (given)
            division->shares[division->count - 1].end = part.end;
        given = due;
    }
}

char **binding_share_out(const struct machine *machine, const bool *usable, int ranks)
{
    if (ranks > count_in(usable, machine_span(machine)))
        return NULL;
    struct division division = {.machine = machine,
                                .usable = usable,
                                .shares = vb_alloc_zeroed((size_t)ranks, sizeof(struct span))};
    divide(&division, machine_span(machine), ranks);
    char **texts = vb_alloc_zeroed((size_t)ranks + 1, sizeof(char *));
    for (int index = 0; index < ranks; index++)
        texts[index] = text_of(machine, usable, division.shares[index]);
    free(division.shares);
    return texts;
}
