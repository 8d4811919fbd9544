// The attachments of a dynamic window, in order of address: a rank's own, or what it has learnt of
// a target's. A zeroed table is empty.
#pragma once

#include "transport/region.h"

// It holds no pointers.
struct vb_attachment {
    uint64_t start, end;
    struct vb_rdma_key key;
    bool pinned; // `key` is valid.
    bool is_host_memory;
};

struct vb_attachments {
    void *root; // For tsearch(3).
};

// The results are good until the table changes. NULL if there is none.
struct vb_attachment *vb_attachments_overlapping(const struct vb_attachments *table, uint64_t start,
                                                 uint64_t end);

static inline struct vb_attachment *vb_attachments_holding(const struct vb_attachments *table,
                                                           uint64_t address)
{
    return vb_attachments_overlapping(table, address, address + 1);
}

// It is not empty, and overlaps none. `region` is its owner's registration, or NULL.
void vb_attachments_add(struct vb_attachments *table, const struct vb_attachment *attachment,
                        struct vb_region *region);

// These release the registrations too.
void vb_attachments_remove(struct vb_attachments *table, struct vb_attachment *attachment);
void vb_attachments_clear(struct vb_attachments *table);
