// The shared-memory reductions. They work on packed elements, a slot's worth at a time, in the
// pairwise order.
#include "coll/shared_algorithms.h"
#include "dt/arithmetic.h"
#include "util/copy.h"
#include <stdlib.h>

#define PARTS_MAX 7

// A reduction over packed buffers in the host's memory, which may be the same one.
struct reduction {
    struct vb_shared_coll *shared;
    vb_kernel *kernel;
    int size;        // Of an element.
    bool is_divided; // Each rank computes a share of each piece, and collects the others' in a
                     // second step.
    const char *own;
    char *result;
    int64_t total; // In bytes.
};

// The elements of one step, or a share of them.
struct reduction_piece {
    int64_t offset, count, bytes;
};

// Past the end, it is empty.
static struct reduction_piece piece_after(const struct reduction *reduction,
                                          struct reduction_piece last)
{
    int64_t offset = last.offset + last.bytes;
    int64_t count = (int)vb_min(reduction->total - offset, VB_SLOT_BYTES) / reduction->size;
    return (struct reduction_piece){offset, count, count * reduction->size};
}

static struct reduction_piece share_of(const struct reduction *reduction,
                                       struct reduction_piece piece, int member)
{
    int64_t size = reduction->size, members = reduction->shared->size;
    int64_t first = piece.count * member / members;
    int64_t count = piece.count * (member + 1) / members - first;
    return (struct reduction_piece){first * size, count, count * size};
}

// Leaves out a share that nobody else reads.
static VB_ALWAYS_INLINE bool post_own(const struct reduction *reduction, uint64_t step,
                                      struct reduction_piece piece)
{
    struct vb_shared_coll *shared = reduction->shared;
    char *slot = vb_shared_claim(shared, step, piece.bytes);
    if (!slot)
        return false;
    const char *own = reduction->own + piece.offset;
    int64_t rest = 0;
    if (reduction->is_divided) {
        struct reduction_piece kept = share_of(reduction, piece, shared->rank);
        vb_memcpy(slot, own, kept.offset);
        rest = kept.offset + kept.bytes;
    }
    vb_memcpy(slot + rest, own + rest, piece.bytes - rest);
    vb_shared_post(shared, step, reduction->total);
    return true;
}

// What a member posted of the piece in the next step, or NULL after an abort.
static const char *posted_by(const struct reduction *reduction, int member,
                             struct reduction_piece piece)
{
    return vb_shared_read(reduction->shared, member, piece.bytes, reduction->total);
}

// Combines one share of the piece that everybody posted in the next step. Readers take our slot's
// lines out of our cache, so our operand comes from its buffer.
static VB_ALWAYS_INLINE bool combine_all(const struct reduction *reduction,
                                         struct reduction_piece piece, struct reduction_piece share,
                                         char *to)
{
    struct vb_shared_coll *shared = reduction->shared;
    const char *operands[VB_FLAT_RANKS];
    for (int member = 0; member < shared->size; member++) {
        const char *operand = member == shared->rank ? reduction->own + piece.offset
                                                     : posted_by(reduction, member, piece);
        if (!operand)
            return false;
        operands[member] = operand + share.offset;
    }
    vb_combine_pairwise(reduction->kernel, operands, shared->size, share.count, reduction->size,
                        to);
    vb_shared_finish_exchange(shared, piece.bytes);
    return true;
}

static bool post_share(const struct reduction *reduction, struct reduction_piece piece)
{
    struct vb_shared_coll *shared = reduction->shared;
    struct reduction_piece ours = share_of(reduction, piece, shared->rank);
    char *slot = vb_shared_claim(shared, shared->step + 2, piece.bytes);
    if (!slot || !combine_all(reduction, piece, ours, slot))
        return false;
    vb_memcpy(reduction->result + piece.offset + ours.offset, slot, ours.bytes);
    vb_shared_post(shared, shared->step + 1, reduction->total);
    return true;
}

// The piece's last step, which puts all of it in the result.
static bool collect(const struct reduction *reduction, struct reduction_piece piece)
{
    struct vb_shared_coll *shared = reduction->shared;
    char *result = reduction->result + piece.offset;
    if (!reduction->is_divided)
        return combine_all(reduction, piece, (struct reduction_piece){.count = piece.count},
                           result);
    for (int distance = 1; distance < shared->size; distance++) {
        int member = (shared->rank + distance) % shared->size;
        struct reduction_piece share = share_of(reduction, piece, member);
        const char *theirs = posted_by(reduction, member, piece);
        if (!theirs)
            return false;
        vb_memcpy(result + share.offset, theirs, share.bytes);
    }
    vb_shared_finish_step(shared);
    return true;
}

// Everybody reads from everybody. Each posts a piece ahead, so that nobody waits for its flag.
static bool flat(const struct reduction *reduction, struct reduction_piece piece)
{
    struct vb_shared_coll *shared = reduction->shared;
    if (!post_own(reduction, shared->step + 1, piece))
        return false;
    for (struct reduction_piece next; piece.bytes; piece = next) {
        next = piece_after(reduction, piece);
        if ((reduction->is_divided && !post_share(reduction, piece)) ||
            (next.bytes && !post_own(reduction, shared->step + 2, next)) ||
            !collect(reduction, piece))
            return false;
    }
    return true;
}

// Halves a range of two or more so many times, where it can. Returns the number of parts.
static int split(struct vb_range range, int times, struct vb_range *parts)
{
    struct vb_range halves[2];
    vb_range_halve(range, halves);
    int count = 0;
    for (int half = 0; half < 2; half++)
        if (times > 1 && halves[half].count > 1)
            count += split(halves[half], times - 1, parts + count);
        else
            parts[count++] = halves[half];
    return count;
}

// Computes, in `to`, the total of the largest part of our range that we own. Returns where that
// total is, or NULL after an abort.
static const char *total_within(const struct reduction *reduction, struct vb_range range, int root,
                                struct reduction_piece piece, char *to)
{
    if (range.count < 2)
        return reduction->own + piece.offset;
    struct vb_range parts[PARTS_MAX];
    // A wide tree has fewer flags in a row to wait for; a narrow one spreads the arithmetic.
    int count = split(range,
                      reduction->total > VB_KIB ? 1
                      : range.count > PARTS_MAX ? 2
                                                : 3,
                      parts);
    int rank = reduction->shared->rank, ours = 0;
    while (ours + 1 < count && !vb_range_has(parts[ours], rank))
        ours++;
    const char *so_far = total_within(reduction, parts[ours], root, piece, to);
    if (!so_far || rank != vb_range_owner(range, root))
        return so_far;
    const char *operands[PARTS_MAX];
    for (int part = 0; part < count; part++) {
        operands[part] =
            part == ours ? so_far : posted_by(reduction, vb_range_owner(parts[part], root), piece);
        if (!operands[part])
            return NULL;
    }
    vb_combine_pairwise(reduction->kernel, operands, count, piece.count, reduction->size, to);
    return to;
}

static bool pass_up(const struct reduction *reduction, int root, struct reduction_piece piece)
{
    struct vb_shared_coll *shared = reduction->shared;
    uint64_t step = shared->step + 1;
    bool is_root = shared->rank == root;
    char *to =
        is_root ? reduction->result + piece.offset : vb_shared_claim(shared, step, piece.bytes);
    if (!to)
        return false;
    const char *total =
        total_within(reduction, (struct vb_range){0, shared->size}, root, piece, to);
    if (!total)
        return false;
    if (total != to)
        vb_memcpy(to, total, piece.bytes);
    if (!is_root)
        vb_shared_post(shared, step, reduction->total);
    vb_shared_finish_step(shared);
    return true;
}

static int reduce_packed(struct reduction *reduction, int root)
{
    struct vb_shared_coll *shared = reduction->shared;
    struct reduction_piece piece = piece_after(reduction, (struct reduction_piece){0});
    if (root < 0 && shared->size <= VB_FLAT_RANKS) {
        // Dividing costs a second step, and saves reading all but two ranks' worth of data.
        reduction->is_divided = reduction->total * (shared->size - 2) > 4 * VB_KIB;
        bool is_done = reduction->total > (int64_t)sizeof(uint64_t)
                           ? flat(reduction, piece)
                           : vb_shared_arrive(shared, reduction->kernel, reduction->own,
                                              reduction->result, piece.count, piece.bytes, false);
        return is_done ? MPI_SUCCESS : shared->error;
    }
    for (; piece.bytes; piece = piece_after(reduction, piece))
        if (!pass_up(reduction, root < 0 ? 0 : root, piece))
            return shared->error;
    struct vb_items result = {reduction->result, reduction->total, vb_type_byte};
    return root < 0 ? vb_shared_bcast(shared, result, 0, false) : MPI_SUCCESS;
}

int vb_shared_reduce(struct vb_shared_coll *shared, const struct vb_op *op, struct vb_items own,
                     char *result, int root)
{
    struct vb_cursor from = vb_items_cursor(own), to = {0};
    if (from.size == 0)
        return MPI_SUCCESS;
    if (root < 0 || root == shared->rank)
        vb_cursor_init(&to, result, own.count, own.type);
    struct reduction reduction = {.shared = shared,
                                  .kernel = vb_arithmetic_kernel(op->id, own.type->element),
                                  .size = (int)vb_element_types[own.type->element].size,
                                  .own = from.base,
                                  .result = to.base,
                                  .total = from.size};
    char *packed = NULL; // For data that has holes, or is not the host's.
    if (vb_unlikely(!vb_cursor_is_plain(&from) || !vb_cursor_is_plain(&to))) {
        reduction.own = reduction.result = packed = malloc(from.size);
        if (!packed)
            return vb_shared_abort(shared, vb_fail(MPI_ERR_NO_MEM,
                                                   "no memory is left to pack %s for a reduction.",
                                                   vb_size_text(from.size).text));
        vb_cursor_pack(&from, packed, from.size);
    }
    int error = reduce_packed(&reduction, root);
    if (vb_unlikely(packed)) {
        vb_cursor_unpack(&to, packed, error ? 0 : to.size);
        free(packed);
    }
    return error;
}
