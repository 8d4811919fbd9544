// Access to memory that this process maps.
#include "osc/load_store.h"
#include "osc/rma.h"
#include "shm/shm.h"
#include "util/clock.h"
#include "util/copy.h"
#include <sched.h>

// The most that is done under the accumulator lock at a time, and the most that is packed.
#define TURN_BYTES (256 * VB_KIB)
#define PACKED_BYTES (8 * VB_KIB)

// The most that vb_try_accumulate() fetches.
#define SMALL_BYTES 256

// Attempts at the accumulator lock. A holder that outlasts them is stopped or dead.
#define SPINS_BEFORE_YIELDING 256
#define ATTEMPTS_BEFORE_SLEEPING 4096
#define SLEEP VB_MILLISECOND

uint64_t vb_osc_cpu_atomics, vb_osc_mapped_bytes;
VB_COUNTER(vb_osc_cpu_atomics, "osc_cpu_atomics", VB_EVENTS,
           "Elements that this rank had a processor accumulate, fetch or swap.");
VB_COUNTER(vb_osc_mapped_bytes, "osc_mapped_bytes", VB_BYTES,
           "Bytes put and got by loads and stores.");

// The holder's socket tells, where its process id could be of another namespace, or be reused.
static bool has_died(const struct vb_win *win, int32_t holder)
{
    struct vb_peer *peer = vb_win_peer(win, holder - 1);
    if (!peer->failure)
        vb_shm_probe(peer);
    return peer->failure;
}

void vb_accumulator_contend(const struct vb_win *win, struct vb_sync_block *sync)
{
    for (uint64_t attempt = 1;; attempt++) {
        int32_t holder = atomic_load_explicit(&sync->accumulator, memory_order_relaxed);
        bool is_free =
            holder == 0 || (attempt >= ATTEMPTS_BEFORE_SLEEPING && has_died(win, holder));
        if (is_free && vb_accumulator_take_from(holder, win, sync))
            return;
        if (attempt < SPINS_BEFORE_YIELDING)
            vb_cpu_relax();
        else if (attempt < ATTEMPTS_BEFORE_SLEEPING)
            sched_yield();
        else
            nanosleep(&(struct timespec){.tv_nsec = SLEEP}, NULL);
    }
}

void vb_win_move(void *to, const void *from, size_t bytes)
{
    if (vb_likely((uintptr_t)to - (uintptr_t)from + bytes >= 2 * bytes))
        vb_memcpy(to, from, bytes);
    else
        memmove(to, from, bytes);
}

void vb_apply(uint8_t op, uint8_t element, struct vb_cursor *target, const void *operand,
              int64_t bytes)
{
    if (op >= VB_OP_NULL)
        vb_op_accumulate(vb_op_with_id(op), element, target, operand, bytes);
    else if (op == VB_OP_PUT ||
             (op == VB_OP_COMPARE_SWAP &&
              memcmp(vb_cursor_address(target), (const char *)operand + bytes, bytes) == 0))
        vb_cursor_unpack(target, operand, bytes);
    else
        target->position += bytes;
}

// Gives the next bytes of the origin in one piece, in `scratch` unless they are so already.
static const void *next_operand(struct vb_rma *rma, char *scratch, int64_t bytes)
{
    struct vb_cursor *origin = &rma->origin;
    if (!rma->sends)
        return NULL;
    // A small one is copied too, since programs pass one variable as both origin and result.
    if (vb_cursor_is_dense(origin) && (bytes > PACKED_BYTES || !rma->fetches)) {
        origin->position += bytes;
        return vb_cursor_address(origin) - bytes;
    }
    vb_cursor_pack(origin, scratch, bytes);
    if (rma->compare)
        memcpy(scratch + bytes, rma->compare, bytes);
    return scratch;
}

static void accumulate(struct vb_rma *rma, struct vb_cursor *target, int64_t bytes)
{
    struct vb_sync_block *sync = rma->win->targets[rma->rank].sync;
    _Alignas(VB_CACHE_LINE) char scratch[PACKED_BYTES];
    int64_t turn = vb_cursor_is_dense(&rma->origin) ? TURN_BYTES : PACKED_BYTES;
    if (bytes > turn)
        turn -= turn % vb_element_types[rma->element].size;
    for (int64_t now; (now = vb_min(bytes, turn)) > 0; bytes -= now) {
        const void *operand = next_operand(rma, scratch, now);
        struct vb_cursor before = *target;
        vb_accumulator_enter(rma->win, sync);
        if (rma->fetches)
            vb_cursor_copy(&rma->result, &before, now);
        vb_apply(rma->op, rma->element, target, operand, now);
        vb_accumulator_leave(sync);
    }
}

static bool is_like_target(const struct vb_rma_buffer *buffer, const struct vb_rma_call *call)
{
    return !buffer->type ||
           (buffer->type == call->target.type && buffer->count == call->target.count);
}

static void copy_small(void *to, const void *from, int64_t bytes)
{
    if (bytes == 8)
        memcpy(to, from, 8);
    else if (bytes == 4)
        memcpy(to, from, 4);
    else
        vb_win_move(to, from, bytes);
}

static void swap_if_equal(char *target, const struct vb_rma_call *call, int64_t bytes)
{
    if (bytes == 8 ? memcmp(target, call->compare, 8) == 0
                   : memcmp(target, call->compare, bytes) == 0)
        copy_small(target, call->origin.address, bytes);
}

bool vb_try_accumulate(struct vb_win *win, const struct vb_rma_call *call)
{
    const struct vb_type *type = call->target.type;
    int64_t count = call->target.count;
    if (win->nic_atomics || !vb_type_is_element(type) || !type->dense || count > TURN_BYTES ||
        !is_like_target(&call->origin, call) || !is_like_target(&call->result, call))
        return false;
    char old[SMALL_BYTES]; // So that the result may be the origin's own variable.
    int64_t bytes = count * type->size;
    if (bytes == 0 || bytes > (call->result.type ? SMALL_BYTES : TURN_BYTES))
        return false;
    char *target = vb_win_reach(win, call->target.rank, call->target.displacement, 0, bytes);
    vb_kernel *kernel = call->compare ? NULL : vb_op_kernel(vb_op_with_id(call->op), type->element);
    bool only_moves = call->compare || call->op == VB_OP_REPLACE || call->op == VB_OP_NO_OP;
    if (!target || !(kernel || only_moves))
        return false;
    struct vb_sync_block *sync = win->targets[call->target.rank].sync;
    vb_accumulator_enter(win, sync);
    if (call->result.type)
        copy_small(old, target, bytes);
    if (kernel)
        kernel(call->origin.address, target, target, count);
    else if (call->compare)
        swap_if_equal(target, call, bytes);
    else if (call->op == VB_OP_REPLACE)
        copy_small(target, call->origin.address, bytes);
    vb_accumulator_leave(sync);
    if (call->result.type)
        copy_small((void *)call->result.address, old, bytes);
    vb_osc_cpu_atomics += count;
    return true;
}

void vb_rma_mapped(struct vb_rma *rma, int64_t bytes)
{
    const struct vb_win *win = rma->win;
    struct vb_cursor target = rma->remote;
    target.base = vb_displace(target.base, (int64_t)((uintptr_t)win->targets[rma->rank].mapped -
                                                     win->descriptors[rma->rank].address));
    rma->remote.position += bytes;
    if (vb_rma_accumulates(rma)) {
        accumulate(rma, &target, bytes);
        return;
    }
    vb_osc_mapped_bytes += bytes;
    if (rma->sends)
        vb_cursor_copy(&target, &rma->origin, bytes);
    else
        vb_cursor_copy(&rma->result, &target, bytes);
}
