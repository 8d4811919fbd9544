// The shared-memory reductions. They work on packed elements, a slot's worth at a time, in the
// pairwise order.
#include "coll/shared_algorithms.h"
#include "util/copy.h"
#include <stdlib.h>

#define PARTS_MAX 7

// A reduction over packed buffers, which may be the same one.
struct reduction {
    struct vb_shared_coll *shared;
    const struct vb_op *op;
    vb_kernel *kernel;
    uint8_t element;
    int64_t count, size; // Of the elements.
    const char *own;
    char *result;
    int64_t total; // In bytes.
};

// The elements of one step.
struct piece {
    int64_t offset, count, bytes;
};

// Past the end, it is empty.
static struct piece piece_after(const struct reduction *reduction, struct piece last)
{
    int64_t size = reduction->size, offset = last.offset + last.bytes;
    int64_t left = reduction->total - offset;
    int64_t count = left ? vb_min(left, VB_SLOT_BYTES) / size : 0;
    return (struct piece){offset, count, count * size};
}

static struct piece first_piece(const struct reduction *reduction)
{
    if (reduction->total <= VB_SLOT_BYTES) // Spares small calls a division.
        return (struct piece){0, reduction->count, reduction->total};
    return piece_after(reduction, (struct piece){0});
}

// Leaves out a share that nobody else reads.
static bool post_own(const struct reduction *reduction, uint64_t step, struct piece piece,
                     struct piece kept)
{
    char *slot = vb_shared_claim(reduction->shared, step, piece.bytes);
    if (!slot)
        return false;
    const char *own = reduction->own + piece.offset;
    int64_t rest = kept.offset + kept.bytes;
    if (kept.offset)
        vb_memcpy(slot, own, kept.offset);
    vb_memcpy(slot + rest, own + rest, piece.bytes - rest);
    vb_shared_post(reduction->shared, step, reduction->total);
    return true;
}

void vb_arrivals_combine(const struct vb_shared_coll *shared, vb_kernel *kernel, uint8_t element,
                         int64_t count, void *result)
{
    const char *operands[VB_FLAT_RANKS];
    for (int member = 0; member < shared->size; member++)
        operands[member] = (const char *)&shared->arrivals[member].values[shared->round % 2];
    vb_combine_pairwise(kernel, operands, shared->size, count, vb_element_types[element].size,
                        result);
}

// What a member posted of the piece in the next step, or NULL after an abort.
static const char *posted_by(const struct reduction *reduction, int member, struct piece piece)
{
    struct vb_shared_coll *shared = reduction->shared;
    return vb_shared_read(shared, member, shared->step + 1, piece.bytes, reduction->total);
}

// Combines one share of the piece that everybody posted in the next step. Readers take our slot's
// lines out of our cache, so our operand comes from its buffer.
static bool combine_all(const struct reduction *reduction, struct piece piece, struct piece share,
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

// Everybody computes everything. Each posts a piece ahead, so that nobody waits for a flag.
static bool flat(const struct reduction *reduction)
{
    struct vb_shared_coll *shared = reduction->shared;
    struct piece piece = first_piece(reduction), none = {0};
    if (!post_own(reduction, shared->step + 1, piece, none))
        return false;
    while (piece.bytes) {
        struct piece next = piece_after(reduction, piece), whole = {.count = piece.count};
        if ((next.bytes && !post_own(reduction, shared->step + 2, next, none)) ||
            !combine_all(reduction, piece, whole, reduction->result + piece.offset))
            return false;
        piece = next;
    }
    return true;
}

static struct piece share_of(const struct reduction *reduction, struct piece piece, int member)
{
    int64_t size = reduction->size, members = reduction->shared->size;
    int64_t first = piece.count * member / members;
    int64_t count = piece.count * (member + 1) / members - first;
    return (struct piece){first * size, count, count * size};
}

// Each computes a share of the piece, and collects the others' in a second step.
static bool share_out(const struct reduction *reduction, struct piece piece)
{
    struct vb_shared_coll *shared = reduction->shared;
    uint64_t second = shared->step + 2;
    struct piece ours = share_of(reduction, piece, shared->rank);
    if (!post_own(reduction, second - 1, piece, ours))
        return false;
    char *slot = vb_shared_claim(shared, second, piece.bytes);
    if (!slot || !combine_all(reduction, piece, ours, slot))
        return false;
    vb_memcpy(reduction->result + piece.offset + ours.offset, slot, ours.bytes);
    vb_shared_post(shared, second, reduction->total);
    for (int distance = 1; distance < shared->size; distance++) {
        int member = (shared->rank + distance) % shared->size;
        struct piece share = share_of(reduction, piece, member);
        const char *theirs = vb_shared_read(shared, member, second, piece.bytes, reduction->total);
        if (!theirs)
            return false;
        vb_memcpy(reduction->result + piece.offset + share.offset, theirs, share.bytes);
    }
    vb_shared_finish_step(shared);
    return true;
}

// The parts whose totals a range's owner combines; returns how many. A wide tree has fewer flags in
// a row to wait for; a narrow one spreads the arithmetic.
static int split(struct vb_range range, bool wide, struct vb_range parts[PARTS_MAX])
{
    if (wide && range.count <= PARTS_MAX) {
        for (int part = 0; part < range.count; part++)
            parts[part] = (struct vb_range){range.first + part, 1};
        return range.count;
    }
    vb_range_halve(range, parts);
    if (!wide)
        return 2;
    vb_range_halve(parts[1], parts + 2);
    vb_range_halve(parts[0], parts);
    return 4;
}

// Computes, in `to`, the total of the largest part of our range that we own. Returns where that
// total is, or NULL after an abort.
static const char *total_within(const struct reduction *reduction, struct vb_range range, int root,
                                struct piece piece, char *to)
{
    if (range.count < 2)
        return reduction->own + piece.offset;
    struct vb_range parts[PARTS_MAX];
    int count = split(range, reduction->total <= VB_KIB, parts);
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

static bool pass_up(const struct reduction *reduction, int root, struct piece piece)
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

static bool up_tree(const struct reduction *reduction, int root)
{
    for (struct piece piece = first_piece(reduction); piece.bytes;
         piece = piece_after(reduction, piece))
        if (!pass_up(reduction, root, piece))
            return false;
    return true;
}

static int allreduce(const struct reduction *reduction)
{
    struct vb_shared_coll *shared = reduction->shared;
    if (vb_arrivals_serve(shared, reduction->total))
        return vb_arrivals_allreduce(shared, reduction->op, reduction->element, reduction->count,
                                     reduction->total, reduction->own, reduction->result);
    if (shared->size > VB_FLAT_RANKS) {
        struct vb_items result = {reduction->result, reduction->total, vb_type_byte};
        return up_tree(reduction, 0) ? vb_shared_bcast(shared, result, 0) : shared->error;
    }
    // Sharing out costs a second step, and saves reading all but two ranks' worth of data.
    if (reduction->total * (shared->size - 2) <= 4 * VB_KIB)
        return flat(reduction) ? MPI_SUCCESS : shared->error;
    for (struct piece piece = first_piece(reduction); piece.bytes;
         piece = piece_after(reduction, piece))
        if (!share_out(reduction, piece))
            return shared->error;
    return MPI_SUCCESS;
}

// To everybody if `root` is negative.
static int reduce_packed(const struct reduction *reduction, int root)
{
    if (root < 0)
        return allreduce(reduction);
    return up_tree(reduction, root) ? MPI_SUCCESS : reduction->shared->error;
}

static int reduce_with_holes(struct reduction *reduction, struct vb_items own, char *result,
                             int root)
{
    char *packed = malloc(reduction->total);
    if (!packed)
        return vb_shared_abort(reduction->shared,
                               vb_fail(MPI_ERR_NO_MEM,
                                       "no memory is left to pack %s for a reduction.",
                                       vb_size_text(reduction->total).text));
    vb_copy(packed, reduction->total, vb_type_byte, own.buffer, own.count, own.type);
    reduction->own = reduction->result = packed;
    int error = reduce_packed(reduction, root);
    if (!error && (root < 0 || root == reduction->shared->rank))
        vb_copy(result, own.count, own.type, packed, reduction->total, vb_type_byte);
    free(packed);
    return error;
}

int vb_shared_reduce(struct vb_shared_coll *shared, const struct vb_op *op, struct vb_items own,
                     char *result, int root)
{
    if (!vb_shared_is_usable(shared))
        return vb_shared_error(shared);
    int64_t total = vb_items_bytes(own);
    if (total == 0)
        return MPI_SUCCESS;
    uint8_t element = own.type->element;
    int64_t size = vb_element_types[element].size;
    struct reduction reduction = {.shared = shared,
                                  .op = op,
                                  .kernel = vb_arithmetic_kernel(op->id, element),
                                  .element = element,
                                  .count = size == own.type->size ? own.count : total / size,
                                  .size = size,
                                  .own = vb_displace(own.buffer, own.type->true_lb),
                                  .result = vb_displace(result, own.type->true_lb),
                                  .total = total};
    if (!vb_type_is_run(own.type, own.count))
        return reduce_with_holes(&reduction, own, result, root);
    return reduce_packed(&reduction, root);
}

int vb_shared_allreduce(struct vb_shared_coll *shared, const struct vb_op *op, struct vb_items own,
                        char *result)
{
    return vb_shared_reduce(shared, op, own, result, -1);
}
