// All ranks take the algorithm that a setting's ranges give, at each edge of a range, also where
// their own blocks differ. An algorithm written through MPI_T overrides them, and auto restores
// them.
//
// run: ranks=4 on=shm,mixed
// run: ranks=4 on=tcp only=full
#include "support/settings.h"

enum { MOST_RANKS = 4, LARGEST = 9 * 1024 + 4 };
enum form { BLOCKING, NONBLOCKING };

static const struct collective {
    const char *name, *variable, *few, *many;
} collectives[] = {
    {"bcast", "BCAST", "binomial", "scatter_ring"},
    {"allreduce", "ALLREDUCE", "binomial", "ring"},
    {"reduce", "REDUCE", "binomial", "reduce_scatter_gather"},
    {"gather", "GATHER", "knomial", "binomial"},
    {"scatter", "SCATTER", "knomial", "binomial"},
    {"allgatherv", "ALLGATHERV", "bruck", "ring"},
    {"alltoall", "ALLTOALL", "bruck", "pairwise"},
    {"reduce_scatter", "REDUCE_SCATTER", "recursive_halving", "ring"},
};
enum { BCAST, ALLREDUCE, REDUCE, GATHER, SCATTER, ALLGATHERV, ALLTOALL, REDUCE_SCATTER };

static int in[MOST_RANKS * LARGEST / sizeof(int)], out[LENGTH(in)];

#define CALL(blocking, nonblocking, ...)                                                           \
    (form == BLOCKING ? blocking(__VA_ARGS__) : nonblocking(__VA_ARGS__, &request))

// Element i of rank r is 100 i + r. In the v forms the last rank has all the data.
static void call(int kind, enum form form, int count, MPI_Comm comm)
{
    int rank = rank_in(comm), size = size_of(comm), last = size - 1, sum = size * last / 2;
    int counts[MOST_RANKS] = {0}, starts[MOST_RANKS] = {0};
    counts[last] = count * size;
    for (int at = 0; at < count * size; at++)
        in[at] = out[at] = 100 * at + rank;
    MPI_Request request = MPI_REQUEST_NULL;
    // What only the root's side needs is missing elsewhere.
    int root_count = rank == last ? count : 0;
    MPI_Datatype root_type = rank == last ? MPI_INT : MPI_DATATYPE_NULL;
    if (kind == BCAST)
        CALL(MPI_Bcast, MPI_Ibcast, out, count, MPI_INT, last, comm);
    else if (kind == ALLREDUCE)
        CALL(MPI_Allreduce, MPI_Iallreduce, in, out, count, MPI_INT, MPI_SUM, comm);
    else if (kind == REDUCE)
        CALL(MPI_Reduce, MPI_Ireduce, in, out, count, MPI_INT, MPI_SUM, last, comm);
    else if (kind == GATHER)
        CALL(MPI_Gather, MPI_Igather, in, count, MPI_INT, out, root_count, root_type, last, comm);
    else if (kind == SCATTER)
        CALL(MPI_Scatter, MPI_Iscatter, in, root_count, root_type, out, count, MPI_INT, last, comm);
    else if (kind == ALLGATHERV)
        CALL(MPI_Allgatherv, MPI_Iallgatherv, in, counts[rank], MPI_INT, out, counts, starts,
             MPI_INT, comm);
    else if (kind == ALLTOALL)
        CALL(MPI_Alltoall, MPI_Ialltoall, in, count, MPI_INT, out, count, MPI_INT, comm);
    else
        CALL(MPI_Reduce_scatter, MPI_Ireduce_scatter, in, out, counts, MPI_INT, MPI_SUM, comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    bool sums = kind == ALLREDUCE || kind == REDUCE || kind == REDUCE_SCATTER;
    bool is_only_at_last = kind == REDUCE || kind == GATHER || kind == REDUCE_SCATTER;
    int offset = kind == SCATTER || kind == ALLTOALL ? rank * count : 0;
    int from = kind == GATHER || kind == ALLTOALL ? 0 : last;
    for (int at = 0; at < count && (rank == last || !is_only_at_last); at++)
        CHECK_EQ(out[at], sums ? 100 * at * size + sum : 100 * (offset + at) + from);
}

static struct counter uses_of(const char *collective, const char *algorithm)
{
    char name[96];
    snprintf(name, sizeof name, "coll_%s_%s", collective, algorithm);
    return counter_start(name);
}

static void check_takes(int kind, int bytes, MPI_Comm comm, const char *algorithm)
{
    test_case("%s of %d B on %d ranks", collectives[kind].name, bytes, size_of(comm));
    struct counter uses = uses_of(collectives[kind].name, algorithm);
    call(kind, BLOCKING, bytes / (int)sizeof(int), comm);
    call(kind, NONBLOCKING, bytes / (int)sizeof(int), comm);
    CHECK_EQ(counter_finish(uses), 2);
}

// The barrier's rules go by hosts, and leave one host to the default, which is shared memory.
static void check_hosts(MPI_Comm comm, bool is_one_host)
{
    for (int call = 0; call < 20; call++)
        MPI_Barrier(comm);
    struct counter uses = uses_of("barrier", "knomial");
    MPI_Barrier(comm);
    CHECK_EQ(counter_finish(uses), !is_one_host);
}

static void check_intercommunicator(MPI_Comm half)
{
    MPI_Comm inter;
    int rank = rank_in(MPI_COMM_WORLD), own = 1, sum = 0;
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, rank < 2 ? 2 : 0, 0, &inter);
    MPI_Reduce(&own, &sum, 1, MPI_INT, MPI_SUM,
               rank == 0   ? MPI_ROOT
               : rank == 1 ? MPI_PROC_NULL
                           : 0,
               inter);
    CHECK_EQ(sum, rank == 0 ? 2 : 0);
    MPI_Comm_free(&inter);
}

int main(void)
{
    for (const struct collective *next = collectives; next < collectives + LENGTH(collectives);
         next++) {
        char name[64], rules[128];
        snprintf(name, sizeof name, "VERBATIM_COLL_%s", next->variable);
        snprintf(rules, sizeof rules, "%s:260-9K@4-,%s:8-", next->many, next->few);
        setenv(name, rules, true);
    }
    setenv("VERBATIM_COLL_BARRIER", "knomial/2-", true);
    MPI_Init(NULL, NULL);
    MPI_Comm world = MPI_COMM_WORLD, half;
    MPI_Comm_split(world, rank_in(world) / 2, 0, &half);
    check_hosts(half, true);
    check_hosts(world, !test_spans_hosts());
    for (int kind = 0; kind < (int)LENGTH(collectives); kind++) {
        check_takes(kind, 256, world, collectives[kind].few);
        check_takes(kind, 260, world, collectives[kind].many);
        check_takes(kind, 9 * 1024, world, collectives[kind].many);
        check_takes(kind, LARGEST, world, collectives[kind].few);
        check_takes(kind, 1024, half, collectives[kind].few);
    }
    check_intercommunicator(half);

    // What no rule covers still goes the default way, between calls that do not.
    struct counter ruled = uses_of("allreduce", "binomial");
    for (int round = 0; round < 10; round++)
        call(ALLREDUCE, BLOCKING, 1 + round % 2, world);
    CHECK_EQ(counter_finish(ruled), 5);

    setting_write("COLL_ALLREDUCE", 1);
    check_takes(ALLREDUCE, 1024, world, "binomial");
    setting_write("COLL_ALLREDUCE", 0);
    check_takes(ALLREDUCE, 1024, world, "ring");
    MPI_Comm_free(&half);
    MPI_Finalize();
    return 0;
}
