// A reduction's bits are the same with shared memory, without it, and where only some hosts could
// have it; in the blocking, nonblocking and persistent form; and at any alignment.
//
// build: -lm
// run: ranks=3,6,7 on=shm
// run: ranks=19 on=shm args=few
// run: ranks=11 on=mixed device=strict args=few
// run: ranks=5,12,16,17,37 on=shm only=full limit=300
// run: ranks=7 on=mixed device=real args=few only=full
// run: ranks=7 on=tcp args=few only=full
#include "support/limits.h"
#include "support/random.h"
#include "support/settings.h"
#include "warm.h"
#include <fenv.h>
#include <math.h>

#define MOST 30000

enum reduction { REDUCE, ALLREDUCE, REDUCE_SCATTER, SCAN, EXSCAN, REDUCTIONS };
enum form { BLOCKING, NONBLOCKING, PERSISTENT };
enum { SHARED, FRESH, REFUSED, LEADER_CANNOT, MEMBER_CANNOT, COMMS };

struct call {
    enum reduction reduction;
    int count, root;
    MPI_Op op;
    uint64_t seed;
};

static int rank, size;
static MPI_Comm comms[COMMS];

#define IN_FORM(Name, name, ...)                                                                   \
    (form == BLOCKING      ? MPI_##Name(__VA_ARGS__)                                               \
     : form == NONBLOCKING ? MPI_I##name(__VA_ARGS__, request)                                     \
                           : MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, request))
#define OPERANDS(count) in, out, count, MPI_DOUBLE, call.op

static int start(struct call call, enum form form, const double *in, double *out, MPI_Comm comm,
                 MPI_Request *request)
{
    switch (call.reduction) {
    case REDUCE:
        return IN_FORM(Reduce, reduce, OPERANDS(call.count), call.root, comm);
    case ALLREDUCE:
        return IN_FORM(Allreduce, allreduce, OPERANDS(call.count), comm);
    case REDUCE_SCATTER:
        return IN_FORM(Reduce_scatter_block, reduce_scatter_block, OPERANDS(call.count / size),
                       comm);
    case SCAN:
        return IN_FORM(Scan, scan, OPERANDS(call.count), comm);
    default:
        return IN_FORM(Exscan, exscan, OPERANDS(call.count), comm);
    }
}

// Of a maximum, the zeros' signs show the order of the operands.
static void fill(double *values, struct call call)
{
    struct rng rng = {call.seed + rank};
    for (int at = 0; at < call.count; at++) {
        double value = (double)(int64_t)rng_next(&rng) / (double)(1 + rng_size(&rng, INT32_MAX));
        values[at] = call.op == MPI_MAX ? copysign(0, value) : value;
    }
}

static void reduce(struct call call, enum form form, MPI_Comm comm, int shift, double *result)
{
    static double operands[MOST + 8];
    MPI_Request request = MPI_REQUEST_NULL;
    fill(operands + shift, call);
    memset(result, 0, call.count * sizeof *result);
    CHECK_OK(start(call, form, operands + shift, result, comm, &request));
    if (form == PERSISTENT)
        CHECK_OK(MPI_Start(&request));
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    if (form == PERSISTENT)
        CHECK_OK(MPI_Request_free(&request));
}

static void check_call(struct call call)
{
    static double first[MOST], again[MOST + 8];
    reduce(call, BLOCKING, comms[SHARED], 0, first);
    comms[FRESH] = duplicate_world(false);
    for (int way = 1; way < COMMS + 2; way++) {
        test_case("reduction %d of %d to root %d, way %d", call.reduction, call.count, call.root,
                  way);
        enum form form = way < COMMS ? BLOCKING : NONBLOCKING + way - COMMS;
        reduce(call, form, comms[way < COMMS ? way : SHARED], way, again + 7 - way);
        CHECK_BYTES(again + 7 - way, first, call.count * sizeof *first);
    }
    CHECK_OK(MPI_Comm_free(&comms[FRESH]));
}

static void make_rings(int hub)
{
    for (int other = 0; other < size; other++)
        if (rank == hub ? other != hub : other == hub)
            CHECK_OK(MPI_Sendrecv(NULL, 0, MPI_BYTE, other, 0, NULL, 0, MPI_BYTE, other, 0,
                                  MPI_COMM_WORLD, MPI_STATUS_IGNORE));
}

// The rank can open no descriptor meanwhile, not even for a ring from one that runs ahead.
static MPI_Comm warm_without_descriptors(int unlucky)
{
    make_rings(unlucky);
    MPI_Comm comm = duplicate_world(false);
    int64_t before = counter_level("coll_shared_comms");
    rlim_t descriptors = rank == unlucky ? swap_limit(RLIMIT_NOFILE, 3) : 0;
    warm_up(comm);
    if (rank == unlucky)
        swap_limit(RLIMIT_NOFILE, descriptors);
    if (rank < 2)
        CHECK_EQ(counter_level("coll_shared_comms"), before);
    return comm;
}

static void make_comms(void)
{
    comms[SHARED] = duplicate_world(true);
    CHECK_GT(counter_level("coll_shared_comms"), 0);
    setting_write("COLL_SHARED_COMMS", rank == size - 1 ? 0 : 64);
    comms[REFUSED] = duplicate_world(true);
    setting_write("COLL_SHARED_COMMS", 64);
    comms[LEADER_CANNOT] = warm_without_descriptors(0);
    comms[MEMBER_CANNOT] = warm_without_descriptors(1);
}

// Rank 0 is outside MPI when the operands come, so the library's own thread adds them.
static void check_rounding_mode(void)
{
    double own = rank == 0 ? 1 : 1e-30, blocking, nonblocking;
    MPI_Request request;
    test_case("rounding upwards");
    CHECK_EQ(fesetround(FE_UPWARD), 0);
    CHECK_OK(MPI_Allreduce(&own, &blocking, 1, MPI_DOUBLE, MPI_SUM, comms[SHARED]));
    usleep(rank == 0 ? 0 : 20000);
    CHECK_OK(MPI_Iallreduce(&own, &nonblocking, 1, MPI_DOUBLE, MPI_SUM, comms[SHARED], &request));
    usleep(rank == 0 ? 100000 : 0);
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_EQ(fesetround(FE_TONEAREST), 0);
    CHECK(blocking > 1);
    CHECK(nonblocking == blocking);
}

int main(int argc, char **argv)
{
    static const int counts[] = {1, 100, MOST, 150, 3000, 7};
    CHECK_OK(MPI_Init(&argc, &argv));
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    make_comms();
    struct rng rng = rng_stream(0);
    for (enum reduction reduction = 0; reduction < (argc > 1 ? 2 : REDUCTIONS); reduction++) {
        for (size_t at = 0; at < (argc > 1 ? 3 : LENGTH(counts)); at++) {
            struct call call = {reduction, counts[at], (int)rng_below(&rng, size), MPI_SUM,
                                rng_next(&rng)};
            check_call(call);
            call.op = MPI_MAX;
            if (argc == 1)
                check_call(call);
        }
    }
    check_rounding_mode();
    return MPI_Finalize();
}
