// The end of the report on a hung job: a deadlock's cycle, and what to change.
#include "tools/mpirun/hang.h"
#include <stdlib.h>
#include <string.h>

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

static bool are_alike(const struct hang_report *one, const struct hang_report *other)
{
    return one->kind == other->kind && one->context == other->context &&
           strcmp(one->call, other->call) == 0;
}

// Ranks in one call only pass the wait on. This gives one of the most telling kind that waits for a
// rank in another call, or NULL if all are in the same.
static struct rank *find_difference(struct rank *first)
{
    struct rank *found = NULL, *rank = first;
    do {
        if (!are_alike(rank->report, rank->report->next_in_cycle->report) &&
            (!found || rank->report->kind > found->report->kind))
            found = rank;
    } while ((rank = rank->report->next_in_cycle) != first);
    return found;
}

static const char *advice_for_collective(const struct hang_report *one,
                                         const struct hang_report *other)
{
    if (other->kind != VB_WAITS_IN_COLLECTIVE)
        return "A collective may wait until all members have called it. Finish the other call's "
               "work first, or see whether only some ranks reach this one.";
    if (one->context != other->context && strcmp(one->call, other->call) != 0)
        return "Each may wait until all members have called it. Make the collective calls of all "
               "communicators, windows and files in one order on all ranks.";
    if (one->context != other->context)
        return "Those are not the same, even if one is a duplicate of the other. Pass the same one "
               "on all ranks, and use several in the same order everywhere.";
    return "All members must call the same collectives in the same order, with the same root. "
           "VERBATIM_COLL_CHECK=1 finds the first that differs.";
}

static const char *advice_for(const struct hang_report *one, const struct hang_report *other)
{
    bool is_mismatch = one->kind == VB_WAITS_TO_FINALIZE && other->kind == VB_WAITS_MISMATCHED;
    switch (is_mismatch ? other->kind : one->kind) {
    case VB_WAITS_TO_FINALIZE:
        return "So the call that the second waits for is never made. Look for a branch or a loop "
               "count that differs between the ranks.";
    case VB_WAITS_FOR_LOCK:
        return other->kind == VB_WAITS_FOR_LOCK
                   ? "Each holds a lock that another wants. Take locks in one order on all ranks, "
                     "or give one up before taking the next."
                   : "The second holds a lock that the first wants. Give it up before that call.";
    case VB_WAITS_IN_COLLECTIVE:
        return advice_for_collective(one, other);
    case VB_WAITS_FOR_EPOCH:
        return "MPI_Win_start waits for its targets' MPI_Win_post, and MPI_Win_wait for its "
               "origins' MPI_Win_complete. Post before starting, and complete before waiting.";
    case VB_WAITS_MISMATCHED:
        return "A message has come, but does not match its receive. Compare the sources, the tags "
               "and the communicators above.";
    case VB_WAITS_TO_SEND:
        return "A send may wait for its receive, and a large one does. Post the receives first, "
               "with MPI_Irecv.";
    case VB_WAITS_TO_RECEIVE:
        return "None of them has sent what another waits for. Check whom each receives from, and "
               "start the sends before waiting for the receives.";
    default:
        return "Make these calls in the same order on all ranks.";
    }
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
    vb_bytes_print(text, "    %s\n", advice_for(rank->report, rank->report->next_in_cycle->report));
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
