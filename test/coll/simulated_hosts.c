// The collectives whose blocks hosts pass on give the right data, with no deadlock, in the
// simulator: with uneven hosts and any placement, within a group and between two, with empty, small
// and large blocks, with gaps, and in place.
//
// build: unit simulator.c
// run: on=host sanitize=no limit=900
#include "core/endpoint.h"
#include "simulator.h"
#include "support/random.h"

#define MOST_RANKS 700
#define GAP 0x5a

static const enum vb_coll_kind kinds[] = {VB_GATHER,    VB_GATHERV,    VB_SCATTER,  VB_SCATTERV,
                                          VB_ALLGATHER, VB_ALLGATHERV, VB_ALLTOALL, VB_ALLTOALLV};

// Ranks are numbered with the high group after the low one.
static struct {
    enum vb_coll_kind kind;
    int size, low_size, root;
    uint64_t key;
    int64_t small, large; // The most bytes in a block of each sort.
    int empty_one_in, large_one_in;
    bool in_place, has_gaps;
    int host_of[MOST_RANKS];
} trial;

static struct side {
    int blocks;
    int64_t *counts, *displacements, bytes;
    char *data;
} sent[MOST_RANKS], received[MOST_RANKS];

static bool varies(void)
{
    return (trial.kind - VB_GATHER) % 2;
}

static bool gathers(void)
{
    return trial.kind <= VB_GATHERV;
}

static bool scatters(void)
{
    return trial.kind == VB_SCATTER || trial.kind == VB_SCATTERV;
}

static bool is_alltoall(void)
{
    return trial.kind >= VB_ALLTOALL;
}

static int first_peer(int rank)
{
    return rank < trial.low_size ? trial.low_size : 0;
}

static int peer_count(int rank)
{
    return trial.low_size && rank >= trial.low_size ? trial.low_size : trial.size - trial.low_size;
}

static bool is_peer_of_root(int rank)
{
    return (unsigned)(trial.root - first_peer(rank)) < (unsigned)peer_count(rank);
}

static uint64_t key_of(int from, int to)
{
    return rng_mix(trial.key + (uint64_t)from * MOST_RANKS +
                   (scatters() || is_alltoall() ? to : 0));
}

static int64_t bytes_between(int from, int to)
{
    if (!varies()) // Two groups may differ.
        return trial.small + (from < trial.low_size);
    bool is_mirrored = is_alltoall() && trial.in_place && from > to;
    struct rng rng = {is_mirrored ? key_of(to, from) : key_of(from, to)};
    if (rng_one_in(&rng, trial.empty_one_in) == (trial.key % 2))
        return 0;
    return rng_between(&rng, 1, rng_one_in(&rng, trial.large_one_in) ? trial.large : trial.small);
}

static int other_end(int rank, int block, bool is_sent)
{
    return (is_sent ? gathers() : scatters()) ? trial.root : first_peer(rank) + block;
}

static void fill_block(char *data, int from, int to)
{
    uint64_t key = key_of(from, to);
    for (int64_t at = 0, bytes = bytes_between(from, to); at < bytes; at++)
        data[at] = (char)((key + at) * 0x9e3779b97f4a7c15 >> 56);
}

static void lay_out(int rank, bool is_sent)
{
    struct side *side = is_sent ? &sent[rank] : &received[rank];
    *side = (struct side){.blocks = peer_count(rank)};
    if (is_sent ? scatters() : gathers())
        side->blocks *= rank == trial.root;
    else if (gathers() || scatters())
        side->blocks = is_peer_of_root(rank);
    else if (is_sent && !is_alltoall())
        side->blocks = 1;
    side->counts = test_alloc((side->blocks + 1) * sizeof(int64_t));
    side->displacements = test_alloc((side->blocks + 1) * sizeof(int64_t));
    for (int block = 0; block < side->blocks; block++) {
        int other = other_end(rank, block, is_sent);
        side->counts[block] = is_sent ? bytes_between(rank, other) : bytes_between(other, rank);
        side->displacements[block] = side->bytes;
        side->bytes +=
            side->counts[block] + (varies() && trial.has_gaps && (rank + block) % 3 == 0);
    }
    side->data = memset(test_alloc(side->bytes + 1), GAP, side->bytes + 1);
    for (int block = 0; block < side->blocks && (is_sent || trial.in_place); block++)
        if (is_sent || is_alltoall() || block == rank)
            fill_block(side->data + side->displacements[block], rank, other_end(rank, block, true));
}

static struct vb_blocks blocks_of(const struct side *side, bool has_one)
{
    if (varies() && !has_one && side->blocks)
        return vb_varied_blocks(side->data, side->counts, side->displacements, vb_type_byte);
    return vb_blocks(side->data, side->counts[0], vb_type_byte);
}

static struct vb_coll_call call_of(int rank)
{
    int root = is_peer_of_root(rank) ? trial.root - first_peer(rank)
               : rank == trial.root  ? MPI_ROOT
                                     : MPI_PROC_NULL;
    struct vb_coll_call call =
        vb_move_call(trial.kind, blocks_of(&sent[rank], !scatters() && !is_alltoall()),
                     blocks_of(&received[rank], scatters()), root);
    if (trial.in_place && received[rank].blocks)
        call.send.buffer = MPI_IN_PLACE;
    return call;
}

static void check_received(int rank)
{
    const struct side *side = &received[rank];
    char *expected = memset(test_alloc(side->bytes + 1), GAP, side->bytes + 1);
    for (int block = 0; block < side->blocks; block++)
        fill_block(expected + side->displacements[block], other_end(rank, block, false), rank);
    CHECK_BYTES(side->data, expected, side->bytes + 1);
    free(expected);
}

static void free_side(struct side *side)
{
    free(side->counts);
    free(side->displacements);
    free(side->data);
}

// In uneven runs, dealt in blocks, or at random.
static void place_ranks(struct rng *rng)
{
    int hosts = (int)rng_between(rng, 1, rng_one_in(rng, 2) ? trial.size : trial.size / 8 + 2);
    int placement = (int)rng_below(rng, 3), block = (int)rng_between(rng, 1, 3);
    for (int rank = 0, host = 0; rank < trial.size; rank++) {
        host += (int)rng_below(rng, trial.size) < hosts;
        trial.host_of[rank] = placement == 0   ? host
                              : placement == 1 ? rank / block % hosts
                                               : (int)rng_below(rng, hosts);
    }
}

// Where few ranks hold the blocks, some are longer than a segment of the pipeline.
static void choose_trial(enum vb_coll_kind kind, int size, struct rng *rng)
{
    trial.kind = kind;
    trial.size = size;
    trial.low_size = rng_one_in(rng, 3) ? (int)rng_between(rng, 1, size - 1) : 0;
    trial.root = (int)rng_below(rng, size);
    trial.key = rng_next(rng);
    int64_t holders = gathers() || scatters() ? 1 : size;
    int64_t most = (rng_one_in(rng, 8) ? 12 * VB_MIB : 64 * VB_KIB) / holders / size + 1;
    trial.small = rng_between(rng, 1, is_alltoall() ? vb_min(most, 300) : most);
    trial.large = is_alltoall() ? 9000 : 8 * most;
    trial.large_one_in = is_alltoall() ? size : 8;
    trial.empty_one_in = (int)rng_between(rng, 2, 30);
    trial.in_place = !trial.low_size && !scatters() && rng_one_in(rng, 3);
    trial.has_gaps = rng_one_in(rng, 2);
    place_ranks(rng);
}

int main(void)
{
    vb_lock();
    vb_coll_flat_ranks = 1;
    struct rng rng = rng_stream(0);
    int taken[VB_ALGORITHMS] = {0}, rounds = (int)quick_or_full(256, 8000);
    for (int round = 0; round < rounds; round++) {
        bool is_large = round / LENGTH(kinds) % 16 == 0;
        choose_trial(
            kinds[round % LENGTH(kinds)],
            (int)(is_large ? rng_between(&rng, 260, MOST_RANKS) : rng_between(&rng, 2, 60)), &rng);
        test_case("round %d: %s at %d ranks, %d in the low group", round,
                  vb_algorithm_lists[trial.kind].name, trial.size, trial.low_size);
        for (int rank = 0; rank < trial.size; rank++) {
            lay_out(rank, true);
            lay_out(rank, false);
        }
        struct simulation simulation = {.size = trial.size,
                                        .low_size = trial.low_size,
                                        .host_of = trial.host_of,
                                        .spans_jobs = is_large && rng_one_in(&rng, 4),
                                        .call_of = call_of};
        simulate(&simulation);
        taken[simulation.taken]++;
        for (int rank = 0; rank < trial.size; rank++) {
            check_received(rank);
            free_side(&sent[rank]);
            free_side(&received[rank]);
        }
    }
    CHECK_GT(taken[VB_PIPELINED], rounds / 5);
    CHECK_GT(taken[VB_TWO_LEVEL], rounds / 5);
    CHECK_GT(taken[VB_INTERGROUP], rounds / 5);
    return 0;
}
