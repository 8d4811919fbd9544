#include "osc/target.h"
#include "util/memory.h"

// Descriptors differ in a few bytes, such as the low ones of addresses and keys. Only those are
// kept for each rank.
struct vb_descriptor_table {
    struct vb_win_descriptor first;
    size_t width;
    uint8_t columns[sizeof(struct vb_win_descriptor)]; // Where in a descriptor a row's bytes go.
    uint8_t rows[];
};

void vb_win_keep_descriptors(struct vb_win *win, const struct vb_win_descriptor *all)
{
    uint8_t differs[sizeof *all] = {0};
    for (int rank = 1; rank < win->size; rank++)
        for (size_t at = 0; at < sizeof *all; at++)
            differs[at] |= ((const uint8_t *)&all[rank])[at] ^ ((const uint8_t *)all)[at];
    struct vb_descriptor_table head = {.first = all[0]};
    for (size_t at = 0; at < sizeof *all; at++)
        if (differs[at])
            head.columns[head.width++] = at;
    win->descriptors = vb_alloc(sizeof head + win->size * head.width);
    *win->descriptors = head;
    uint8_t *next = win->descriptors->rows;
    for (int rank = 0; rank < win->size; rank++)
        for (size_t column = 0; column < head.width; column++)
            *next++ = ((const uint8_t *)&all[rank])[head.columns[column]];
}

struct vb_win_descriptor vb_win_descriptor_of(const struct vb_win *win, int rank)
{
    const struct vb_descriptor_table *table = win->descriptors;
    struct vb_win_descriptor its = table->first;
    for (size_t column = 0; column < table->width; column++)
        ((uint8_t *)&its)[table->columns[column]] = table->rows[rank * table->width + column];
    return its;
}

char *vb_win_mapping(const struct vb_win *win, int rank, const struct vb_win_descriptor *its)
{
    if (vb_win_allocates(win) && its->leader == win->leader)
        return (char *)win->segment.base + its->segment_offset;
    return rank == win->rank ? win->base : NULL;
}

static void add_if_mapped(struct vb_mapped_targets *table, struct vb_target *target)
{
    uint32_t at;
    if (target->mapped && !vb_mapped_find(table, target->rank, &at))
        table->slots[at] = target;
}

struct vb_target *vb_target_make(struct vb_win *win, int rank)
{
    struct vb_win_descriptor its = vb_win_descriptor_of(win, rank);
    struct vb_target *target = VB_NEW(struct vb_target);
    *target = (struct vb_target){.mapped = vb_win_mapping(win, rank, &its),
                                 .sync = rank == win->rank ? win->sync : NULL,
                                 .lease = win->nic_atomics ? VB_LEASE_UNTRIED : VB_LEASE_NONE,
                                 .rank = rank,
                                 .descriptor = its,
                                 .win = win,
                                 .peer = vb_win_peer(win, rank),
                                 .older = win->newest_target};
    if (win->segment.base && its.leader == win->leader)
        target->sync = (void *)((char *)win->segment.base + its.index * vb_sync_block_size(win));
    target->shortcut = (struct vb_rdma_shortcut){
        .peer = target->peer->main, .key = its.key, .fetches.endpoint = win->endpoint->index};
    if (its.pinned && vb_peer_has_rdma(target->peer) && !win->unconfirmed)
        target->short_rdma_max = VB_RDMA_TRY_MAX;
    vb_list_init(&target->operations);
    vb_rank_table_put(&win->targets, win->size, rank, target);
    if (win->mapped_targets)
        add_if_mapped(win->mapped_targets, target);
    return win->newest_target = target;
}

void vb_win_index_mapped(struct vb_win *win)
{
    if (win->mapped_targets)
        return;
    uint32_t size = 2;
    while (size < 2 * (uint32_t)win->mapped_ranks)
        size *= 2;
    struct vb_mapped_targets *table = vb_alloc_apart(sizeof *table + size * sizeof *table->slots);
    table->mask = size - 1;
    for (struct vb_target *target = win->newest_target; target; target = target->older)
        add_if_mapped(table, target);
    win->mapped_targets = table;
}
