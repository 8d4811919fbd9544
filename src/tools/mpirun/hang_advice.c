// The end of the report on a hung job: a deadlock's cycle, and what to change.
#include "boot/deadlock_advice.h"
#include "tools/mpirun/hang.h"
#include <stdlib.h>

enum { MOST_STEPS = 8 };

static void print_cycle(struct vb_bytes *text, struct rank *first)
{
    vb_bytes_print(text, "mpirun: wait cycle: ");
    rank_print(text, first);
    int length = 0;
    struct rank *rank = first;
    do {
        rank = rank->report->next_in_cycle;
        if (++length > MOST_STEPS && rank != first)
            continue;
        vb_bytes_print(text, length == 1                ? " waits for "
                             : length <= MOST_STEPS + 1 ? ", which waits for "
                                                        : ", and so on back to ");
        rank_print(text, rank);
    } while (rank != first);
    vb_bytes_print(text, ".\n");
}

static void print_call(struct vb_bytes *text, const char *before, struct rank *rank)
{
    vb_bytes_print(text, "%s", before);
    rank_print(text, rank);
    vb_bytes_print(text, " is in %s%s%s", *rank->report->call ? rank->report->call : "MPI_Init",
                   *rank->report->object ? " on " : "", rank->report->object);
}

static struct vb_wait wait_of(const struct rank *rank)
{
    return (struct vb_wait){rank->report->call, rank->report->kind, rank->report->context};
}

// Ranks in one call only pass the wait on. This gives one of the most telling kind that waits for a
// rank in another call, or NULL if all are in the same.
static struct rank *find_difference(struct rank *first)
{
    struct rank *found = NULL, *rank = first;
    do {
        if (!vb_waits_are_alike(wait_of(rank), wait_of(rank->report->next_in_cycle)) &&
            (!found || rank->report->kind > found->report->kind))
            found = rank;
    } while ((rank = rank->report->next_in_cycle) != first);
    return found;
}

static void print_deadlock(struct vb_bytes *text, struct rank *in_cycle)
{
    print_cycle(text, in_cycle);
    struct rank *differing = find_difference(in_cycle), *rank = differing ?: in_cycle;
    if (differing) {
        print_call(text, "    While ", rank);
        print_call(text, ",\n    ", rank->report->next_in_cycle);
        vb_bytes_print(text, ".\n");
    }
    vb_bytes_print(text, "    %s\n",
                   vb_deadlock_advice(wait_of(rank), wait_of(rank->report->next_in_cycle)));
    bool may_go_on = false;
    EACH_REPORTED_RANK (member)
        may_go_on |= member->report->next_in_cycle && member->report->may_go_on;
    if (may_go_on)
        vb_bytes_print(
            text,
            "    It is no deadlock if another thread goes on, or a loop of tests gives up.\n");
}

static bool waits(const struct hang_report *report)
{
    return report->needs.count || report->alternatives.count || report->needs_any_rank ||
           report->holders;
}

static void print_ends_of_waits(struct vb_bytes *text)
{
    struct rank_set awaited = {0};
    EACH_REPORTED_RANK (rank)
        if (rank->report->is_awaited && !waits(rank->report))
            rank_set_add(&awaited, rank);
    if (awaited.count) {
        vb_bytes_print(text, "mpirun: the waits lead to ");
        rank_set_print(text, &awaited);
        vb_bytes_print(text, ".\n");
    }
    free(awaited.ranks);
}

void hang_print_advice(struct vb_bytes *text, struct rank *in_cycle)
{
    if (in_cycle)
        print_deadlock(text, in_cycle);
    else
        print_ends_of_waits(text);
}
