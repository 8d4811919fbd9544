// Every algorithm gives the right data, with no deadlock, at every size up to 40 and at thousands
// of ranks, in the simulator. The quick suite tries those with a message for each pair of ranks at
// hundreds.
//
// build: unit simulator.c
// run: on=host sanitize=no limit=900
#include "core/endpoint.h"
#include "simulator.h"
#include "support/random.h"

// An item is the map x -> ax + b on bytes, with a in its low byte and b in its high one.
typedef uint16_t item;

static struct vb_type *item_type;
static struct vb_op *composition;

static struct {
    enum vb_coll_kind kind;
    int size, low_size, root;
    int count; // In a block.
    bool commutes;
    int64_t *counts, *displacements;
    item **sent, **received;
    item *totals; // What the ranks so far reduce to.
} trial;

static item apply(item left, item right)
{
    if (trial.commutes)
        return left + right;
    uint8_t a = left * right, b = left * (right >> 8) + (left >> 8);
    return b << 8 | a;
}

static void compose(VB_UNUSED vb_any_function *function, const void *in, void *inout, int64_t count,
                    VB_UNUSED struct vb_type *type)
{
    for (int64_t at = 0; at < count; at++)
        ((item *)inout)[at] = apply(((const item *)in)[at], ((item *)inout)[at]);
}

static item item_of(int sender, int64_t at)
{
    return (item)((sender * 40503U + (uint32_t)at + 1) * 2654435761U >> 15 | 1);
}

static bool is_one_of(enum vb_coll_kind a, enum vb_coll_kind b)
{
    return trial.kind == a || trial.kind == b;
}

static int group_size(int rank)
{
    return rank < trial.low_size ? trial.low_size : trial.size - trial.low_size;
}

static int peer_count(int rank)
{
    return trial.low_size ? trial.size - group_size(rank) : trial.size;
}

static int first_peer(int rank)
{
    return rank < trial.low_size ? trial.low_size : 0;
}

static int group_rank(int rank)
{
    return rank < trial.low_size ? rank : rank - trial.low_size;
}

static int blocks_sent(int rank)
{
    if (is_one_of(VB_SCATTER, VB_SCATTERV))
        return rank == trial.root ? trial.size : 0;
    if (is_one_of(VB_ALLTOALL, VB_ALLTOALLV) || trial.kind == VB_REDUCE_SCATTER)
        return peer_count(rank);
    return trial.kind != VB_BARRIER;
}

static int blocks_received(int rank)
{
    if (is_one_of(VB_GATHER, VB_GATHERV))
        return rank == trial.root ? trial.size : 0;
    if (trial.kind >= VB_ALLGATHER && trial.kind <= VB_ALLTOALLV)
        return peer_count(rank);
    if (trial.kind == VB_REDUCE)
        return rank == trial.root;
    return trial.kind != VB_BARRIER && (trial.kind != VB_EXSCAN || rank > 0);
}

static struct vb_coll_call call_of(int rank)
{
    struct vb_coll_call call = {.kind = trial.kind, .root = trial.root};
    call.send = vb_blocks(trial.sent[rank], trial.count, item_type);
    call.receive = vb_blocks(trial.received[rank], trial.count, item_type);
    if (trial.kind >= VB_REDUCE)
        call.op = trial.commutes ? vb_op_with_id(VB_OP_SUM) : composition;
    if (is_one_of(VB_SCATTERV, VB_ALLTOALLV))
        call.send =
            vb_varied_blocks(call.send.buffer, trial.counts, trial.displacements, item_type);
    if (is_one_of(VB_GATHERV, VB_ALLGATHERV) || trial.kind == VB_ALLTOALLV)
        call.receive =
            vb_varied_blocks(call.receive.buffer, trial.counts, trial.displacements, item_type);
    if (trial.kind == VB_BCAST && rank == trial.root)
        memcpy(trial.received[rank], trial.sent[rank], trial.count * sizeof(item));
    return call;
}

// Brings the totals up to the ranks from `first` to before `end`.
static void reduce_over(int first, int end, int64_t count)
{
    static int reached;
    for (int rank = first < 0 ? reached : first; rank < end; rank++)
        for (int64_t at = 0; at < count; at++)
            trial.totals[at] =
                rank == first ? item_of(rank, at) : apply(trial.totals[at], item_of(rank, at));
    reached = end;
}

static item expected_item(int rank, int block, int at)
{
    int64_t own_block = (int64_t)group_rank(rank) * trial.count;
    if (trial.kind >= VB_REDUCE)
        return trial.totals[at + (trial.kind == VB_REDUCE_SCATTER ? own_block : 0)];
    if (trial.kind == VB_BCAST)
        return item_of(trial.root, at);
    if (is_one_of(VB_SCATTER, VB_SCATTERV))
        return item_of(trial.root, own_block + at);
    return item_of(first_peer(rank) + block,
                   at + (is_one_of(VB_ALLTOALL, VB_ALLTOALLV) ? own_block : 0));
}

static void check_rank(int rank)
{
    int64_t count = (int64_t)blocks_sent(rank) * trial.count;
    if (is_one_of(VB_SCAN, VB_EXSCAN) && blocks_received(rank)) {
        int end = rank + (trial.kind == VB_SCAN);
        reduce_over(end == 1 ? 0 : -1, end, count);
    } else if (trial.kind >= VB_REDUCE && trial.kind < VB_SCAN && group_rank(rank) == 0) {
        reduce_over(first_peer(rank), first_peer(rank) + peer_count(rank), count);
    }
    const item *found = trial.received[rank];
    for (int block = 0, blocks = blocks_received(rank); block < blocks; block++)
        for (int at = 0; at < trial.count; at++)
            CHECKF(*found++ == expected_item(rank, block, at),
                   "item %d of block %d is wrong at rank %d", at, block, rank);
    CHECK_EQ(*found, 0);
}

static void prepare_buffers(void)
{
    trial.counts = test_alloc(trial.size * sizeof(int64_t));
    trial.displacements = test_alloc(trial.size * sizeof(int64_t));
    trial.sent = test_alloc(trial.size * sizeof(item *));
    trial.received = test_alloc(trial.size * sizeof(item *));
    trial.totals = test_alloc(sizeof(item) * trial.size * trial.count);
    for (int rank = 0; rank < trial.size; rank++) {
        int64_t count = (int64_t)blocks_sent(rank) * trial.count;
        trial.counts[rank] = trial.count;
        trial.displacements[rank] = (int64_t)rank * trial.count;
        trial.sent[rank] = test_alloc(count * sizeof(item));
        trial.received[rank] = test_alloc(sizeof(item) * (blocks_received(rank) * trial.count + 1));
        for (int64_t at = 0; at < count; at++)
            trial.sent[rank][at] = item_of(rank, at);
    }
}

static void check_trial(struct simulation *simulation)
{
    test_case("%s by algorithm %d at %d ranks, root %d, %d items",
              vb_algorithm_lists[trial.kind].name, simulation->wanted, trial.size, trial.root,
              trial.count);
    simulation->size = trial.size;
    simulation->low_size = trial.low_size;
    simulation->call_of = call_of;
    prepare_buffers();
    simulate(simulation);
    for (int rank = 0; rank < trial.size; rank++) {
        check_rank(rank);
        free(trial.sent[rank]);
        free(trial.received[rank]);
    }
    free(trial.counts);
    free(trial.displacements);
    free(trial.sent);
    free(trial.received);
    free(trial.totals);
}

static void check_algorithm(enum vb_algorithm algorithm, int size, struct rng *rng)
{
    bool has_one_block = is_one_of(VB_BCAST, VB_REDUCE) || trial.kind == VB_ALLREDUCE;
    trial.size = size;
    trial.root = (int)rng_below(rng, size);
    trial.count = (int)(has_one_block ? rng_between(rng, size / 2 + 1, size + size / 2)
                                      : rng_between(rng, 1, size < 100 ? 3 : 1));
    trial.commutes = algorithm == VB_RING || rng_one_in(rng, 3);
    struct simulation simulation = {.wanted = algorithm};
    if (algorithm == VB_TWO_LEVEL) {
        simulation.host_size = (int)rng_between(rng, 2, vb_max(2, vb_min(size / 2, 48)));
        simulation.hosts_rotate =
            trial.kind == VB_BCAST || (trial.kind >= VB_REDUCE && trial.commutes);
    }
    check_trial(&simulation);
    if (algorithm != VB_AUTO && (algorithm != VB_TWO_LEVEL || size > 2))
        CHECK_EQ(simulation.taken, algorithm);
}

static bool is_quadratic(enum vb_algorithm algorithm)
{
    return algorithm == VB_RING || algorithm == VB_SCATTER_RING ||
           (is_one_of(VB_ALLTOALL, VB_ALLTOALLV) && algorithm != VB_BRUCK);
}

static void check_kind(struct rng *rng)
{
    const struct vb_algorithm_list *list = &vb_algorithm_lists[trial.kind];
    for (int choice = 0; list->algorithm_names[choice]; choice++) {
        enum vb_algorithm algorithm = list->algorithms[choice];
        if (algorithm == VB_SHARED || (choice == 0 && list->algorithm_names[1]))
            continue;
        for (int size = 1; size <= 40; size++)
            check_algorithm(algorithm, size, rng);
        int large = is_quadratic(algorithm) && !test_is_full() ? 256 : 4096;
        if (test_is_full() || trial.kind != VB_ALLGATHERV)
            check_algorithm(algorithm, large + (int)rng_below(rng, 2) * 131, rng);
        if (test_is_full())
            check_algorithm(algorithm, (int)rng_between(rng, large, large * 3 / 2), rng);
    }
}

// The rooted ones are a single message on top of what is checked above.
static void check_intergroup(struct rng *rng)
{
    static const enum vb_coll_kind kinds[] = {VB_BARRIER, VB_ALLGATHER, VB_ALLTOALL, VB_ALLREDUCE};
    for (size_t at = 0; at < LENGTH(kinds); at++) {
        trial.kind = kinds[at];
        trial.size = trial.kind == VB_ALLTOALL ? (int)quick_or_full(300, 4096) : 4096;
        trial.low_size = (int)rng_between(rng, 1, trial.size - 1);
        trial.count = 1;
        trial.commutes = false;
        check_trial(&(struct simulation){0});
    }
}

int main(void)
{
    vb_lock();
    item_type = vb_type_of(MPI_UINT16_T);
    composition = vb_op_create(compose, NULL, false);
    struct rng rng = rng_stream(0);
    for (trial.kind = VB_BARRIER; trial.kind <= VB_EXSCAN; trial.kind++)
        check_kind(&rng);
    check_intergroup(&rng);
    return 0;
}
