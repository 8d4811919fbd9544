#include "coll/schedule.h"
#include "util/diagnostic.h"
#include "util/memory.h"

#define FIRST_CAPACITY 16 // Few enough for malloc's per-thread cache.
#define DRAIN_CAPACITY 256

// A few freed blocks are kept, since fresh pages cost faults and, for RDMA, a registration.
#define SPARE_BLOCKS 8
#define SPARE_BYTES (32 * VB_MIB)

struct vb_scratch_block {
    struct vb_scratch_block *next;
    int64_t size;
    _Alignas(max_align_t) char bytes[];
};

static struct vb_scratch_block *take_block(struct vb_scratch_block **spares, int64_t size)
{
    for (struct vb_scratch_block **link = spares; *link; link = &(*link)->next) {
        struct vb_scratch_block *block = *link;
        if (block->size >= size && block->size / 2 <= size) {
            *link = block->next;
            return block;
        }
    }
    struct vb_scratch_block *block = malloc(sizeof *block + size);
    if (block)
        block->size = size;
    return block;
}

static void trim_spares(struct vb_scratch_block **spares)
{
    int64_t blocks = 0, bytes = 0;
    for (struct vb_scratch_block **link = spares; *link;) {
        struct vb_scratch_block *block = *link;
        if (blocks < SPARE_BLOCKS && bytes + block->size <= SPARE_BYTES) {
            blocks++;
            bytes += block->size;
            link = &block->next;
        } else {
            *link = block->next;
            free(block);
        }
    }
}

// Distinct from other space, and never touched.
static struct vb_items placeholder(int64_t count, struct vb_type *type)
{
    static _Atomic uint16_t made;
    return (struct vb_items){vb_displace(NULL, (int64_t)++made << 40), count, type};
}

struct vb_items vb_schedule_scratch(struct vb_schedule *schedule, int64_t count,
                                    struct vb_type *type)
{
    if (schedule->dry)
        return placeholder(count, type);
    struct vb_span span = vb_type_span(type, count);
    int64_t low = span.offset, high = low + span.bytes;
    // A user's operation may assign whole structs, holes and all.
    if (schedule->op && vb_op_is_user(schedule->op)) {
        struct vb_span whole = vb_span(type->lb, llabs(type->extent), type->extent, count);
        low = vb_min(low, whole.offset);
        high = vb_max(high, whole.offset + whole.bytes);
    }
    int64_t start = low & -(int64_t)sizeof(max_align_t);
    struct vb_scratch_block *block =
        take_block(schedule->spares, vb_max(high - start, VB_CACHE_LINE));
    if (!block) {
        schedule->out_of_memory = true;
        return placeholder(count, type);
    }
    block->next = schedule->scratch;
    schedule->scratch = block;
    schedule->scratch_bytes += block->size;
    return (struct vb_items){vb_displace(block->bytes, -start), count, type};
}

void vb_schedule_clear(struct vb_schedule *schedule)
{
    if (schedule->scratch) {
        struct vb_scratch_block *last = schedule->scratch;
        while (last->next)
            last = last->next;
        last->next = *schedule->spares;
        *schedule->spares = schedule->scratch;
        trim_spares(schedule->spares);
    }
    free(schedule->steps);
}

void vb_schedule_add(struct vb_schedule *schedule, struct vb_action step)
{
    if (vb_unlikely(schedule->drain) && schedule->count == DRAIN_CAPACITY) {
        schedule->drain(schedule);
    } else if (vb_unlikely(schedule->count == schedule->capacity)) {
        schedule->capacity = schedule->capacity ? 2 * schedule->capacity : FIRST_CAPACITY;
        schedule->steps = vb_realloc(schedule->steps, schedule->capacity, sizeof step);
    }
    schedule->steps[schedule->count++] = step;
}

void vb_schedule_wait(struct vb_schedule *schedule)
{
    vb_schedule_add(schedule, (struct vb_action){.kind = VB_DO_WAIT});
}

void vb_schedule_copy(struct vb_schedule *schedule, struct vb_items to, struct vb_items from)
{
    if (vb_items_bytes(from) && (to.buffer != from.buffer || to.type != from.type))
        vb_schedule_add(schedule, (struct vb_action){.kind = VB_DO_COPY, .from = from, .to = to});
}

void vb_schedule_combine(struct vb_schedule *schedule, struct vb_items to, struct vb_items left,
                         struct vb_items right)
{
    struct vb_action step = {.kind = VB_DO_COMBINE, .from = left, .to = to, .right = right.buffer};
    if (vb_items_bytes(to))
        vb_schedule_add(schedule, step);
}
