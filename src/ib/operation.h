// An RDMA operation as its origin keeps it, while it is cut into requests.
#pragma once

#include "ib/work.h"
#include "util/memory.h"

#define VB_IB_COPIED_BLOCKS_MAX 256 // In one request.

enum vb_ib_operation_kind { VB_IB_WRITE, VB_IB_READ, VB_IB_ATOMIC, VB_IB_FLUSH };

struct vb_ib_operation {
    struct vb_ib_queued head;
    enum vb_ib_operation_kind kind;
    unsigned flags;
    uint64_t address;
    struct vb_rdma_key key;
    uint64_t writes_before; // By datagrams, while it waits for its response.
    union {
        struct { // What is left of a read or a write.
            struct vb_rdma_blocks blocks;
            size_t offset; // In the first block.
            size_t size, share;
            unsigned qps; // A bit for each that it uses.
        };
        struct vb_rdma_atomic atomic;
        int qps_flushed;
    };
    struct iovec own_list[]; // While it is kept.
};

// Moves past the next blocks, and lists those that are not empty. Returns how many.
static inline int vb_ib_operation_take_blocks(struct vb_ib_operation *operation, struct iovec *list,
                                              int capacity, size_t *size_limit_then_size)
{
    size_t size = 0, limit = vb_min((int64_t)*size_limit_then_size, (int64_t)operation->size);
    int count = 0;
    while (count < capacity && size < limit) {
        const struct iovec *block = operation->blocks.list;
        size_t length =
            vb_min((int64_t)(block->iov_len - operation->offset), (int64_t)(limit - size));
        if (length)
            list[count++] = (struct iovec){(char *)block->iov_base + operation->offset, length};
        size += length;
        operation->offset += length;
        if (operation->offset == block->iov_len) {
            operation->blocks.list++;
            operation->blocks.count--;
            operation->offset = 0;
        }
    }
    *size_limit_then_size = size;
    return count;
}

static inline void vb_ib_gather_blocks(char *packed, const struct iovec *list, int count)
{
    for (int at = 0; at < count; packed += list[at++].iov_len)
        vb_ib_copy(packed, list[at].iov_base, list[at].iov_len, list[at].iov_base);
}

// Appends a copy to the list, and counts it in its completion until vb_ib_work_dequeue().
static inline void vb_ib_operation_keep(const struct vb_ib_operation *operation,
                                        struct vb_list *list)
{
    size_t blocks = operation->kind <= VB_IB_READ ? operation->blocks.count : 0;
    struct vb_ib_operation *kept = vb_alloc(sizeof *kept + blocks * sizeof(struct iovec));
    *kept = *operation;
    if (blocks)
        kept->blocks.list =
            memcpy(kept->own_list, operation->blocks.list, blocks * sizeof(struct iovec));
    vb_rdma_count(kept->head.completion, 1);
    vb_list_append(list, &kept->head.link);
}
