#include "checker/access_set.h"
#include "osc/rma.h"

#define MOST_RANGES (1 << 18)
#define MOST_COMPARED 32 // A counter may have any number of accumulates under way.
#define LARGEST_FLAG 16

enum { GETS, PUTS, ACCUMULATES };

static size_t ranges;

static int class_of(const struct vb_open_access *access)
{
    return access->facts.op == VB_OP_GET   ? GETS
           : access->facts.op == VB_OP_PUT ? PUTS
                                           : ACCUMULATES;
}

// A rank that polls a flag may see it change, and act on that, before the writer's flush returns.
static bool may_have_seen(const struct vb_access_set *set, const struct vb_open_access *writer,
                          const struct vb_open_access *other)
{
    return writer->facts.epoch == VB_UNDER_LOCK && writer->origin != other->origin &&
           vb_rma_sends(writer->facts.op) && writer->count == 1 &&
           writer->ranges->bytes.end - writer->ranges->bytes.start <= LARGEST_FLAG &&
           (other->facts.origin_polls || set->target_polls);
}

// A pair's runs may start in the middle of it.
static bool have_same_elements(const struct vb_access_range *one,
                               const struct vb_access_range *other)
{
    uint8_t ours = one->access->facts.element, theirs = other->access->facts.element;
    int64_t size = vb_element_types[ours].size;
    return vb_elements[ours].format == vb_elements[theirs].format &&
           size == vb_element_types[theirs].size &&
           (vb_elements[ours].group == VB_GROUP_PAIR ||
            vb_elements[theirs].group == VB_GROUP_PAIR ||
            (intptr_t)(one->bytes.start - other->bytes.start) % size == 0);
}

// The hint does not speak of compare-and-swap, and one origin's accumulates are not concurrent.
static bool mixes_operations(const struct vb_access_set *set, const struct vb_open_access *one,
                             const struct vb_open_access *other)
{
    uint8_t ours = one->facts.op, theirs = other->facts.op;
    return ours != theirs && one->origin != other->origin && ours != VB_OP_COMPARE_SWAP &&
           theirs != VB_OP_COMPARE_SWAP &&
           (set->promises_same_op || (ours != VB_OP_NO_OP && theirs != VB_OP_NO_OP));
}

static unsigned clash_of(const struct vb_access_set *set, const struct vb_access_range *ours,
                         const struct vb_access_range *theirs)
{
    const struct vb_open_access *one = ours->access, *other = theirs->access;
    if (one->facts.epoch != other->facts.epoch ||
        !(vb_rma_sends(one->facts.op) || vb_rma_sends(other->facts.op)) ||
        may_have_seen(set, one, other) || may_have_seen(set, other, one))
        return VB_NO_CLASH;
    if (class_of(one) != ACCUMULATES || class_of(other) != ACCUMULATES ||
        !have_same_elements(ours, theirs))
        return VB_CONFLICT;
    return mixes_operations(set, one, other) ? VB_MIXED_OPERATIONS : VB_NO_CLASH;
}

static void compare_range(const struct vb_access_set *set, int tree,
                          const struct vb_access_range *ours, struct vb_clash *worst)
{
    uintptr_t start = ours->bytes.start, end = ours->bytes.end;
    struct vb_interval *each = NULL;
    for (int compared = 0;
         compared < MOST_COMPARED && worst->kind != VB_CONFLICT &&
         (each = vb_intervals_overlapping(&set->by_class[tree], start, end, each));
         compared++) {
        const struct vb_access_range *theirs = VB_CONTAINER(each, struct vb_access_range, bytes);
        unsigned kind = clash_of(set, ours, theirs);
        if (kind > worst->kind)
            *worst = (struct vb_clash){
                kind,
                theirs->access,
                {each->start > start ? each->start : start, each->end < end ? each->end : end}};
    }
}

struct vb_clash vb_access_set_compare(const struct vb_access_set *set,
                                      const struct vb_open_access *access)
{
    struct vb_clash worst = {.kind = VB_NO_CLASH};
    for (size_t at = 0; at < access->count; at++)
        for (int tree = vb_rma_sends(access->facts.op) ? GETS : PUTS; tree <= ACCUMULATES; tree++)
            compare_range(set, tree, &access->ranges[at], &worst);
    return worst;
}

bool vb_access_set_add(struct vb_access_set *set, struct vb_open_access *access)
{
    if (ranges + access->count > MOST_RANGES)
        return false;
    ranges += access->count;
    for (size_t at = 0; at < access->count; at++)
        vb_intervals_add(&set->by_class[class_of(access)], &access->ranges[at].bytes);
    return true;
}

void vb_access_set_remove(struct vb_access_set *set, struct vb_open_access *access)
{
    ranges -= access->count;
    for (size_t at = 0; at < access->count; at++)
        vb_intervals_remove(&set->by_class[class_of(access)], &access->ranges[at].bytes);
}
