// A set of links, in no order. Zeroed, it is empty.
#pragma once

#include "util/memory.h"

struct vb_shm_links {
    struct vb_shm_link **all;
    int count, capacity;
};

static inline void vb_shm_links_add(struct vb_shm_links *links, struct vb_shm_link *link)
{
    if (links->count == links->capacity) {
        links->capacity = 2 * links->capacity + 1;
        links->all = vb_realloc(links->all, links->capacity, sizeof(void *));
    }
    links->all[links->count++] = link;
}

// The last takes its place, so a loop that removes runs backwards.
static inline void vb_shm_links_remove_at(struct vb_shm_links *links, int index)
{
    links->all[index] = links->all[--links->count];
}

static inline void vb_shm_links_remove(struct vb_shm_links *links, const struct vb_shm_link *link)
{
    for (int index = links->count - 1; index >= 0; index--)
        if (links->all[index] == link)
            vb_shm_links_remove_at(links, index);
}
