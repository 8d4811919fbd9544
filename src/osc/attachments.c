#include "osc/attachments.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <search.h>

struct node {
    struct vb_attachment attachment;
    struct vb_region *region;
};

// A table's attachments lie apart, so this orders them. One that is looked for equals all it
// overlaps.
static int compare(const void *left, const void *right)
{
    const struct vb_attachment *one = left, *other = right;
    return (one->start >= other->end) - (one->end <= other->start);
}

struct vb_attachment *vb_attachments_overlapping(const struct vb_attachments *table, uint64_t start,
                                                 uint64_t end)
{
    struct vb_attachment wanted = {.start = start, .end = end};
    struct vb_attachment **found = tfind(&wanted, &table->root, compare);
    return found ? *found : NULL;
}

void vb_attachments_add(struct vb_attachments *table, const struct vb_attachment *attachment,
                        struct vb_region *region)
{
    struct node node = {*attachment, region};
    if (!tsearch(vb_duplicate(&node, sizeof node), &table->root, compare))
        vb_die("out of memory for a window's attachments. Raise the job's memory limit.");
}

static void discard(void *node)
{
    vb_region_withdraw(((struct node *)node)->region);
    free(node);
}

void vb_attachments_remove(struct vb_attachments *table, struct vb_attachment *attachment)
{
    tdelete(attachment, &table->root, compare);
    discard(attachment);
}

void vb_attachments_clear(struct vb_attachments *table)
{
    tdestroy(table->root, discard);
    table->root = NULL;
}
