#include "p2p/rdma_copy.h"
#include "util/counter.h"
#include "util/setting.h"

#define LIST_MAX 64
#define PIECE_MIN (64 * VB_KIB)

static int64_t block_min = 2 * VB_KIB;
VB_SETTING(block_min, "IB_ZERO_COPY_BLOCK", VB_SIZE, .min = 1, .max = INT64_MAX, .live = true,
           .help = "The mean block size from which a noncontiguous buffer goes by scatter-gather "
                   "lists instead of being packed.");

// UCX reckons 16 us and 0.06 ns a byte to register, and 0.14 ns a byte to copy. With 16 us more to
// deregister, they break even at about 400 KiB.
static int64_t once_min = 512 * VB_KIB;
VB_SETTING(once_min, "IB_REGISTER_UNCACHED", VB_SIZE, .live = true,
           .help = "The size from which a buffer that the registration cache cannot hold is "
                   "registered for one transfer, instead of being copied.");

static uint64_t uncached_copies;
VB_COUNTER(uncached_copies, "ib_uncached_copies", VB_EVENTS,
           "Buffers that were copied because the registration cache cannot hold them, and they are "
           "smaller than VERBATIM_IB_REGISTER_UNCACHED.");

bool vb_rdma_pays_once(int64_t bytes)
{
    return bytes >= once_min;
}

bool vb_rdma_pays(const struct vb_cursor *cursor)
{
    return vb_cursor_is_dense(cursor) || vb_cursor_block_size(cursor) >= block_min;
}

// Ranges that hold all the blocks seen so far, in order and apart.
struct clusters {
    int count;
    struct cluster {
        int64_t start, end;
    } list[VB_RDMA_REGIONS_MAX + 1];
};

static void join_with_next(struct clusters *clusters, int at)
{
    struct cluster *list = clusters->list;
    list[at].end = vb_max(list[at].end, list[at + 1].end);
    clusters->count--;
    memmove(&list[at + 1], &list[at + 2], (clusters->count - at - 1) * sizeof *list);
}

static void add_block(struct clusters *clusters, struct iovec block)
{
    struct cluster *list = clusters->list;
    int64_t start = (intptr_t)block.iov_base;
    int at = clusters->count++;
    for (; at > 0 && list[at - 1].start > start; at--)
        list[at] = list[at - 1];
    list[at] = (struct cluster){start, start + (int64_t)block.iov_len};
    while (clusters->count > 1) {
        int closest = 0;
        for (at = 1; at + 1 < clusters->count; at++)
            if (list[at + 1].start - list[at].end < list[closest + 1].start - list[closest].end)
                closest = at;
        if (clusters->count <= VB_RDMA_REGIONS_MAX &&
            list[closest + 1].start - list[closest].end > VB_RDMA_NEAR_GAP)
            return;
        join_with_next(clusters, closest);
    }
}

static int64_t bytes_of(const struct clusters *clusters)
{
    int64_t bytes = 0;
    for (int at = 0; at < clusters->count; at++)
        bytes += clusters->list[at].end - clusters->list[at].start;
    return bytes;
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return (hash ^ hash >> 32) * 0xd6e8feb86659fd93;
}

static uint64_t layout_of(const struct vb_cursor *cursor)
{
    if (vb_cursor_is_dense(cursor))
        return VB_REGION_DENSE;
    uint64_t hash = mix(mix(0, (uintptr_t)cursor->base), cursor->size), word;
    for (int64_t at = 0; at < cursor->program->bytes; at += sizeof word) {
        memcpy(&word, vb_displace(cursor->program, at), sizeof word);
        hash = mix(hash, word);
    }
    return hash == VB_REGION_DENSE ? 1 : hash;
}

static struct vb_region_use use_of(const struct vb_rdma_pins *pins, const struct vb_cursor *cursor,
                                   const void *start, int64_t size)
{
    return (struct vb_region_use){(uintptr_t)start, (uintptr_t)start + size, pins->access,
                                  .rails = pins->rails, .memory = cursor->memory};
}

static bool keep(struct vb_rdma_pins *pins, struct vb_region *region)
{
    if (region)
        pins->regions[pins->count++] = region;
    return region;
}

bool vb_rdma_pin_more(struct vb_rdma_pins *pins, const struct vb_cursor *cursor)
{
    int64_t pieces = vb_min(cursor->size / vb_max(once_min, PIECE_MIN), VB_RDMA_REGIONS_MAX);
    int64_t piece = (int64_t)vb_round_up(cursor->size / vb_max(pieces, 1) + 1, VB_CACHE_LINE);
    int64_t size = vb_min(piece, cursor->size - pins->bytes);
    struct vb_region_use use = use_of(pins, cursor, vb_displace(cursor->base, pins->bytes), size);
    if (!keep(pins, vb_region_register_once(&use)))
        return false;
    pins->bytes += size;
    return true;
}

static bool add_pin(struct vb_rdma_pins *pins, const struct vb_cursor *cursor, const void *start,
                    int64_t size, uint64_t layout)
{
    struct vb_region_use use = use_of(pins, cursor, start, size);
    use.layout = layout;
    bool is_cacheable;
    struct vb_region *region = vb_region_acquire(&use, &is_cacheable);
    if (is_cacheable)
        return keep(pins, region);
    if ((pins->is_too_small = !vb_rdma_pays_once(cursor->size)))
        return false;
    // A peer that writes is told of all regions at once.
    if (!vb_cursor_is_dense(cursor) || (use.access & VB_ACCESS_REMOTE_WRITE))
        return keep(pins, vb_region_register_once(&use));
    pins->bytes = 0;
    return vb_rdma_pin_more(pins, cursor);
}

static bool is_worth_pinning(int64_t bytes, const struct vb_cursor *cursor)
{
    return bytes / VB_RDMA_PINNED_PER_BYTE <= cursor->size;
}

static bool pin_clusters(struct vb_rdma_pins *pins, struct vb_cursor cursor)
{
    struct clusters clusters = {0};
    vb_cursor_seek(&cursor, 0);
    while (vb_cursor_remaining(&cursor) > 0) {
        add_block(&clusters, vb_cursor_next(&cursor, vb_cursor_remaining(&cursor)));
        if (!is_worth_pinning(bytes_of(&clusters), &cursor))
            return false;
    }
    // Where it is the whole span, it has had its chance.
    bool is_pinned = bytes_of(&clusters) < vb_cursor_span(&cursor).bytes;
    uint64_t layout = layout_of(&cursor);
    for (int at = 0; at < clusters.count && is_pinned; at++) {
        struct cluster cluster = clusters.list[at];
        is_pinned = add_pin(pins, &cursor, (void *)(intptr_t)cluster.start,
                            cluster.end - cluster.start, layout);
    }
    if (!is_pinned)
        vb_rdma_unpin(pins);
    return is_pinned;
}

bool vb_rdma_pin(struct vb_rdma_pins *pins, const struct vb_cursor *cursor, unsigned access,
                 unsigned rails)
{
    *pins = (struct vb_rdma_pins){.access = access, .rails = rails, .bytes = cursor->size};
    struct vb_span span = vb_cursor_span(cursor);
    if (span.bytes == 0)
        return false;
    if (is_worth_pinning(span.bytes, cursor) &&
        add_pin(pins, cursor, vb_displace(cursor->base, span.offset), span.bytes,
                layout_of(cursor)))
        return true;
    if (!vb_cursor_is_dense(cursor) && pin_clusters(pins, *cursor))
        return true;
    vb_lock_process();
    uncached_copies += pins->is_too_small;
    return false;
}

bool vb_rdma_pin_cached(struct vb_rdma_pins *pins, const struct vb_cursor *cursor, unsigned access,
                        unsigned rails)
{
    *pins = (struct vb_rdma_pins){.access = access, .rails = rails, .bytes = cursor->size};
    struct vb_region_use use = use_of(pins, cursor, cursor->base, cursor->size);
    use.is_optional = true;
    bool is_cacheable;
    return keep(pins, vb_region_acquire(&use, &is_cacheable));
}

void vb_rdma_unpin(struct vb_rdma_pins *pins)
{
    while (pins->count > 0)
        vb_region_release(pins->regions[--pins->count]);
}

static bool lies_within(struct iovec block, uint64_t start, uint64_t end)
{
    return start <= (uintptr_t)block.iov_base && (uintptr_t)block.iov_base + block.iov_len <= end;
}

static const struct vb_region *region_of(const struct vb_rdma_pins *pins, struct iovec block)
{
    for (int at = 0; pins && at < pins->count; at++)
        if (lies_within(block, pins->regions[at]->start, pins->regions[at]->end))
            return pins->regions[at];
    return NULL;
}

static const struct vb_rdma_key *key_of(const struct vb_rdma_copy *copy, struct iovec block)
{
    const struct vb_rdma_extent *extent = copy->extents;
    while (extent < copy->extents + copy->extent_count - 1 &&
           !lies_within(block, extent->start, extent->end))
        extent++;
    return &extent->key;
}

// One operation for each stretch of the list that lies in one region.
static void start_list(const struct vb_rdma_copy *copy, struct vb_rdma_target *target,
                       const struct iovec *list, int count, unsigned *flags,
                       struct vb_rdma_completion *completion)
{
    for (int at = 0; at < count;) {
        struct vb_rdma_blocks blocks = {&list[at], 0, region_of(copy->pins, list[at])};
        size_t size = 0;
        for (; at < count && region_of(copy->pins, list[at]) == blocks.region; at++) {
            size += list[at].iov_len;
            blocks.count++;
        }
        (copy->is_write ? vb_rdma_write : vb_rdma_read)(target, &blocks, *flags, completion);
        *flags &= ~VB_RDMA_FENCE;
        target->address += size;
    }
}

void vb_rdma_copy(const struct vb_rdma_copy *copy, int64_t bytes,
                  struct vb_rdma_completion *completion)
{
    unsigned flags = copy->flags;
    while (bytes > 0) {
        struct iovec block = vb_cursor_next(copy->remote, bytes);
        struct vb_rdma_target target = {copy->peer, (uintptr_t)block.iov_base, key_of(copy, block)};
        int64_t end = copy->local->position + (int64_t)block.iov_len;
        while (copy->local->position < end) {
            struct iovec list[LIST_MAX];
            int count = vb_cursor_list(copy->local, list, LIST_MAX, end - copy->local->position);
            start_list(copy, &target, list, count, &flags, completion);
        }
        bytes -= (int64_t)block.iov_len;
    }
}
