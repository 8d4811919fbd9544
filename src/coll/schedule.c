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

struct vb_held_type {
    struct vb_held_type *next;
    struct vb_type *type;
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

static char *add_scratch(struct vb_schedule *schedule, int64_t bytes, bool is_bookkeeping)
{
    struct vb_scratch_block *block = take_block(schedule->spares, vb_max(bytes, VB_CACHE_LINE));
    if (!block && is_bookkeeping)
        vb_die("no memory is left to plan a collective.");
    if (!block)
        return NULL;
    block->next = schedule->scratch;
    schedule->scratch = block;
    schedule->scratch_bytes += block->size;
    return block->bytes;
}

void *vb_schedule_alloc(struct vb_schedule *schedule, size_t count, size_t size)
{
    return add_scratch(schedule, (int64_t)(count * size), true);
}

struct vb_items vb_schedule_scratch(struct vb_schedule *schedule, int64_t count,
                                    struct vb_type *type)
{
    if (vb_unlikely(schedule->dry) && !schedule->is_bookkeeping) {
        schedule->scratch_bytes += count * type->size;
        return placeholder(count, type);
    }
    struct vb_span span = vb_type_span(type, count);
    int64_t low = span.offset, high = low + span.bytes;
    // A user's operation may assign whole structs, holes and all.
    if (schedule->op && vb_op_is_user(schedule->op)) {
        struct vb_span whole = vb_span(type->lb, llabs(type->extent), type->extent, count);
        low = vb_min(low, whole.offset);
        high = vb_max(high, whole.offset + whole.bytes);
    }
    int64_t start = low & -(int64_t)sizeof(max_align_t);
    char *bytes = add_scratch(schedule, high - start, schedule->is_bookkeeping);
    if (!bytes) {
        schedule->out_of_memory = true;
        return placeholder(count, type);
    }
    return (struct vb_items){vb_displace(bytes, -start), count, type};
}

void vb_schedule_hold(struct vb_schedule *schedule, struct vb_type *type)
{
    if (vb_type_is_element(type) || (schedule->held && schedule->held->type == type))
        return;
    struct vb_held_type held = {schedule->held, type};
    schedule->held = vb_duplicate(&held, sizeof held);
    vb_type_retain(type);
}

static void *keep_array(struct vb_schedule *schedule, const void *array, int count, size_t size)
{
    return array ? memcpy(vb_schedule_alloc(schedule, count, size), array, count * size) : NULL;
}

struct vb_blocks vb_schedule_keep_blocks(struct vb_schedule *schedule,
                                         const struct vb_blocks *blocks, int count)
{
    struct vb_blocks kept = *blocks;
    kept.counts = keep_array(schedule, blocks->counts, count, sizeof(int64_t));
    kept.displacements = keep_array(schedule, blocks->displacements, count, sizeof(int64_t));
    kept.types = keep_array(schedule, blocks->types, count, sizeof(struct vb_type *));
    for (int index = 0; index < (blocks->types ? count : 1); index++)
        vb_schedule_hold(schedule, blocks->types ? blocks->types[index] : blocks->type);
    return kept;
}

void vb_schedule_clear(struct vb_schedule *schedule)
{
    while (schedule->held) {
        struct vb_held_type *held = schedule->held;
        schedule->held = held->next;
        vb_type_release(held->type);
        free(held);
    }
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
    if (schedule->count == 0 || schedule->steps[schedule->count - 1].kind != VB_DO_WAIT)
        vb_schedule_add(schedule, (struct vb_action){.kind = VB_DO_WAIT});
}

void vb_schedule_call(struct vb_schedule *schedule, vb_step_function *function, void *state,
                      int index, struct vb_items data)
{
    vb_schedule_add(schedule, (struct vb_action){.kind = VB_DO_CALL,
                                                 .peer = index,
                                                 .from = data,
                                                 .to.buffer = state,
                                                 .function = function});
}

void vb_schedule_plan_later(struct vb_schedule *schedule, vb_plan_function *plan, void *state)
{
    vb_schedule_wait(schedule);
    vb_schedule_add(schedule,
                    (struct vb_action){.kind = VB_DO_PLAN, .to.buffer = state, .plan = plan});
    schedule->learns_sizes = schedule->is_incomplete = true;
}

void vb_schedule_complete(struct vb_schedule *schedule, int at, bool has_sizes)
{
    struct vb_action step = schedule->steps[at];
    schedule->steps[at].kind = VB_DO_WAIT;
    schedule->is_incomplete = false;
    if (!step.plan)
        return;
    int count = schedule->count - at;
    struct vb_action *rest = vb_duplicate(schedule->steps + at, count * sizeof step);
    schedule->count = at + 1;
    step.plan(vb_step_state(&step), has_sizes);
    for (int index = 1; index < count; index++)
        vb_schedule_add(schedule, rest[index]);
    free(rest);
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
