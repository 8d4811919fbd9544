#include "osc/target.h"
#include "util/memcheck.h"
#include "util/memory.h"
#include <stdlib.h>

// Descriptors differ in a few bytes, such as the low ones of addresses and keys. Only those are
// kept for each rank.
struct vb_descriptor_table {
    struct vb_win_descriptor first;
    size_t width;
    uint8_t columns[sizeof(struct vb_win_descriptor)]; // Where in a descriptor a row's bytes go.
    uint8_t rows[];
};

struct vb_win_descriptor vb_win_own_descriptor(const struct vb_win *win)
{
    struct vb_win_descriptor own = {.size = win->bytes,
                                    .disp_unit = win->disp_unit,
                                    .address = (uintptr_t)win->base,
                                    .is_host_memory = !vb_memory_kind_of(win->base),
                                    .pinned = win->pinned != NULL,
                                    .is_complete = true};
    if (win->pinned)
        own.key = win->pinned->key;
    if (win->pinned_sync) {
        own.sync_address = (uintptr_t)win->sync->fields;
        own.sync_key = win->pinned_sync->key;
    }
    return own;
}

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

static int compare_ranks(const void *rank, const void *neighbour)
{
    return *(const int *)rank - ((const struct vb_win_neighbour *)neighbour)->rank;
}

static const struct vb_win_neighbour *find_neighbour(const struct vb_win *win, int rank)
{
    return win->segment.base ? bsearch(&rank, vb_win_neighbours(win), win->neighbour_count,
                                       sizeof(struct vb_win_neighbour), compare_ranks)
                             : NULL;
}

struct vb_win_descriptor vb_win_descriptor_of(const struct vb_win *win, int rank)
{
    const struct vb_descriptor_table *table = win->descriptors;
    const struct vb_win_neighbour *neighbour = find_neighbour(win, rank);
    if (neighbour)
        return neighbour->descriptor;
    if (rank == win->rank)
        return vb_win_own_descriptor(win);
    if (!table)
        return (struct vb_win_descriptor){.size = win->has_one_unit ? win->least_size : 0,
                                          .disp_unit = win->disp_unit};
    struct vb_win_descriptor its = table->first;
    for (size_t column = 0; column < table->width; column++)
        ((uint8_t *)&its)[table->columns[column]] = table->rows[rank * table->width + column];
    return its;
}

char *vb_win_mapping(const struct vb_win *win, int rank)
{
    const struct vb_win_neighbour *neighbour = find_neighbour(win, rank);
    if (neighbour && vb_win_allocates(win))
        return vb_displace(win->segment.base, neighbour->offset);
    return rank == win->rank ? win->base : NULL;
}

void vb_target_use_descriptor(struct vb_target *target)
{
    target->is_described = true;
    target->descriptor.pinned &= !vb_under_memcheck; // Gets would land in bounce buffers.
    target->shortcut.key = target->descriptor.key;
    if (target->descriptor.pinned && vb_peer_has_rdma(target->peer) && !target->win->unconfirmed)
        target->short_rdma_max = VB_RDMA_TRY_MAX;
}

static void add_if_mapped(struct vb_mapped_targets *table, struct vb_target *target)
{
    uint32_t at;
    if (target->mapped && !vb_mapped_find(table, target->rank, &at))
        table->slots[at] = target;
}

struct vb_target *vb_target_make(struct vb_win *win, int rank)
{
    const struct vb_win_neighbour *neighbour = find_neighbour(win, rank);
    struct vb_target *target = VB_NEW(struct vb_target);
    *target = (struct vb_target){.mapped = vb_win_mapping(win, rank),
                                 .sync = rank == win->rank ? win->sync : NULL,
                                 .lease = win->nic_atomics ? VB_LEASE_UNTRIED : VB_LEASE_NONE,
                                 .rank = rank,
                                 .descriptor = vb_win_descriptor_of(win, rank),
                                 .win = win,
                                 .peer = vb_win_peer(win, rank),
                                 .older = win->newest_target};
    if (neighbour)
        target->sync = vb_sync_block_at(win, (int)(neighbour - vb_win_neighbours(win)));
    target->shortcut = (struct vb_rdma_shortcut){.peer = target->peer->main,
                                                 .fetches.endpoint = win->endpoint->index};
    if (target->descriptor.is_complete)
        vb_target_use_descriptor(target);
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
