// Kinds of memory. The processor may touch only the host's own, whose kind is NULL. Users' data is
// copied, reduced and registered in one place each, which asks for its kind.
#pragma once

#include "util/compiler.h"

struct vb_memory_kind {
    bool (*holds)(const void *address);
    // Either side is of this kind or the host's. It returns when the bytes are there.
    void (*copy)(void *to, const void *from, size_t size);
    bool can_be_registered;
};

// The other kind that this process has, or NULL. Whoever sets it sets VB_SLOW_DEVICE too: the short
// ways take all memory for the host's.
VB_EXTERN const struct vb_memory_kind *vb_device_memory;

static inline const struct vb_memory_kind *vb_memory_kind_of(const void *address)
{
    const struct vb_memory_kind *kind = vb_device_memory;
    return vb_unlikely(kind) && kind->holds(address) ? kind : NULL;
}
