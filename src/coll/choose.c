// The default thresholds. They lie where the algorithms' costs cross in a LogGP model of two
// InfiniBand networks, and test/coll/thresholds.c holds them to it.
#include "coll/algorithms.h"

// The model knows no congestion, so for huge blocks several algorithms tie. Those in which a rank
// talks to one other at a time are then the safer choice.
#define HUGE_BLOCK (256 * VB_KIB)

static bool is_power_of_two(int size)
{
    return (size & (size - 1)) == 0;
}

// Whether cutting a vector into parts saves more than its further rounds cost.
static bool pays_to_cut(int size, int64_t bytes)
{
    return bytes >= (size < 8 ? 32 : 20) * VB_KIB;
}

static enum vb_algorithm choose_allreduce(int size, int64_t bytes)
{
    // With other sizes, some ranks pass their whole vector to a partner and back.
    if (!is_power_of_two(size) && bytes / size >= 10 * VB_KIB)
        return VB_RING;
    return pays_to_cut(size, bytes) ? VB_REDUCE_SCATTER_ALLGATHER : VB_RECURSIVE_DOUBLING;
}

static enum vb_algorithm choose_reduce_scatter(int size, int64_t block)
{
    int64_t ring_from = is_power_of_two(size) ? 8 * VB_KIB * size : (size < 8 ? 2 : 6) * VB_KIB;
    return size == 3 || block >= ring_from ? VB_RING : VB_RECURSIVE_HALVING;
}

enum vb_algorithm vb_choose_algorithm(enum vb_coll_kind kind, int size, int64_t bytes)
{
    switch (kind) {
    case VB_BARRIER:
        return VB_DISSEMINATION;
    case VB_BCAST:
        return size > 2 && pays_to_cut(size, bytes) ? VB_SCATTER_ALLGATHER : VB_KNOMIAL;
    case VB_GATHER:
    case VB_SCATTER:
        return size <= 12 || bytes >= 2 * VB_KIB ? VB_LINEAR : VB_KNOMIAL;
    case VB_ALLGATHER:
    case VB_ALLGATHERV:
        if (bytes / size >= HUGE_BLOCK)
            return VB_RING;
        return is_power_of_two(size) ? VB_RECURSIVE_DOUBLING : VB_BRUCK;
    case VB_ALLTOALL:
        if (size > 8 && bytes >= HUGE_BLOCK)
            return VB_PAIRWISE;
        return size >= 24 && bytes < 512 ? VB_BRUCK : VB_LINEAR;
    case VB_REDUCE:
        return size != 3 && pays_to_cut(size, bytes) ? VB_REDUCE_SCATTER_GATHER : VB_KNOMIAL;
    case VB_ALLREDUCE:
        return choose_allreduce(size, bytes);
    case VB_REDUCE_SCATTER:
        return choose_reduce_scatter(size, bytes / size);
    case VB_SCAN:
    case VB_EXSCAN:
        return VB_RECURSIVE_DOUBLING;
    default:
        return VB_LINEAR;
    }
}

// The nearest algorithm that has the order of coll/pairwise.h.
static enum vb_algorithm in_pairwise_order(enum vb_coll_kind kind, enum vb_algorithm algorithm)
{
    if (kind == VB_REDUCE && algorithm == VB_KNOMIAL)
        return VB_BINOMIAL;
    return kind == VB_ALLREDUCE && algorithm == VB_RING ? VB_REDUCE_SCATTER_ALLGATHER : algorithm;
}

enum vb_algorithm vb_resolve_algorithm(enum vb_algorithm wanted, enum vb_coll_kind kind,
                                       const struct vb_team *team, int64_t bytes)
{
    enum vb_algorithm algorithm =
        wanted == VB_AUTO ? vb_choose_algorithm(kind, team->size, bytes) : wanted;
    // Another call may take shared memory, and must give the same bits.
    if (wanted == VB_AUTO && team->on_one_host && team->schedule->rounds)
        return in_pairwise_order(kind, algorithm);
    const struct vb_op *op = team->schedule->op;
    if (algorithm != VB_RING || !op || op->commutative)
        return algorithm;
    return kind == VB_ALLREDUCE        ? VB_REDUCE_SCATTER_ALLGATHER
           : kind == VB_REDUCE_SCATTER ? VB_RECURSIVE_HALVING
                                       : algorithm;
}
