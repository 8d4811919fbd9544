// A schedule is one rank's part in a collective, as a list of steps. Building one needs no
// communicator and moves no data; coll/engine.h runs it.
//
// Steps run in order. A send or a receive only starts, and a wait ends when all before it have
// ended. Messages between two ranks match in the order of their steps, and none is empty.
#pragma once

#include "coll/coll.h"
#include "dt/op.h"

struct vb_items {
    char *buffer;
    int64_t count;
    struct vb_type *type;
};

enum vb_action_kind {
    VB_DO_SEND,    // `from`, to `peer`.
    VB_DO_RECEIVE, // `to`, from `peer`.
    VB_DO_WAIT,
    VB_DO_COPY,    // to = from
    VB_DO_COMBINE, // to = from op right
    VB_DO_CALL,    // `function`, unless there has been an error.
    VB_DO_CHECK,   // The same, and its error ends the schedule.
    VB_DO_PLAN,    // See vb_schedule_plan_later().
    // In blocking calls only: through the host's shared memory, with all of the host's ranks.
    VB_DO_HOST_BCAST,  // `to`, from the host's rank number `peer`.
    VB_DO_HOST_REDUCE, // Everyone's `from`, into the leader's `to`.
};

struct vb_action;
typedef int vb_step_function(const struct vb_action *step); // Returns an error class.
typedef void vb_plan_function(void *state, bool has_sizes);

struct vb_action {
    enum vb_action_kind kind;
    int peer; // A rank of our own group; those of a remote group are numbered after them.
    struct vb_items from, to;
    union {
        const char *right;
        struct vb_request *request;
        vb_step_function *function;
        vb_plan_function *plan;
    };
};

struct vb_schedule {
    struct vb_action *steps;
    int count, capacity;
    int64_t largest_message;
    struct vb_op *op;
    struct vb_scratch_block *scratch;
    int64_t scratch_bytes;
    struct vb_scratch_block **spares; // The list that scratch space comes from and goes back to.
    struct vb_held_type *held;
    bool rounds; // `op` is predefined, and works on floating-point numbers.
    bool out_of_memory;
    bool is_bookkeeping;           // For now, scratch space is as that of vb_schedule_alloc().
    bool learns_sizes;             // Its steps depend on more than this rank's arguments.
    bool is_incomplete;            // It has a step VB_DO_PLAN.
    bool ignores_settings;         // Its ranks are of several jobs, which may differ in them.
    struct vb_shared_coll *shared; // For host steps; NULL if it may have none.

    // For simulations too large to hold. `drain` consumes the steps whenever they fill their
    // array, and a dry schedule's scratch space is mere addresses.
    void (*drain)(struct vb_schedule *schedule);
    bool dry;
};

// Frees the steps and the scratch space.
void vb_schedule_clear(struct vb_schedule *schedule);

// Space that lasts as long as the schedule, laid out for `count` copies of `type`.
struct vb_items vb_schedule_scratch(struct vb_schedule *schedule, int64_t count,
                                    struct vb_type *type);

// The same for the library's own records: running out ends the job, and a dry schedule has it too.
void *vb_schedule_alloc(struct vb_schedule *schedule, size_t count, size_t size);

// The user may free a type, or change an array, while the schedule still needs it.
void vb_schedule_hold(struct vb_schedule *schedule, struct vb_type *type);
struct vb_blocks vb_schedule_keep_blocks(struct vb_schedule *schedule,
                                         const struct vb_blocks *blocks, int count);

void vb_schedule_add(struct vb_schedule *schedule, struct vb_action step);
void vb_schedule_wait(struct vb_schedule *schedule);
void vb_schedule_copy(struct vb_schedule *schedule, struct vb_items to, struct vb_items from);
void vb_schedule_combine(struct vb_schedule *schedule, struct vb_items to, struct vb_items left,
                         struct vb_items right);

// The function finds `index` in the step's `peer`, and `data` in its `from`.
void vb_schedule_call(struct vb_schedule *schedule, vb_step_function *function, void *state,
                      int index, struct vb_items data);

static inline void *vb_step_state(const struct vb_action *step)
{
    return step->to.buffer;
}

// For steps that depend on other ranks' sizes, which the steps so far bring. Once those have ended,
// `plan` adds its steps in this place; a persistent call keeps them. It may be NULL, for a rank
// that only tells its sizes. The steps so far must use no scratch space but for bookkeeping.
//
// If the sizes were lost, it adds a message for each rank that might expect one. None is sent.
void vb_schedule_plan_later(struct vb_schedule *schedule, vb_plan_function *plan, void *state);

// Takes the step VB_DO_PLAN, which becomes a wait. The steps may move.
void vb_schedule_complete(struct vb_schedule *schedule, int at, bool has_sizes);

static inline int64_t vb_items_bytes(struct vb_items data)
{
    return data.count * data.type->size;
}

static inline struct vb_items vb_items_part(struct vb_items data, int64_t first, int64_t count)
{
    return (struct vb_items){vb_displace(data.buffer, first * data.type->extent), count, data.type};
}

// For data that is one run.
static inline struct vb_items vb_run_as_bytes(struct vb_items data)
{
    return (struct vb_items){vb_displace(data.buffer, data.type->true_lb), vb_items_bytes(data),
                             vb_type_byte};
}

static inline bool vb_is_in_place(const struct vb_blocks *blocks)
{
    return blocks->buffer == MPI_IN_PLACE;
}

// The block for, or from, that rank. Where there is only one, it is block 0.
static inline struct vb_items vb_block(const struct vb_blocks *blocks, int index)
{
    struct vb_items all = {blocks->buffer, blocks->count, blocks->type};
    if (!blocks->counts)
        return vb_items_part(all, index * all.count, all.count);
    if (!blocks->types)
        return vb_items_part(all, blocks->displacements[index], blocks->counts[index]);
    return (struct vb_items){vb_displace(all.buffer, blocks->displacements[index]),
                             blocks->counts[index], blocks->types[index]};
}

static inline int64_t vb_block_bytes(const struct vb_blocks *blocks, int index)
{
    return (blocks->counts ? blocks->counts[index] : blocks->count) *
           (blocks->types ? blocks->types[index] : blocks->type)->size;
}

// The bytes of data in the first `count` blocks.
static inline int64_t vb_blocks_bytes(const struct vb_blocks *blocks, int count)
{
    if (!blocks->counts)
        return count * blocks->count * blocks->type->size;
    int64_t bytes = 0;
    for (int index = 0; index < count; index++)
        bytes += vb_block_bytes(blocks, index);
    return bytes;
}

// What this rank contributes to a reduction.
static inline struct vb_items vb_operand(const struct vb_coll_call *call)
{
    const struct vb_blocks *blocks = vb_is_in_place(&call->send) ? &call->receive : &call->send;
    return (struct vb_items){blocks->buffer, blocks->count, blocks->type};
}

static VB_ALWAYS_INLINE struct vb_cursor vb_items_cursor(struct vb_items data)
{
    struct vb_cursor cursor;
    vb_cursor_init(&cursor, data.buffer, data.count, data.type);
    return cursor;
}
