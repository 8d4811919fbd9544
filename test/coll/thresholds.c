// Costs every algorithm by LogGP, and checks that the default is never far from the best. With
// "table", prints all the costs in microseconds, with a star on the default.
//
// build: unit simulator.c
// run: on=host sanitize=no limit=1800
#include "simulator.h"
#include "support/check.h"
#include <math.h>

// One threshold has to serve both networks.
#define TOLERANCE 1.5

// docs/internals/collectives.md gives the sources.
static const struct network networks[] = {
    {"Tukey", .latency = 3600, .overhead = 1050, .gap = 1000, .per_byte = 0.497,
     .per_local_byte = 0.1},
    {"HDR", .latency = 600, .overhead = 75, .gap = 75, .per_byte = 0.04, .per_local_byte = 0.02},
};

static bool prints;
static enum vb_coll_kind kind;
static int64_t block_bytes;

static struct vb_coll_call call_of(VB_UNUSED int rank)
{
    static char send, receive;
    struct vb_op *op = kind >= VB_REDUCE ? vb_op_with_id(VB_OP_BOR) : NULL;
    return vb_reduction_call(kind, &send, &receive, block_bytes, vb_type_byte, op, 0);
}

static struct simulation cost(const struct network *network, int size, enum vb_algorithm algorithm)
{
    struct simulation simulation = {
        .size = size, .wanted = algorithm, .call_of = call_of, .network = network};
    simulate(&simulation);
    return simulation;
}

static void compare(const struct network *network, int size)
{
    const struct vb_algorithm_list *list = &vb_algorithm_lists[kind];
    test_case("%s of %lld B at %d ranks on %s", list->name, (long long)block_bytes, size,
              network->name);
    struct simulation chosen = cost(network, size, VB_AUTO);
    double best = chosen.nanoseconds;
    if (prints)
        printf("%-44s", test_case_name);
    for (int choice = 1; list->algorithm_names[choice]; choice++) {
        enum vb_algorithm algorithm = list->algorithms[choice];
        if (algorithm == VB_TWO_LEVEL || algorithm == VB_SHARED)
            continue;
        bool is_chosen = algorithm == chosen.taken;
        double time = (is_chosen ? chosen : cost(network, size, algorithm)).nanoseconds;
        best = fmin(best, time);
        if (prints)
            printf(" %s %.1f%s", list->algorithm_names[choice], time / 1000, is_chosen ? "*" : "");
    }
    if (prints)
        printf(" (%.2f)\n", chosen.nanoseconds / best);
    else
        CHECKF(chosen.nanoseconds <= TOLERANCE * best, "the default takes %.0f ns, the best %.0f",
               chosen.nanoseconds, best);
}

// The closed forms for a few cases, which show that the simulator adds up rightly.
static void check_model(const struct network *network)
{
    double hop = network->latency + 2 * network->overhead;
    kind = VB_BARRIER;
    CHECK_NEAR(cost(network, 4096, VB_DISSEMINATION).nanoseconds, 12 * (hop + network->per_byte),
               1);
    kind = VB_ALLREDUCE;
    block_bytes = 8;
    CHECK_NEAR(cost(network, 4096, VB_RECURSIVE_DOUBLING).nanoseconds,
               12 * (hop + 8 * (network->per_byte + network->per_local_byte)), 1);
}

static void compare_sizes(int size, int64_t step)
{
    bool is_scattered = kind == VB_ALLGATHER || kind == VB_REDUCE_SCATTER || kind == VB_GATHER ||
                        kind == VB_SCATTER || kind == VB_ALLTOALL;
    int64_t most = kind == VB_BARRIER ? 8 : is_scattered ? 256 * VB_MIB / size : 64 * VB_MIB;
    for (size_t at = 0; at < LENGTH(networks); at++)
        for (block_bytes = 8; block_bytes <= most; block_bytes *= step)
            compare(&networks[at], size);
}

int main(int argc, char **argv)
{
    static const enum vb_coll_kind kinds[] = {
        VB_BARRIER,  VB_BCAST,  VB_GATHER,    VB_SCATTER,        VB_ALLGATHER,
        VB_ALLTOALL, VB_REDUCE, VB_ALLREDUCE, VB_REDUCE_SCATTER, VB_SCAN};
    static const int sizes[] = {2, 3, 4, 6, 8, 13, 16, 48, 64, 200, 256, 1000, 4096};
    prints = argc > 1 && strcmp(argv[1], "table") == 0;
    int64_t most_ranks = argc > 2 ? strtol(argv[2], NULL, 10) : quick_or_full(64, 4096);
    check_model(&networks[0]);
    for (size_t at = 0; at < LENGTH(kinds); at++) {
        kind = kinds[at];
        for (const int *size = sizes; size < sizes + LENGTH(sizes) && *size <= most_ranks; size++)
            compare_sizes(*size, *size < 1000 ? 4 : 32);
    }
    return 0;
}
