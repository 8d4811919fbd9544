// A treap: a search tree by start, and a heap by a hash of each node's address.
#include "util/intervals.h"

typedef struct vb_interval node;

static bool precedes(const node *one, const node *other)
{
    return one->start != other->start ? one->start < other->start
                                      : (uintptr_t)one < (uintptr_t)other;
}

static uint64_t priority(const node *of)
{
    uint64_t hash = (uintptr_t)of * 0x9e3779b97f4a7c15;
    return (hash ^ hash >> 32) * 0xd6e8feb86659fd93;
}

static node *updated(node *top)
{
    top->reach = top->end;
    if (top->left && top->left->reach > top->reach)
        top->reach = top->left->reach;
    if (top->right && top->right->reach > top->reach)
        top->reach = top->right->reach;
    return top;
}

// All of `low` precedes all of `high`.
static node *join(node *low, node *high)
{
    if (!low || !high)
        return low ? low : high;
    if (priority(low) > priority(high)) {
        low->right = join(low->right, high);
        return updated(low);
    }
    high->left = join(low, high->left);
    return updated(high);
}

// Into what precedes `at` and what follows it. It is left out itself.
static void split(node *top, const node *at, node **low, node **high)
{
    if (!top || top == at) {
        *low = top ? top->left : NULL;
        *high = top ? top->right : NULL;
    } else if (precedes(top, at)) {
        split(top->right, at, &top->right, high);
        *low = updated(top);
    } else {
        split(top->left, at, low, &top->left);
        *high = updated(top);
    }
}

void vb_intervals_add(struct vb_intervals *set, node *interval)
{
    node *low, *high;
    split(set->root, interval, &low, &high);
    interval->left = interval->right = NULL;
    set->root = join(join(low, updated(interval)), high);
}

void vb_intervals_remove(struct vb_intervals *set, node *interval)
{
    node *low, *high;
    split(set->root, interval, &low, &high);
    set->root = join(low, high);
}

static node *search(node *top, uintptr_t latest_start, uintptr_t earliest_end, const node *previous)
{
    for (; top && top->reach >= earliest_end; top = top->right) {
        if (previous && !precedes(previous, top))
            continue;
        node *found = search(top->left, latest_start, earliest_end, previous);
        if (found || top->start > latest_start)
            return found;
        if (top->end >= earliest_end)
            return top;
    }
    return NULL;
}

node *vb_intervals_holding(const struct vb_intervals *set, uintptr_t start, uintptr_t end,
                           const node *previous)
{
    return search(set->root, start, end, previous);
}
