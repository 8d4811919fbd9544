// Sets of ranks, and their short form in a report.
#include "tools/mpirun/hang.h"
#include "util/memory.h"

enum { MOST_RUNS = 8 };

void rank_set_add(struct rank_set *set, struct rank *rank)
{
    if (!(set->count & (set->count - 1)))
        set->ranks = vb_realloc(set->ranks, 2 * (size_t)set->count + 1, sizeof(struct rank *));
    set->ranks[set->count++] = rank;
}

static int by_job_and_number(const void *a, const void *b)
{
    const struct rank *first = *(struct rank *const *)a, *second = *(struct rank *const *)b;
    return first->job->number - second->job->number ?: first->number - second->number;
}

static void sort(struct rank_set *set)
{
    if (set->count)
        qsort(set->ranks, (size_t)set->count, sizeof(struct rank *), by_job_and_number);
    int kept = 0;
    for (int index = 0; index < set->count; index++)
        if (!kept || set->ranks[index] != set->ranks[kept - 1])
            set->ranks[kept++] = set->ranks[index];
    set->count = kept;
}

// Returns how many of those `count` it has printed: all that follow at equal steps, if worthwhile.
static int print_run(struct vb_bytes *text, struct rank *const *ranks, int count)
{
    int step = count > 1 ? ranks[1]->number - ranks[0]->number : 0, length = 1;
    while (length < count && ranks[length]->job == ranks[0]->job &&
           ranks[length]->number - ranks[length - 1]->number == step)
        length++;
    if (length < (step == 1 ? 3 : 5))
        length = 1;
    vb_bytes_print(text, "%d", ranks[0]->number);
    if (length > 1)
        vb_bytes_print(text, "-%d", ranks[length - 1]->number);
    if (length > 1 && step > 1)
        vb_bytes_print(text, " by %d", step);
    if (ranks[0]->job->number && (length == count || ranks[length]->job != ranks[0]->job))
        vb_bytes_print(text, " of job %d", ranks[0]->job->number);
    return length;
}

void rank_set_print(struct vb_bytes *text, struct rank_set *set)
{
    sort(set);
    vb_bytes_print(text, set->count == 1 ? "rank " : "ranks ");
    int done = 0;
    for (int runs = 0; done < set->count && runs < MOST_RUNS; runs++) {
        if (done)
            vb_bytes_print(text, set->ranks[done]->job == set->ranks[done - 1]->job ? ", " : "; ");
        done += print_run(text, set->ranks + done, set->count - done);
    }
    if (done < set->count)
        vb_bytes_print(text, " and %d more", set->count - done);
}

void rank_print(struct vb_bytes *text, struct rank *rank)
{
    rank_set_print(text, &(struct rank_set){&rank, 1});
}
