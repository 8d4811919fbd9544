// Costs every algorithm by LogGP, and checks that the default is never far from the best. With
// "table", prints all the costs as microseconds/crossings, with a star on the default.
//
// build: unit simulator.c
// run: on=host sanitize=no limit=1800
#include "simulator.h"
#include "support/check.h"
#include <math.h>

// One threshold has to serve both networks.
#define TOLERANCE 1.5

// docs/internals/collectives.md gives the sources.
static struct network networks[] = {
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

// How many times in series the algorithm crosses the network.
static int crossings(const struct network *network, int size, enum vb_algorithm algorithm)
{
    struct network counting = {.latency = 1, .eager_limit = network->eager_limit};
    return (int)cost(&counting, size, algorithm).nanoseconds;
}

// Algorithms with a round for each rank are slow to simulate, and those rounds alone may lose.
static bool is_hopeless(const struct network *network, int size, enum vb_algorithm algorithm,
                        double time_to_beat)
{
    return (algorithm == VB_RING || algorithm == VB_SCATTER_RING || algorithm == VB_PAIRWISE) &&
           (size - 1) * (network->latency + 2 * network->overhead) > TOLERANCE * time_to_beat;
}

// In a large group a gather's root must have few peers, and the ranks in between little memory.
static bool is_candidate(enum vb_algorithm algorithm, int size)
{
    if (kind == VB_GATHER || kind == VB_SCATTER)
        return algorithm != (size > vb_coll_flat_ranks ? VB_LINEAR : VB_PIPELINED);
    return algorithm != VB_TWO_LEVEL && algorithm != VB_SHARED;
}

// Raises each choice's ratio to its time over the best one's, if that is more. Returns the default.
static int compare_on(const struct network *network, int size, double *ratios)
{
    const struct vb_algorithm_list *list = &vb_algorithm_lists[kind];
    struct simulation chosen = cost(network, size, VB_AUTO);
    double times[VB_ALGORITHMS] = {0}, best = INFINITY;
    int default_choice = 0;
    if (prints)
        printf("%s on %-5s", test_case_name, network->name);
    for (int choice = 1; list->algorithm_names[choice]; choice++) {
        enum vb_algorithm algorithm = list->algorithms[choice];
        times[choice] = INFINITY;
        if (!is_candidate(algorithm, size) ||
            (!prints && is_hopeless(network, size, algorithm, chosen.nanoseconds)))
            continue;
        bool is_chosen = algorithm == chosen.taken;
        default_choice = is_chosen ? choice : default_choice;
        times[choice] = (is_chosen ? chosen : cost(network, size, algorithm)).nanoseconds;
        best = fmin(best, times[choice]);
        if (prints)
            printf(" %s %.1f/%d%s", list->algorithm_names[choice], times[choice] / 1000,
                   crossings(network, size, algorithm), is_chosen ? "*" : "");
    }
    if (prints)
        printf(" (%.2f)\n", chosen.nanoseconds / best);
    for (int choice = 1; list->algorithm_names[choice]; choice++)
        ratios[choice] = fmax(ratios[choice], times[choice] / best);
    CHECK_GT(default_choice, 0);
    return default_choice;
}

static void compare(int size)
{
    const struct vb_algorithm_list *list = &vb_algorithm_lists[kind];
    test_case("%s of %lld B at %d ranks", list->name, (long long)block_bytes, size);
    double ratios[VB_ALGORITHMS] = {0};
    int chosen = 0;
    for (size_t at = 0; at < LENGTH(networks); at++)
        chosen = compare_on(&networks[at], size, ratios);
    // Where no algorithm is within the tolerance on both networks, the default is the nearest.
    for (int choice = 1; !prints && list->algorithm_names[choice]; choice++)
        CHECKF(ratios[chosen] <= fmax(TOLERANCE, ratios[choice]),
               "the default takes up to %.2f times as long as the best, and %s up to %.2f",
               ratios[chosen], list->algorithm_names[choice], ratios[choice]);
}

// Between two hosts the times nearly tie, so the crossings decide: they are those of one message.
static void check_two_hosts(const struct network *network)
{
    for (block_bytes = 8; block_bytes <= 128 * VB_KIB; block_bytes *= 2) {
        test_case("%s of %lld B between two hosts on %s", vb_algorithm_lists[kind].name,
                  (long long)block_bytes, network->name);
        bool is_eager = kind == VB_BARRIER || block_bytes <= network->eager_limit;
        CHECK_EQ(crossings(network, 2, VB_AUTO), is_eager ? 1 : 3);
    }
}

// Among few ranks, the powers of two and the sizes halfway between them.
static int64_t next_block(int size)
{
    if (size > 64)
        return block_bytes * (size < 1000 ? 2 : 32);
    return block_bytes % 3 ? block_bytes / 2 * 3 : block_bytes / 3 * 4;
}

static void compare_sizes(int size)
{
    if (kind == VB_ALLTOALL && size > 1000) // Each case would take minutes.
        return;
    bool is_scattered = kind == VB_ALLGATHER || kind == VB_REDUCE_SCATTER || kind == VB_GATHER ||
                        kind == VB_SCATTER || kind == VB_ALLTOALL;
    int64_t most = kind == VB_BARRIER ? 8 : is_scattered ? 256 * VB_MIB / size : 64 * VB_MIB;
    for (block_bytes = 8; block_bytes <= most; block_bytes = next_block(size))
        compare(size);
}

int main(int argc, char **argv)
{
    static const enum vb_coll_kind kinds[] = {
        VB_BARRIER,  VB_BCAST,  VB_GATHER,    VB_SCATTER,        VB_ALLGATHER,
        VB_ALLTOALL, VB_REDUCE, VB_ALLREDUCE, VB_REDUCE_SCATTER, VB_SCAN};
    static const int sizes[] = {2,  3,  4,  5,  6,  7,   8,   12,   13,
                                16, 24, 32, 48, 64, 200, 256, 1000, 4096};
    prints = argc > 1 && strcmp(argv[1], "table") == 0;
    int64_t most_ranks = argc > 2 ? strtol(argv[2], NULL, 10) : quick_or_full(64, 4096);
    for (struct network *network = networks; network < networks + LENGTH(networks); network++) {
        network->per_eager_byte = VB_COPY_PER_BYTE;
        network->eager_limit = vb_eager_break_even(8 / network->per_byte);
    }
    for (size_t at = 0; at < LENGTH(kinds); at++) {
        kind = kinds[at];
        for (size_t which = 0; which < LENGTH(networks); which++)
            check_two_hosts(&networks[which]);
        for (const int *size = sizes; size < sizes + LENGTH(sizes) && *size <= most_ranks; size++)
            compare_sizes(*size);
    }
    return 0;
}
