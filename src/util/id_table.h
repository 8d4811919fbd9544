// Ids by which packets name our objects: an index, and how often it has been used. So a wrong or
// stale id finds nothing. No id is 0. A zeroed table is empty.
#pragma once

#include "util/compiler.h"

struct vb_id_table {
    struct vb_id_entry {
        uint64_t id;  // Of a free entry: its last id, with the next free index as the low half.
        void *object; // NULL in a free entry.
    } * entries;
    uint32_t count, first_free; // With none free, these are equal.
};

uint64_t vb_id_add(struct vb_id_table *table, void *object);
void vb_id_remove(struct vb_id_table *table, uint64_t id);

// NULL if the id names nothing.
static inline void *vb_id_find(const struct vb_id_table *table, uint64_t id)
{
    uint32_t index = (uint32_t)id;
    return index < table->count && table->entries[index].id == id ? table->entries[index].object
                                                                  : NULL;
}
