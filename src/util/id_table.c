#include "util/id_table.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include "util/wrap.h"

static uint64_t id_of(uint32_t generation, uint32_t index)
{
    return (uint64_t)generation << 32 | index;
}

uint64_t vb_id_add(struct vb_id_table *table, void *object)
{
    uint32_t index = table->first_free;
    if (index == table->count) {
        if ((index & (index - 1)) == 0)
            table->entries = vb_realloc(table->entries, 2 * index + 1, sizeof *table->entries);
        table->entries[index].id = id_of(VB_BEFORE_WRAP(uint32_t), ++table->count);
    }
    struct vb_id_entry *entry = &table->entries[index];
    table->first_free = (uint32_t)entry->id;
    uint32_t generation = (uint32_t)(entry->id >> 32) + 1;
    *entry = (struct vb_id_entry){id_of(generation ? generation : 1, index), object};
    return entry->id;
}

void vb_id_remove(struct vb_id_table *table, uint64_t id)
{
    vb_assert(vb_id_find(table, id));
    table->entries[(uint32_t)id] = (struct vb_id_entry){id_of(id >> 32, table->first_free), NULL};
    table->first_free = (uint32_t)id;
}
