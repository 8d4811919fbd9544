// The shared-memory collectives that only move data.

#include "coll/shared_algorithms.h"

// In place of a broadcast's size: its root has nothing but an error to pass on.
#define FAILED (-1)

// The first is short, so that the readers start soon.
static int64_t piece_at(int64_t position, int64_t total)
{
    return vb_min(total - position, position ? VB_SLOT_BYTES : VB_BYPASS_PIECE);
}

static void write_piece(const struct vb_shared_coll *shared, struct vb_slot *slot,
                        struct vb_cursor *cursor, int64_t bytes)
{
    int64_t started = 0;
    uint32_t way = vb_bypass_start_writing(&shared->own->bypass_request, bytes, &started);
    vb_cursor_pack_shared(cursor, slot->data, bytes,
                          way & VB_BYPASS ? VB_STORE_PAST_CACHE : VB_STORE_FOREIGN_LINES);
    slot->stamp = vb_bypass_end_writing(way, started);
}

static int post_pieces(struct vb_shared_coll *shared, struct vb_cursor *cursor, int64_t total)
{
    do {
        int64_t bytes = piece_at(cursor->position, cursor->size);
        char *data = vb_shared_claim(shared, shared->step + 1, bytes);
        if (!data)
            return shared->error;
        if (total >= VB_BYPASS_PIECE && bytes > VB_CACHE_LINE)
            write_piece(shared, VB_CONTAINER(data, struct vb_slot, data), cursor, bytes);
        else
            vb_cursor_pack_shared(cursor, data, bytes, VB_STORE_FOREIGN_LINES);
        vb_shared_post(shared, shared->step + 1, total);
        vb_shared_finish_call(shared, total);
    } while (vb_cursor_remaining(cursor));
    return MPI_SUCCESS;
}

// The member halfway round from the root holds its trials, as the likeliest to be far from it.
static void read_piece(struct vb_shared_coll *shared, struct vb_slot *slot,
                       struct vb_cursor *cursor, int64_t bytes, int root)
{
    bool judges =
        bytes >= VB_BYPASS_PIECE && shared->rank == (root + shared->size / 2) % shared->size;
    int64_t started = judges ? vb_bypass_start_reading(slot->stamp) : 0;
    vb_cursor_unpack(cursor, vb_slot_data(slot, bytes), bytes);
    if (judges)
        vb_bypass_end_reading(&shared->bypass, slot->stamp, bytes, started,
                              &shared->head->members[root].bypass_request);
}

// Follows the root's size, so that it keeps in step even if ours differs.
static int read_pieces(struct vb_shared_coll *shared, struct vb_cursor *cursor, int root)
{
    int64_t total, done = 0;
    do {
        struct vb_slot *slot = vb_shared_await_slot(shared, root, false);
        if (!slot)
            return shared->error;
        total = slot->total;
        int64_t bytes = piece_at(done, total);
        if (total == cursor->size)
            read_piece(shared, slot, cursor, bytes, root);
        vb_shared_finish_call(shared, total);
        done += bytes;
    } while (done < total);
    if (vb_likely(total == cursor->size))
        return MPI_SUCCESS;
    int rank = vb_shared_comm_rank(shared, root);
    return total == FAILED ? vb_coll_failed_upstream(shared->active.comm, rank)
                           : vb_coll_size_differs(rank, total, cursor->size);
}

int vb_shared_bcast(struct vb_shared_coll *shared, struct vb_items data, int root, bool has_failed)
{
    struct vb_cursor cursor = has_failed ? (struct vb_cursor){0} : vb_items_cursor(data);
    return shared->rank == root ? post_pieces(shared, &cursor, has_failed ? FAILED : cursor.size)
                                : read_pieces(shared, &cursor, root);
}

static VB_ALWAYS_INLINE void start_on_blocks(struct vb_cursor *cursor,
                                             const struct vb_blocks *blocks, int count)
{
    vb_cursor_init(cursor, blocks->buffer, count * blocks->count, blocks->type);
}

// In one step. Each posts one block for all, or one for each of the others.
int vb_shared_exchange(struct vb_shared_coll *shared, const struct vb_coll_call *call)
{
    int rank = shared->rank, size = shared->size;
    bool in_place = vb_is_in_place(&call->send), one_for_each = call->kind == VB_ALLTOALL;
    int64_t bytes = call->receive.count * call->receive.type->size;
    int64_t posted = one_for_each ? bytes * (size - 1) : bytes;
    int64_t own = one_for_each || in_place ? rank * bytes : 0;
    int64_t given = in_place ? bytes : call->send.count * call->send.type->size;
    if (vb_unlikely(given != bytes))
        return vb_shared_abort(shared, vb_coll_size_differs(rank, given, bytes));
    struct vb_cursor to, from;
    start_on_blocks(&to, &call->receive, size);
    start_on_blocks(&from, in_place ? &call->receive : &call->send,
                    in_place || one_for_each ? size : 1);
    uint64_t step = shared->step + 1;
    char *slot = vb_shared_claim(shared, step, posted);
    if (!slot)
        return shared->error;
    if (one_for_each) {
        vb_cursor_pack(&from, slot, own);
        vb_cursor_seek(&from, own + bytes);
        vb_cursor_pack(&from, slot + own, posted - own);
    } else {
        vb_cursor_seek(&from, own);
        vb_cursor_pack(&from, slot, bytes);
    }
    vb_shared_post(shared, step, bytes);

    vb_cursor_seek(&from, own);
    vb_cursor_seek(&to, rank * bytes);
    if (!in_place)
        vb_cursor_copy(&to, &from, bytes);
    for (int member = rank; (member = member + 1 < size ? member + 1 : 0) != rank;) {
        const char *theirs = vb_shared_read(shared, member, posted, bytes);
        if (!theirs)
            return shared->error;
        vb_cursor_seek(&to, member * bytes);
        vb_cursor_unpack(&to, theirs + (one_for_each ? (rank - (rank > member)) * bytes : 0),
                         bytes);
    }
    vb_shared_finish_exchange(shared, posted);
    return MPI_SUCCESS;
}
