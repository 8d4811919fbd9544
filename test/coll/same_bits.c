// A floating-point allreduce gives all ranks the same bits, whenever they arrive, by any algorithm.
// By default, a communicator's first call agrees with its later ones too.
//
// run: ranks=2,6 on=shm
// run: ranks=17 on=shm only=full
// run: ranks=5 on=ib,mixed device=strict
// run: ranks=5 on=ib,mixed device=real only=full
// run: ranks=5 on=tcp only=full
#include "support/random.h"
#include "support/settings.h"

#define MOST 6000

static double values[MOST], sums[MOST];
static struct rng delays;

// Called commutative, as users do, but a tie goes to the left: the zeros' signs show the order.
// NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature.
static void larger(void *in, void *inout, int *count, MPI_Datatype *type)
{
    CHECK(*type == MPI_DOUBLE);
    double *left = in, *right = inout;
    for (int at = 0; at < *count; at++)
        right[at] = left[at] >= right[at] ? left[at] : right[at];
}

static uint64_t digest_of_result(MPI_Comm comm, int count, MPI_Op op)
{
    if (rng_one_in(&delays, 8))
        usleep(300);
    CHECK_OK(MPI_Allreduce(values, sums, count, MPI_DOUBLE, op, comm));
    uint64_t digest = 0, digests[64];
    for (int at = 0; at < count; at++) {
        uint64_t bits;
        memcpy(&bits, &sums[at], sizeof bits);
        digest = rng_mix(digest ^ bits);
    }
    CHECK_OK(MPI_Allgather(&digest, 1, MPI_UINT64_T, digests, 1, MPI_UINT64_T, comm));
    for (int rank = 0; rank < size_of(comm); rank++)
        CHECK_EQ(digests[rank], digest);
    return digest;
}

static void check_repeats(MPI_Op op, int repeats)
{
    static const int counts[] = {1, 70, MOST};
    for (size_t at = 0; at < LENGTH(counts); at++) {
        MPI_Comm comm;
        CHECK_OK(MPI_Comm_dup(MPI_COMM_WORLD, &comm));
        uint64_t first = digest_of_result(comm, counts[at], op);
        for (int repeat = 0; repeat < repeats; repeat++)
            CHECK_EQ(digest_of_result(comm, counts[at], op), first);
        CHECK_OK(MPI_Comm_free(&comm));
    }
}

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init(&argc, &argv));
    MPI_Op user_max;
    CHECK_OK(MPI_Op_create(larger, true, &user_max));
    struct rng rng = delays = rng_stream(rank_in(MPI_COMM_WORLD));
    char algorithm[64];
    for (int choice = 0; setting_choice("COLL_ALLREDUCE", choice, algorithm); choice++) {
        test_case("%s", algorithm);
        setting_write("COLL_ALLREDUCE", choice);
        for (int at = 0; at < MOST; at++)
            values[at] = (double)(int64_t)rng_next(&rng) / (double)(1 + rng_size(&rng, INT32_MAX));
        check_repeats(MPI_SUM, choice == 0 ? 12 : 1);
        for (int at = 0; at < MOST; at++)
            values[at] = rng_one_in(&rng, 2) ? 0.0 : -0.0;
        check_repeats(user_max, 0);
    }
    CHECK_OK(MPI_Op_free(&user_max));
    return MPI_Finalize();
}
