// The shared-memory collectives that only move data.
#include "coll/errors.h"
#include "coll/plan.h"
#include "coll/shared_algorithms.h"

// In place of a broadcast's size: its root has nothing but an error to pass on.
#define FAILED (-1)

static struct vb_cursor cursor_on(struct vb_items data)
{
    struct vb_cursor cursor;
    vb_cursor_init(&cursor, data.buffer, data.count, data.type);
    return cursor;
}

static int post_pieces(struct vb_shared_coll *shared, struct vb_cursor *cursor, int64_t total)
{
    do {
        int64_t bytes = vb_min(vb_cursor_remaining(cursor), VB_SLOT_BYTES);
        char *slot = vb_shared_claim(shared, shared->step + 1, bytes);
        if (!slot)
            return shared->error;
        vb_cursor_pack(cursor, slot, bytes);
        vb_shared_post(shared, shared->step + 1, total);
        vb_shared_finish_step(shared);
    } while (vb_cursor_remaining(cursor));
    return MPI_SUCCESS;
}

// Follows the root's size, so that it keeps in step even if ours differs.
static int read_pieces(struct vb_shared_coll *shared, struct vb_cursor *cursor, int root)
{
    int64_t total, done = 0;
    do {
        struct vb_slot *slot = vb_shared_await_slot(shared, root, shared->step + 1);
        if (!slot)
            return shared->error;
        total = slot->total;
        int64_t bytes = vb_min(total - done, VB_SLOT_BYTES);
        if (total == cursor->size)
            vb_cursor_unpack(cursor, vb_slot_data(slot, bytes), bytes);
        vb_shared_finish_step(shared);
        done += bytes;
    } while (done < total);
    if (vb_likely(total == cursor->size))
        return MPI_SUCCESS;
    int rank = vb_shared_comm_rank(shared, root);
    return total == FAILED ? vb_coll_failed_upstream(shared->comm, rank)
                           : vb_coll_size_differs(rank, total, cursor->size);
}

int vb_shared_bcast(struct vb_shared_coll *shared, struct vb_items data, int root)
{
    if (!vb_shared_is_usable(shared))
        return vb_shared_error(shared);
    struct vb_cursor cursor = cursor_on(data);
    return shared->rank == root ? post_pieces(shared, &cursor, cursor.size)
                                : read_pieces(shared, &cursor, root);
}

void vb_shared_bcast_failure(struct vb_shared_coll *shared, int root)
{
    struct vb_cursor nothing = {0};
    if (!vb_shared_is_usable(shared))
        return;
    if (shared->rank == root)
        post_pieces(shared, &nothing, FAILED);
    else
        read_pieces(shared, &nothing, root);
}

static struct vb_cursor cursor_on_blocks(const struct vb_blocks *blocks, int count)
{
    return cursor_on((struct vb_items){blocks->buffer, count * blocks->count, blocks->type});
}

static void pack_at(struct vb_cursor *cursor, int64_t position, char *packed, int64_t bytes)
{
    vb_cursor_seek(cursor, position);
    vb_cursor_pack(cursor, packed, bytes);
}

// An allgather or an alltoall, in one step. Each posts one block for all, or one for each of the
// others.
static VB_ALWAYS_INLINE int exchange(struct vb_shared_coll *shared, const struct vb_coll_call *call,
                                     bool one_for_each)
{
    int rank = shared->rank, size = shared->size;
    bool in_place = vb_is_in_place(&call->send);
    int64_t bytes = call->receive.count * call->receive.type->size;
    int64_t posted = one_for_each ? bytes * (size - 1) : bytes;
    int64_t own = one_for_each || in_place ? rank * bytes : 0;
    if (vb_unlikely(!in_place && call->send.count * call->send.type->size != bytes)) {
        vb_shared_abort_on_size(shared, rank, call->send.count * call->send.type->size, bytes);
        return shared->error;
    }
    struct vb_cursor to = cursor_on_blocks(&call->receive, size);
    struct vb_cursor from = in_place ? to : cursor_on_blocks(&call->send, one_for_each ? size : 1);
    uint64_t step = shared->step + 1;
    char *slot = vb_shared_claim(shared, step, posted);
    if (!slot)
        return shared->error;
    pack_at(&from, one_for_each ? 0 : own, slot, one_for_each ? own : bytes);
    if (one_for_each)
        pack_at(&from, own + bytes, slot + own, posted - own);
    vb_shared_post(shared, step, bytes);

    vb_cursor_seek(&from, own);
    vb_cursor_seek(&to, rank * bytes);
    if (!in_place)
        vb_cursor_copy(&to, &from, bytes);
    for (int member = rank; (member = member + 1 < size ? member + 1 : 0) != rank;) {
        const char *theirs = vb_shared_read(shared, member, step, posted, bytes);
        if (!theirs)
            return shared->error;
        vb_cursor_seek(&to, member * bytes);
        vb_cursor_unpack(&to, theirs + (one_for_each ? (rank - (rank > member)) * bytes : 0),
                         bytes);
    }
    vb_shared_finish_exchange(shared, posted);
    return MPI_SUCCESS;
}

static int barrier(struct vb_shared_coll *shared)
{
    if (vb_arrivals_serve(shared, 0))
        return vb_arrivals_barrier(shared);
    char token = 0;
    struct vb_items data = {&token, 1, vb_type_byte};
    return vb_shared_allreduce(shared, vb_op_with_id(VB_OP_BOR), data, &token);
}

int vb_shared_run(struct vb_shared_coll *shared, const struct vb_coll_call *call)
{
    if (!vb_shared_is_usable(shared))
        return vb_shared_error(shared);
    vb_algorithm_uses[call->kind][VB_SHARED]++;
    switch (call->kind) {
    case VB_BARRIER:
        return barrier(shared);
    case VB_BCAST:
        return vb_shared_bcast(shared, vb_block(&call->receive, 0), call->root);
    case VB_REDUCE:
        return vb_shared_reduce(shared, call->op, vb_operand(call), call->receive.buffer,
                                call->root);
    case VB_ALLREDUCE:
        return vb_shared_allreduce(shared, call->op, vb_operand(call), call->receive.buffer);
    case VB_ALLGATHER:
        return exchange(shared, call, false);
    default:
        return exchange(shared, call, true);
    }
}
