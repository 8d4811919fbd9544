// The most peers, bytes and memory that any rank needs in each collective, from the library's own
// schedules: at 128,000 ranks on 1,000 hosts under --full, and else at 3,200 on 100. It prints
// them, and holds them to bounds.
//
// Where building one rank's schedule takes time in proportion to the job, only three hosts' ranks
// are built: those of the first host, the root's and the last. Where all are built, each send must
// have its receive.
//
// build: unit simulator.c
// run: on=host sanitize=no limit=1800
#include "core/endpoint.h"
#include "simulator.h"
#include "support/check.h"

#define BUDGET (64 * VB_MIB)
#define NEIGHBOURS 6
#define SIGNATURE_BYTES 48L // What VERBATIM_COLL_CHECK sends to each rank.
#define ASSUMED_HOST 128L   // The ranks that the check of two groups takes for a host.
#define HEADER_BYTES 6L     // Of a relayed block of an alltoallv.

enum blocks { SMALL, LARGEST_RELAYED, LARGE, SPARSE };

static int hosts, host_size, size;

static struct {
    enum vb_coll_kind kind;
    enum blocks blocks;
    int64_t bytes;
    int low_size, root;
    bool checks;
} row;

static int64_t *counts, *displacements;

static bool is_one_of(enum vb_coll_kind first, enum vb_coll_kind last)
{
    return row.kind >= first && row.kind <= last;
}

static bool has_block_for_each(void)
{
    return is_one_of(VB_GATHER, VB_ALLTOALLV) || row.kind == VB_REDUCE_SCATTER;
}

// A rank's neighbours in a grid whose rows are two hosts long.
static void set_neighbours(int rank, int64_t bytes)
{
    const int steps[NEIGHBOURS / 2] = {1, 2 * host_size, 20 * host_size};
    for (int at = 0; at < NEIGHBOURS / 2; at++)
        counts[(rank + steps[at]) % size] = counts[(rank + size - steps[at]) % size] = bytes;
}

static struct vb_coll_call call_of(int rank)
{
    static char send, receive;
    static int last_rank;
    int root = !row.low_size         ? row.root
               : rank < row.low_size ? row.root - row.low_size
               : rank == row.root    ? MPI_ROOT
                                     : MPI_PROC_NULL;
    struct vb_op *op = row.kind >= VB_REDUCE ? vb_op_with_id(VB_OP_BOR) : NULL;
    struct vb_coll_call call =
        vb_reduction_call(row.kind, &send, &receive, row.bytes, vb_type_byte, op, root);
    if (row.blocks == SPARSE) {
        set_neighbours(last_rank, 0);
        set_neighbours(last_rank = rank, row.bytes);
    }
    if (row.kind == VB_SCATTERV || row.kind == VB_ALLTOALLV)
        call.send = vb_varied_blocks(&send, counts, displacements, vb_type_byte);
    if (row.kind == VB_GATHERV || row.kind == VB_ALLGATHERV || row.kind == VB_ALLTOALLV)
        call.receive = vb_varied_blocks(&receive, counts, displacements, vb_type_byte);
    return call;
}

// Its sizes go up a tree of all ranks, whose schedules are then held at once.
static bool is_allgatherv_between_groups(void)
{
    return row.kind == VB_ALLGATHERV && row.low_size;
}

static bool is_slow_to_build(void)
{
    if (is_allgatherv_between_groups())
        return false;
    if (row.kind == VB_ALLTOALL)
        return row.blocks != SMALL;
    if (row.checks)
        return test_is_full();
    return is_one_of(VB_ALLGATHERV, VB_ALLTOALLV) || row.kind == VB_REDUCE_SCATTER;
}

// The v forms have a gap after each block, which takes the most steps.
static struct load measure_row(void)
{
    for (int rank = 0; rank < size; rank++) {
        counts[rank] = row.blocks == SPARSE ? 0 : row.bytes;
        displacements[rank] = rank * (row.bytes + !is_allgatherv_between_groups());
    }
    struct simulation simulation = {
        .size = size, .low_size = row.low_size, .host_size = host_size, .call_of = call_of};
    struct load load = {0};
    bool is_whole = !is_slow_to_build();
    const int samples[] = {0, row.root / host_size, hosts - 1};
    for (size_t at = 0; !is_whole && at < LENGTH(samples); at++)
        measure(&simulation, samples[at] * host_size, host_size, row.checks, &load);
    if (is_whole) {
        measure(&simulation, 0, size, row.checks, &load);
        CHECK_EQ(load.imbalance, 0);
    }
    return load;
}

// Some ranks need room in proportion to a buffer of their own: to pack blocks that have gaps, or
// for partial results.
static int64_t room_for(int64_t buffer)
{
    if (row.kind == VB_GATHERV || row.kind == VB_SCATTERV)
        return buffer / 12;
    return row.kind == VB_ALLGATHERV ? buffer : row.kind >= VB_REDUCE ? 2 * buffer : 0;
}

static void check_bounds(const struct load *load)
{
    int rounds = 32 - __builtin_clz(size), served = (hosts - 1) / host_size + 1;
    bool is_alltoall = is_one_of(VB_ALLTOALL, VB_ALLTOALLV) && !row.checks;
    int64_t buffer = row.checks ? SIGNATURE_BYTES * vb_max(size, ASSUMED_HOST * ASSUMED_HOST)
                     : has_block_for_each() ? size * row.bytes
                                            : row.bytes;
    if (row.blocks == SPARSE) {
        CHECK_LE(load->remote_peers, 2 * NEIGHBOURS);
        CHECK_LE(load->sent_bytes, NEIGHBOURS * host_size * 2 * row.bytes + rounds * 8 * hosts);
    } else if (is_alltoall && row.blocks == LARGE) {
        CHECK_LT(load->peers, size);
        CHECK_LE(load->sent_bytes, buffer + rounds * 8 * hosts);
    } else {
        int assumed = row.checks && row.low_size ? (int)ASSUMED_HOST - host_size : 0;
        CHECK_LE(load->remote_peers, (is_alltoall ? served : 3 * rounds) + assumed);
        CHECK_LE(load->peers, host_size + 3 * rounds + assumed);
        // A tree's inner rank may send a whole buffer to each child.
        int64_t times = is_alltoall || row.checks ? 4 : 3 * rounds;
        CHECK_LE(load->sent_bytes, times * (is_alltoall ? buffer + HEADER_BYTES * size : buffer));
    }
    CHECK_LE(load->memory, BUDGET * 5 / 8 + (row.blocks == LARGE ? room_for(buffer) : 0));
}

static void run_row(enum vb_coll_kind kind, enum blocks blocks)
{
    row.kind = kind;
    row.blocks = blocks;
    row.bytes = blocks == LARGEST_RELAYED ? VB_KIB
                : blocks != LARGE         ? 8
                : has_block_for_each()    ? 64 * VB_KIB
                                          : 16 * VB_MIB;
    test_case("%s%s%s%s", row.checks ? "check of " : "", blocks == SPARSE ? "sparse " : "",
              vb_algorithm_lists[kind].name, row.low_size ? " between groups" : "");
    struct load load = measure_row();
    printf("%-32s %9lld %7d %7lld %7lld %13lld %12lld\n", test_case_name, (long long)row.bytes,
           load.ranks, (long long)load.remote_peers, (long long)load.peers,
           (long long)load.sent_bytes, (long long)load.memory);
    fflush(stdout);
    check_bounds(&load);
}

static void run_rows(enum vb_coll_kind last)
{
    for (enum vb_coll_kind kind = VB_BARRIER; kind <= last; kind++) {
        run_row(kind, SMALL);
        if (kind == VB_ALLTOALL || kind == VB_ALLTOALLV)
            run_row(kind, LARGEST_RELAYED);
        if (kind != VB_BARRIER)
            run_row(kind, LARGE);
    }
    row.checks = true;
    run_row(VB_ALLREDUCE, SMALL);
    row.checks = false;
}

int main(void)
{
    vb_lock();
    hosts = (int)quick_or_full(100, 1000);
    host_size = (int)quick_or_full(32, 128);
    size = hosts * host_size;
    counts = test_alloc(size * sizeof *counts);
    displacements = test_alloc(size * sizeof *displacements);
    row.root = hosts * 3 / 5 * host_size + 5;
    printf("%d ranks on %d hosts\n%-32s %9s %7s %7s %7s %13s %12s\n", size, hosts, "", "block",
           "built", "remote", "peers", "bytes sent", "memory");
    run_rows(VB_EXSCAN);
    run_row(VB_ALLTOALLV, SPARSE);
    row.low_size = size / 2;
    run_rows(VB_REDUCE_SCATTER);
    return 0;
}
