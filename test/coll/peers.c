// How many ranks of other hosts a rank talks to, by the transport's own count. Each case takes a
// job of its own, since that count only grows. The hosts are equal, and hold consecutive ranks.
//
// run: ranks=16 on=mixed hosts=4 device=mlx5 VERBATIM_COLL_FLAT_RANKS=8 args="4 sparse"
// run: ranks=16 on=mixed hosts=4 device=mlx5 VERBATIM_COLL_FLAT_RANKS=8 args="4 dense"
// run: ranks=16 on=mixed hosts=4 device=mlx5 VERBATIM_COLL_FLAT_RANKS=8 args="4 rooted"
// run: ranks=288 on=mixed hosts=18 device=mlx5 args="18 sparse" only=full limit=900 sanitize=no
// run: ranks=288 on=mixed hosts=18 device=mlx5 args="18 dense" only=full limit=900 sanitize=no
// run: ranks=288 on=mixed hosts=18 device=mlx5 args="18 rooted" only=full limit=900 sanitize=no
#include "support/mpi_check.h"
#include <fcntl.h>

#define WORLD MPI_COMM_WORLD
#define LARGE 10000

static int rank, size, hosts, host_size;
static int *counts, *starts, *in, *out;

static void fill(int count)
{
    for (int other = 0; other < size; other++) {
        counts[other] = count;
        starts[other] = other * count;
    }
}

static void finish(int code, MPI_Request *request)
{
    CHECK_OK(code);
    CHECK_OK(MPI_Wait(request, MPI_STATUS_IGNORE));
}

// Only the first rank and the last have anything for each other.
static int exchange_sparse(void)
{
    fill(0);
    bool is_end = rank == 0 || rank == size - 1;
    counts[size - 1 - rank] = is_end;
    CHECK_OK(MPI_Alltoallv(&rank, counts, starts, MPI_INT, out, counts, starts, MPI_INT, WORLD));
    CHECK_EQ(out[0], is_end ? size - 1 - rank : 0);
    bool has_end = rank < host_size || rank >= size - host_size;
    return has_end && rank % host_size == (hosts - 1) % host_size;
}

static void check_dense(void)
{
    for (int other = 0; other < size; other++)
        CHECK_EQ(out[other], other * size + rank);
    memset(out, -1, size * sizeof *out);
}

static int exchange_dense(void)
{
    MPI_Request request;
    fill(1);
    for (int other = 0; other < size; other++)
        in[other] = rank * size + other;
    CHECK_OK(MPI_Alltoall(in, 1, MPI_INT, out, 1, MPI_INT, WORLD));
    check_dense();
    finish(
        MPI_Ialltoallv(in, counts, starts, MPI_INT, out, counts, starts, MPI_INT, WORLD, &request),
        &request);
    check_dense();
    int served = 0;
    for (int host = 0, ours = rank / host_size; host < hosts; host++)
        served += host != ours && (host + ours) % hosts % host_size == rank % host_size;
    return served;
}

static int gather_and_scatter(void)
{
    MPI_Request request;
    for (int count = 1; count <= LARGE; count *= LARGE) {
        fill(count);
        in[count - 1] = rank;
        CHECK_OK(MPI_Gather(in, count, MPI_INT, out, count, MPI_INT, 0, WORLD));
        finish(MPI_Iscatterv(out, counts, starts, MPI_INT, in + count, count, MPI_INT, 0, WORLD,
                             &request),
               &request);
        CHECK_OK(MPI_Gatherv(in + count, count, MPI_INT, out, counts, starts, MPI_INT, 0, WORLD));
        CHECK_OK(MPI_Scatter(out, count, MPI_INT, in, count, MPI_INT, 0, WORLD));
        CHECK_EQ(in[count - 1], rank);
    }
    // Up to 32 hosts, the tree's ranges have one host or two.
    int width = (hosts + 15) / 16, host = rank / host_size;
    if (rank % host_size)
        return 0;
    return (host == 0 ? (hosts - 1) / width : 1) + (host % width == 0 ? width - 1 : 0);
}

// A barrier of MPI's own, or MPI_Finalize, would contact ranks that are still counting.
static void wait_until_all_have_counted(void)
{
    int file = open("counted", O_WRONLY | O_CREAT | O_APPEND, 0600);
    CHECK_EQ(write(file, "x", 1), 1);
    while (lseek(file, 0, SEEK_END) < size)
        usleep(20000);
    CHECK_EQ(close(file), 0);
}

int main(int argc, char **argv)
{
    // A quicker rank may connect before MPI_Init returns here.
    struct counter peers = counter_start("ib_connections");
    CHECK_OK(MPI_Init(&argc, &argv));
    CHECK_EQ(argc, 3);
    rank = rank_in(WORLD);
    size = size_of(WORLD);
    hosts = (int)strtol(argv[1], NULL, 10);
    host_size = size / hosts;
    counts = test_alloc(size * sizeof(int));
    starts = test_alloc(size * sizeof(int));
    in = test_alloc(sizeof(int) * 2 * LARGE);
    out = test_alloc(sizeof(int) * size * (rank == 0 ? LARGE : 1));
    int expected = strcmp(argv[2], "sparse") == 0  ? exchange_sparse()
                   : strcmp(argv[2], "dense") == 0 ? exchange_dense()
                                                   : gather_and_scatter();
    CHECK_EQ(counter_finish(peers), expected);
    wait_until_all_have_counted();
    free(counts);
    free(starts);
    free(in);
    free(out);
    return MPI_Finalize();
}
