// The body of the report on a hung job. Ranks in one call with one stack are a group. Where that
// gives too many, only the outer frames count, as few as it takes.
#include "boot/common.h"
#include "tools/mpirun/hang.h"
#include "util/memory.h"
#include <string.h>

enum { MOST_GROUPS = 8, MOST_DETAILED = 3, DEEPEST = 32 };

struct rank_groups {
    struct rank_set *sets; // In the order of their first ranks.
    int count;
};

// Of one rank and of several. The name of a call may follow.
static const char *state_of(const struct rank *rank, bool many)
{
    const struct hang_report *report = rank->report;
    if (*report->call)
        return many ? "are in " : "is in ";
    if (report->has_answered && strncmp(report->stack, "(MPI)", 5) == 0)
        return many ? "are busy in MPI" : "is busy in MPI";
    if (report->has_answered)
        return many ? "are outside MPI" : "is outside MPI";
    if (rank->awaits_restart)
        return many ? "wait to start MPI in their next program"
                    : "waits to start MPI in its next program";
    if (rank_is_starting(rank))
        return many ? "are in MPI_Init" : "is in MPI_Init";
    if (!rank->has_used)
        return many ? "have not called MPI_Init or MPI_Session_init"
                    : "has not called MPI_Init or MPI_Session_init";
    if (!rank->in_use)
        return many ? "have called MPI_Finalize" : "has called MPI_Finalize";
    return many ? "do not answer: they may be stopped" : "does not answer: it may be stopped";
}

static const char *outer_lines(const char *stack, int count)
{
    const char *start = stack + strlen(stack);
    for (; count > 0 && start > stack; count--) {
        const char *previous = memrchr(stack, '\n', (size_t)(start - 1 - stack));
        start = previous ? previous + 1 : stack;
    }
    return start;
}

static struct vb_key key_of(const struct rank *rank, int depth)
{
    const struct hang_report *report = rank->report;
    const char *parts[] = {state_of(rank, false), report->call, report->awaited,
                           outer_lines(report->stack, depth),
                           depth == DEEPEST ? report->further_threads : ""};
    uint64_t hash = 0;
    for (size_t index = 0; index < VB_LENGTH(parts); index++)
        hash = hash * 31 + vb_hash_text(parts[index]);
    return (struct vb_key){report->context, hash};
}

static struct rank_groups make_groups(int depth)
{
    struct rank_groups groups = {0};
    struct vb_map numbers = {0}; // From 1.
    EACH_REPORTED_RANK (rank) {
        intptr_t number = (intptr_t)vb_map_get_or_put(&numbers, key_of(rank, depth),
                                                      (void *)(intptr_t)(groups.count + 1));
        if (number > groups.count) {
            groups.sets = vb_realloc(groups.sets, (size_t)++groups.count, sizeof *groups.sets);
            groups.sets[number - 1] = (struct rank_set){0};
        }
        rank_set_add(&groups.sets[number - 1], rank);
    }
    vb_map_clear(&numbers);
    return groups;
}

static void free_groups(struct rank_groups *groups)
{
    for (int index = 0; index < groups->count; index++)
        free(groups->sets[index].ranks);
    free(groups->sets);
}

// The deepest grouping that has few enough, or else no more than the calls alone give.
static struct rank_groups choose_groups(void)
{
    struct rank_groups best = make_groups(0);
    int limit = (int)vb_max(MOST_GROUPS, best.count);
    for (int low = 0, high = DEEPEST, depth = high; low < high; depth = (low + high + 1) / 2) {
        struct rank_groups tried = make_groups(depth);
        if (tried.count <= limit) {
            free_groups(&best);
            best = tried;
            low = depth;
        } else {
            free_groups(&tried);
            high = depth - 1;
        }
    }
    return best;
}

// Leaves out those in `seen`, which then has them all.
static void add_unseen(struct rank_set *to, const struct rank_set *from, struct vb_map *seen)
{
    if (!from || vb_map_get(seen, vb_key((uintptr_t)from)))
        return;
    vb_map_put(seen, vb_key((uintptr_t)from), to);
    for (int index = 0; index < from->count; index++) {
        struct vb_key rank = vb_key((uintptr_t)from->ranks[index]);
        if (!vb_map_get(seen, rank))
            rank_set_add(to, from->ranks[index]);
        vb_map_put(seen, rank, to);
    }
}

// Where members wait for others than each other, only those matter.
static void print_awaited(struct vb_bytes *text, const struct rank_set *group)
{
    struct rank_set needs = {0}, alternatives = {0};
    struct vb_map seen = {0};
    bool waits = false, for_any = false, for_other_job = false, for_ended = false;
    for (int index = 0; group->count > 1 && index < group->count; index++)
        vb_map_put(&seen, vb_key((uintptr_t)group->ranks[index]), &seen);
    for (int index = 0; index < group->count; index++) {
        const struct hang_report *report = group->ranks[index]->report;
        add_unseen(&needs, &report->needs, &seen);
        add_unseen(&needs, report->holders, &seen);
        add_unseen(&alternatives, &report->alternatives, &seen);
        waits |= report->needs.count || report->alternatives.count ||
                 (report->holders && report->holders->count);
        for_any |= report->needs_any_rank;
        for_other_job |= report->needs_other_job;
    }
    for (int index = 0; index < needs.count; index++)
        for_ended |= needs.ranks[index]->has_ended;
    struct vb_bytes whom = {0};
    if (needs.count) {
        vb_bytes_print(&whom, " and ");
        rank_set_print(&whom, &needs);
        vb_bytes_print(&whom, "%s",
                       !for_ended        ? ""
                       : needs.count > 1 ? " (some have exited)"
                                         : " (which has exited)");
    }
    if (alternatives.count) {
        vb_bytes_print(&whom, alternatives.count > 1 ? " and one of " : " and ");
        rank_set_print(&whom, &alternatives);
    }
    const char *others[] = {waits && !vb_bytes_size(&whom) ? "each other" : "",
                            for_any ? "any rank" : "", for_other_job ? "another job" : "",
                            group->ranks[0]->report->awaited};
    for (size_t index = 0; index < VB_LENGTH(others); index++)
        if (*others[index])
            vb_bytes_print(&whom, " and %s", others[index]);
    if (vb_bytes_size(&whom))
        vb_bytes_print(text, ", waiting for%s", vb_bytes_text(&whom) + strlen(" and"));
    vb_bytes_free(&whom);
    vb_map_clear(&seen);
    free(needs.ranks);
    free(alternatives.ranks);
}

static void print_heading(struct vb_bytes *text, struct rank_set *group)
{
    const struct rank *first = group->ranks[0];
    bool is_one_host = true;
    for (int index = 0; index < group->count; index++)
        is_one_host &= group->ranks[index]->host == first->host;
    vb_bytes_print(text, "mpirun: ");
    rank_set_print(text, group);
    if (is_one_host)
        vb_bytes_print(text, " on %s", first->host->name);
    vb_bytes_print(text, " %s%s%s%s", state_of(first, group->count > 1), first->report->call,
                   *first->report->object ? " on " : "", first->report->object);
    print_awaited(text, group);
    vb_bytes_print(text, ".\n");
}

// The frames that all have.
static void print_stack(struct vb_bytes *text, const struct rank_set *group)
{
    const struct hang_report *first = group->ranks[0]->report;
    int depth = DEEPEST;
    bool is_whole = true, threads_are_equal = true;
    for (int index = 1; index < group->count; index++) {
        const struct hang_report *other = group->ranks[index]->report;
        while (strcmp(outer_lines(first->stack, depth), outer_lines(other->stack, depth)) != 0)
            depth--;
        is_whole &= strcmp(first->stack, other->stack) == 0;
        threads_are_equal &= strcmp(first->further_threads, other->further_threads) == 0;
    }
    if (!is_whole)
        vb_bytes_print(text, "    (various places)\n");
    vb_bytes_print_indented(text, "    ", outer_lines(first->stack, depth));
    if (threads_are_equal)
        vb_bytes_print_indented(text, "    ", first->further_threads);
    else
        vb_bytes_print(text, "    (and further threads in various places)\n");
}

static bool stands_out(const struct rank *rank)
{
    return rank->report->next_in_cycle || (rank->report->is_awaited && !*rank->report->call);
}

// Of a few members, first of those that stand out.
static void print_details(struct vb_bytes *text, const struct rank_set *group)
{
    bool are_equal = true;
    for (int index = 1; index < group->count; index++)
        are_equal &= !strcmp(group->ranks[index]->report->lines, group->ranks[0]->report->lines);
    if (are_equal)
        return vb_bytes_print_indented(text, "  - ", group->ranks[0]->report->lines);
    int detailed = 0;
    for (int outstanding = 1; outstanding >= 0; outstanding--)
        for (int index = 0; index < group->count; index++) {
            struct rank *rank = group->ranks[index];
            if (stands_out(rank) != outstanding || !*rank->report->lines ||
                detailed++ >= MOST_DETAILED)
                continue;
            char *indent = vb_format("  - rank %d: ", rank->number);
            vb_bytes_print_indented(text, indent, rank->report->lines);
            free(indent);
        }
    if (detailed > MOST_DETAILED)
        vb_bytes_print(text, "  - and more of %d further rank%s\n", detailed - MOST_DETAILED,
                       detailed > MOST_DETAILED + 1 ? "s" : "");
}

void hang_print_groups(struct vb_bytes *text)
{
    struct rank_groups groups = choose_groups();
    int outstanding = 0, hidden = 0;
    for (int index = 0; index < groups.count; index++) {
        struct rank_set *group = &groups.sets[index];
        bool matters = false;
        for (int member = 0; member < group->count; member++)
            matters |= stands_out(group->ranks[member]);
        if (index >= MOST_GROUPS && !(matters && outstanding++ < MOST_GROUPS)) {
            hidden += group->count;
            continue;
        }
        print_heading(text, group);
        print_stack(text, group);
        print_details(text, group);
    }
    if (hidden)
        vb_bytes_print(
            text, "mpirun: %d more ranks are in other calls, or on other communicators.\n", hidden);
    free_groups(&groups);
}
