#include "osc/load_store.h"

// The most of an operand that is packed at a time.
#define PACKED_BYTES (8 * VB_KIB)

void vb_win_move(void *to, const void *from, size_t bytes)
{
    if (vb_likely((uintptr_t)to - (uintptr_t)from + bytes >= 2 * bytes))
        vb_memcpy(to, from, bytes);
    else
        memmove(to, from, bytes);
}

// As vb_cursor_copy(), but two runs may overlap.
static void move(struct vb_cursor *to, struct vb_cursor *from, int64_t bytes)
{
    if (!vb_cursor_is_plain(to) || !vb_cursor_is_plain(from)) {
        vb_cursor_copy(to, from, bytes);
        return;
    }
    vb_win_move(vb_cursor_address(to), vb_cursor_address(from), bytes);
    to->position += bytes;
    from->position += bytes;
}

static bool equals(struct vb_cursor target, const void *expected, int64_t bytes)
{
    char found[VB_COMPARE_MAX];
    vb_cursor_pack(&target, found, bytes);
    return memcmp(found, expected, bytes) == 0;
}

void vb_apply(uint8_t op, uint8_t element, struct vb_cursor *target, const void *operand,
              int64_t bytes)
{
    if (op == VB_OP_PUT || op == VB_OP_REPLACE ||
        (op == VB_OP_COMPARE_SWAP && equals(*target, (const char *)operand + bytes, bytes)))
        move(target, &(struct vb_cursor){.base = (char *)operand, .size = bytes}, bytes);
    else if (op >= VB_OP_NULL)
        vb_op_accumulate(vb_op_with_id(op), element, target, operand, bytes);
    else
        target->position += bytes;
}

// Gives the next bytes of the origin in one piece, in `scratch` unless they are so already.
static const void *next_operand(struct vb_rma *rma, char *scratch, int64_t bytes)
{
    struct vb_cursor *origin = &rma->origin;
    if (!vb_rma_sends(rma->op))
        return NULL;
    // A small one is copied too, since programs pass one variable as both origin and result.
    if (vb_cursor_is_plain(origin) && (bytes > PACKED_BYTES || !rma->fetches)) {
        origin->position += bytes;
        return vb_cursor_address(origin) - bytes;
    }
    vb_cursor_pack(origin, scratch, bytes);
    if (rma->op == VB_OP_COMPARE_SWAP)
        memcpy(scratch + bytes, rma->compare, bytes);
    return scratch;
}

static void accumulate(struct vb_rma *rma, struct vb_cursor *target, int64_t bytes)
{
    _Alignas(VB_CACHE_LINE) char scratch[PACKED_BYTES];
    int64_t chunk = vb_cursor_is_plain(&rma->origin) ? VB_ACCUMULATOR_CHUNK : PACKED_BYTES;
    if (bytes > chunk)
        chunk -= chunk % vb_element_types[rma->element].size;
    for (int64_t now; (now = vb_min(bytes, chunk)) > 0; bytes -= now) {
        const void *operand = next_operand(rma, scratch, now);
        struct vb_cursor before = *target;
        vb_accumulator_enter(rma->target->win, rma->target->sync);
        if (rma->fetches)
            move(&rma->result, &before, now);
        vb_apply(rma->op, rma->element, target, operand, now);
        vb_accumulator_leave(rma->target->sync);
    }
}

bool vb_rma_by_load_store(struct vb_rma *rma, int64_t bytes)
{
    const struct vb_target *target = rma->target;
    if (!vb_target_is_mapped(target))
        return false;
    struct vb_cursor memory = rma->remote;
    memory.base =
        vb_displace(memory.base, (int64_t)((uintptr_t)target->mapped - target->descriptor.address));
    memory.memory = rma->memory.is_host_memory ? NULL : vb_device_memory;
    rma->remote.position += bytes;
    if (vb_rma_accumulates(rma->op))
        accumulate(rma, &memory, bytes);
    else if (rma->op == VB_OP_PUT)
        move(&memory, &rma->origin, bytes);
    else
        move(&rma->result, &memory, bytes);
    return true;
}
