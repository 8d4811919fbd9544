// Each collective's algorithms, listed once for its setting and its counters.
#include "coll/algorithms.h"
#include "util/counter.h"
#include "util/setting.h"

#define AUTO_NAME "auto"
#define LINEAR_NAME "linear"
#define BINOMIAL_NAME "binomial"
#define KNOMIAL_NAME "knomial"
#define DISSEMINATION_NAME "dissemination"
#define RECURSIVE_DOUBLING_NAME "recursive_doubling"
#define RECURSIVE_HALVING_NAME "recursive_halving"
#define RING_NAME "ring"
#define BRUCK_NAME "bruck"
#define PAIRWISE_NAME "pairwise"
#define SCATTER_ALLGATHER_NAME "scatter_allgather"
#define SCATTER_RING_NAME "scatter_ring"
#define REDUCE_SCATTER_GATHER_NAME "reduce_scatter_gather"
#define REDUCE_SCATTER_ALLGATHER_NAME "reduce_scatter_allgather"
#define PIPELINED_NAME "pipelined"
#define TWO_LEVEL_NAME "two_level"
#define SHARED_NAME "shared"
#define INTERGROUP_NAME "intergroup"

// clang-format off
#define TREES(X, ...) X(BINOMIAL, __VA_ARGS__) X(KNOMIAL, __VA_ARGS__)
#define HOST_AWARE(X, ...) X(TWO_LEVEL, __VA_ARGS__) X(SHARED, __VA_ARGS__)

#define BARRIERS(X, ...) X(DISSEMINATION, __VA_ARGS__) TREES(X, __VA_ARGS__) HOST_AWARE(X, __VA_ARGS__)
#define BCASTS(X, ...) TREES(X, __VA_ARGS__) X(SCATTER_ALLGATHER, __VA_ARGS__) \
    X(SCATTER_RING, __VA_ARGS__) HOST_AWARE(X, __VA_ARGS__)
#define GATHERS(X, ...) X(LINEAR, __VA_ARGS__) TREES(X, __VA_ARGS__) X(PIPELINED, __VA_ARGS__)
#define GATHERVS(X, ...) X(LINEAR, __VA_ARGS__) X(PIPELINED, __VA_ARGS__)
#define ALLGATHERS(X, ...) X(RECURSIVE_DOUBLING, __VA_ARGS__) X(BRUCK, __VA_ARGS__) \
    X(RING, __VA_ARGS__) HOST_AWARE(X, __VA_ARGS__)
#define ALLGATHERVS(X, ...) X(RECURSIVE_DOUBLING, __VA_ARGS__) X(BRUCK, __VA_ARGS__) \
    X(RING, __VA_ARGS__) X(TWO_LEVEL, __VA_ARGS__)
#define DIRECT(X, ...) X(LINEAR, __VA_ARGS__) X(PAIRWISE, __VA_ARGS__)
#define ALLTOALLVS(X, ...) DIRECT(X, __VA_ARGS__) X(TWO_LEVEL, __VA_ARGS__)
#define ALLTOALLS(X, ...) X(BRUCK, __VA_ARGS__) DIRECT(X, __VA_ARGS__) X(SHARED, __VA_ARGS__) \
    X(TWO_LEVEL, __VA_ARGS__)
#define REDUCES(X, ...) TREES(X, __VA_ARGS__) X(REDUCE_SCATTER_GATHER, __VA_ARGS__) \
    HOST_AWARE(X, __VA_ARGS__)
#define ALLREDUCES(X, ...) TREES(X, __VA_ARGS__) X(RECURSIVE_DOUBLING, __VA_ARGS__) \
    X(REDUCE_SCATTER_ALLGATHER, __VA_ARGS__) X(RING, __VA_ARGS__) HOST_AWARE(X, __VA_ARGS__)
#define REDUCE_SCATTERS(X, ...) X(RECURSIVE_HALVING, __VA_ARGS__) X(RING, __VA_ARGS__)
#define SCANS(X, ...) X(LINEAR, __VA_ARGS__) X(RECURSIVE_DOUBLING, __VA_ARGS__)
// clang-format on

struct vb_coll_setting vb_coll_settings[VB_COLL_KINDS];
struct vb_algorithm_uses vb_algorithm_uses[VB_ENDPOINTS];

#define NAME(ALGORITHM, ...) ALGORITHM##_NAME,
#define VALUE(ALGORITHM, ...) VB_##ALGORITHM,
#define COUNTER(ALGORITHM, KIND, kind)                                                             \
    VB_DECLARE_COUNTER(kind##_##ALGORITHM, "coll_" #kind "_" ALGORITHM##_NAME, VB_EVENTS,          \
                       "Calls of " #kind " that took the " ALGORITHM##_NAME " algorithm.",         \
                       .variable = &vb_algorithm_uses[0].of[VB_##KIND][VB_##ALGORITHM],            \
                       .stride = sizeof *vb_algorithm_uses);

#define OFFER(KIND, kind, LIST, functions)                                                         \
    LIST(COUNTER, KIND, kind)                                                                      \
    static const char *const kind##_names[] = {AUTO_NAME, LIST(NAME, 0) NULL};                     \
    static const enum vb_algorithm kind##_values[] = {VB_AUTO, LIST(VALUE, 0)};                    \
    VB_DECLARE_SETTING(kind, "COLL_" #KIND, VB_CHOICE, &vb_coll_settings[VB_##KIND].choice,        \
                       .choices = kind##_names, .rules = &vb_coll_settings[VB_##KIND].rules,       \
                       .has_no_size = !VB_HAS_SIZE(VB_##KIND), .live = true, .uniform = true,      \
                       .help = "The algorithm of " functions                                       \
                               ", or rules with ranges. The same on all ranks.");
#define ENTRY(KIND, kind, ...) [VB_##KIND] = {#kind, kind##_names, kind##_values},

#define WITH_SETTING(X)                                                                            \
    X(BARRIER, barrier, BARRIERS, "MPI_Barrier")                                                   \
    X(BCAST, bcast, BCASTS, "MPI_Bcast")                                                           \
    X(GATHER, gather, GATHERS, "MPI_Gather")                                                       \
    X(GATHERV, gatherv, GATHERVS, "MPI_Gatherv")                                                   \
    X(SCATTER, scatter, GATHERS, "MPI_Scatter")                                                    \
    X(SCATTERV, scatterv, GATHERVS, "MPI_Scatterv")                                                \
    X(ALLGATHER, allgather, ALLGATHERS, "MPI_Allgather")                                           \
    X(ALLGATHERV, allgatherv, ALLGATHERVS, "MPI_Allgatherv")                                       \
    X(ALLTOALL, alltoall, ALLTOALLS, "MPI_Alltoall")                                               \
    X(ALLTOALLV, alltoallv, ALLTOALLVS, "MPI_Alltoallv and MPI_Alltoallw")                         \
    X(REDUCE, reduce, REDUCES, "MPI_Reduce")                                                       \
    X(ALLREDUCE, allreduce, ALLREDUCES, "MPI_Allreduce")                                           \
    X(REDUCE_SCATTER, reduce_scatter, REDUCE_SCATTERS,                                             \
      "MPI_Reduce_scatter and MPI_Reduce_scatter_block")                                           \
    X(SCAN, scan, SCANS, "MPI_Scan")                                                               \
    X(EXSCAN, exscan, SCANS, "MPI_Exscan")
WITH_SETTING(OFFER)

// These have one algorithm, and so no setting.
#define ONLY_LINEAR(X)                                                                             \
    X(NEIGHBOR_ALLGATHER, neighbor_allgather)                                                      \
    X(NEIGHBOR_ALLTOALL, neighbor_alltoall)
#define NO_CHOICE(KIND, kind)                                                                      \
    COUNTER(LINEAR, KIND, kind)                                                                    \
    static const char *const kind##_names[] = {AUTO_NAME, NULL};                                   \
    static const enum vb_algorithm kind##_values[] = {VB_AUTO};
ONLY_LINEAR(NO_CHOICE)

const struct vb_algorithm_list vb_algorithm_lists[VB_COLL_KINDS] = {WITH_SETTING(ENTRY)
                                                                        ONLY_LINEAR(ENTRY)};

static uint64_t intergroup_calls(void)
{
    uint64_t calls = 0;
    for (int kind = 0; kind < VB_COLL_KINDS; kind++)
        for (int index = 0; index < VB_ENDPOINTS; index++)
            calls += vb_algorithm_uses[index].of[kind][VB_INTERGROUP];
    return calls;
}
VB_COMPUTED_COUNTER(intergroup_calls, "coll_" INTERGROUP_NAME, VB_EVENTS,
                    "Collective calls on intercommunicators.");

#define DEFAULT_RADIX 4

int64_t vb_coll_radix = DEFAULT_RADIX;
VB_SETTING(vb_coll_radix, "COLL_RADIX", VB_INTEGER, .min = 2, .max = VB_RADIX_MAX, .live = true,
           .uniform = true, .help = "The k of k-nomial trees. The same on all ranks.");

int vb_radix_of(const struct vb_team *team, enum vb_algorithm algorithm)
{
    if (algorithm == VB_BINOMIAL)
        return 2;
    return team->schedule->ignores_settings ? DEFAULT_RADIX : (int)vb_coll_radix;
}

#define DEFAULT_FLAT_RANKS 256

int64_t vb_coll_flat_ranks = DEFAULT_FLAT_RANKS;
VB_SETTING(vb_coll_flat_ranks, "COLL_FLAT_RANKS", VB_INTEGER, .min = 1, .max = INT32_MAX,
           .live = true, .uniform = true,
           .help = "In groups of up to this many ranks, a collective may have one rank talk to "
                   "all. In larger ones, hosts pass the blocks on. The same on all ranks.");

bool vb_is_large(const struct vb_comm_layout *layout, int size)
{
    return !layout->on_one_host &&
           size > (layout->spans_jobs ? DEFAULT_FLAT_RANKS : vb_coll_flat_ranks);
}
