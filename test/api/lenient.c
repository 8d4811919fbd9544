// What the standard forbids, but MPICH or Open MPI accept and programs rely on. The other ABIs'
// tests run it too.
//
// run: ranks=1,3 on=shm
// run: ranks=4 on=mixed device=strict
// run: ranks=3 on=shm VERBATIM_COLL_CHECK=1
// run: ranks=3 on=tcp only=full
#include "support/mpi_check.h"

#define WORLD MPI_COMM_WORLD

enum { MOST_RANKS = 4, LARGE = 20000 };

static int rank, size, next, previous;
static int in[MOST_RANKS], out[MOST_RANKS];
static const int zeros[MOST_RANKS];

static void complete(MPI_Request *request)
{
    CHECK_OK(MPI_Wait(request, MPI_STATUS_IGNORE)); // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
}

static void empty_messages(void *buffer, MPI_Datatype type)
{
    MPI_Request request, other;
    MPI_Status status;
    int count;
    CHECK_OK(MPI_Irecv(buffer, 0, type, previous, MPI_ANY_TAG, WORLD, &request));
    CHECK_OK(MPI_Send(buffer, 0, type, next, 7, WORLD));
    CHECK_OK(MPI_Wait(&request, &status));
    CHECK_OK(MPI_Get_count(&status, MPI_INT, &count));
    CHECK(status.MPI_SOURCE == previous && status.MPI_TAG == 7 && count == 0);

    CHECK_OK(MPI_Issend(buffer, 0, type, next, 0, WORLD, &request));
    CHECK_OK(MPI_Recv(in, 1, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE));
    complete(&request);
    CHECK_OK(MPI_Sendrecv_replace(buffer, 0, type, next, 0, previous, 0, WORLD, &status));

    CHECK_OK(MPI_Psend_init(buffer, 2, 0, type, next, 0, WORLD, MPI_INFO_NULL, &request));
    CHECK_OK(MPI_Precv_init(buffer, 2, 0, type, previous, 0, WORLD, MPI_INFO_NULL, &other));
    CHECK_OK(MPI_Start(&request));
    CHECK_OK(MPI_Start(&other));
    CHECK_OK(MPI_Pready_range(0, 1, request));
    complete(&request);
    complete(&other);
    CHECK_OK(MPI_Request_free(&request));
    CHECK_OK(MPI_Request_free(&other));

    int position = 0;
    CHECK_OK(MPI_Pack(buffer, 0, type, out, sizeof out, &position, WORLD));
    CHECK_OK(MPI_Unpack(out, sizeof out, &position, buffer, 0, type, WORLD));
    CHECK_EQ(position, 0);
}

static void empty_collectives(void *buffer, MPI_Datatype type)
{
    MPI_Request request;
    CHECK_OK(MPI_Bcast(buffer, 0, rank == 0 ? MPI_INT : type, 0, WORLD));
    CHECK_OK(MPI_Gather(in, 0, type, buffer, 0, type, 0, WORLD));
    CHECK_OK(MPI_Scatter(buffer, 0, type, out, 0, type, 0, WORLD));
    CHECK_OK(MPI_Allgather(in, 0, type, buffer, 0, type, WORLD));
    CHECK_OK(MPI_Allgatherv(in, 0, type, buffer, zeros, zeros, type, WORLD));
    CHECK_OK(MPI_Alltoall(in, 0, type, buffer, 0, type, WORLD));
    CHECK_OK(MPI_Alltoallv(in, zeros, zeros, type, buffer, zeros, zeros, type, WORLD));
    CHECK_OK(MPI_Reduce(in, buffer, 0, type, MPI_SUM, 0, WORLD));
    CHECK_OK(MPI_Allreduce(in, buffer, 0, type, MPI_MAX, WORLD));
    CHECK_OK(MPI_Scan(in, buffer, 0, type, MPI_SUM, WORLD));
    CHECK_OK(MPI_Reduce_scatter(in, out, zeros, type, MPI_SUM, WORLD));
    CHECK_OK(MPI_Reduce_local(in, buffer, 0, type, MPI_SUM));
    CHECK_OK(MPI_Iallreduce(in, buffer, 0, type, MPI_SUM, WORLD, &request));
    complete(&request);
}

// Some blocks have data.
static void empty_blocks(MPI_Datatype type)
{
    int sent[MOST_RANKS] = {0}, received[MOST_RANKS] = {0};
    MPI_Datatype sent_types[MOST_RANKS], received_types[MOST_RANKS];
    for (int peer = 0; peer < size; peer++)
        sent_types[peer] = received_types[peer] = type;
    sent[next] = received[previous] = 1;
    sent_types[next] = received_types[previous] = MPI_INT;
    CHECK_OK(
        MPI_Alltoallw(&rank, sent, zeros, sent_types, out, received, zeros, received_types, WORLD));
    CHECK_EQ(out[0], previous);

    int counts[] = {0, 1, 0, 1}, places[] = {0, 1, 2, 3};
    memset(out, 0, sizeof out);
    CHECK_OK(MPI_Allgatherv(&rank, counts[rank], counts[rank] ? MPI_INT : type, out, counts, places,
                            MPI_INT, WORLD));
    for (int peer = 0; peer < size; peer++)
        CHECK_EQ(out[peer], counts[peer] * peer);
}

static void empty_accesses(void *buffer, MPI_Datatype type, MPI_Win win, MPI_File file)
{
    CHECK_OK(MPI_Put(buffer, 0, type, next, 0, 0, type, win));
    CHECK_OK(MPI_Get(buffer, 0, type, next, 0, 0, MPI_INT, win));
    CHECK_OK(MPI_Accumulate(buffer, 0, type, next, 0, 0, type, MPI_SUM, win));
    CHECK_OK(MPI_Get_accumulate(in, 0, MPI_INT, buffer, 0, type, next, 0, 0, type, MPI_MAX, win));
    CHECK_OK(MPI_Win_flush(next, win));

    int got = -1;
    CHECK_OK(MPI_File_write(file, buffer, 0, type, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_File_write_at_all(file, 0, rank == 0 ? &size : buffer, rank == 0,
                                   rank == 0 ? MPI_INT : type, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_File_read_at_all(file, 0, rank == 0 ? &got : buffer, rank == 0,
                                  rank == 0 ? MPI_INT : type, MPI_STATUS_IGNORE));
    CHECK_EQ(got, rank == 0 ? size : -1);
}

static void counts_of_zero(void)
{
    MPI_Datatype uncommitted, never_set;
    MPI_Win win;
    MPI_File file;
    void *base;
    memset(&never_set, 0x58, sizeof(MPI_Datatype));
    CHECK_OK(MPI_Type_contiguous(2, MPI_INT, &uncommitted));
    CHECK_OK(MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &base, &win));
    CHECK_OK(MPI_Win_lock_all(0, win));
    CHECK_OK(MPI_File_open(WORLD, "file", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    CHECK_OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "EXTERNAL32", MPI_INFO_NULL));

    MPI_Datatype types[] = {MPI_DATATYPE_NULL, uncommitted, never_set, MPI_INT};
    void *buffers[] = {NULL, MPI_IN_PLACE, out};
    for (size_t type = 0; type < LENGTH(types); type++) {
        for (size_t buffer = 0; buffer < LENGTH(buffers); buffer++) {
            test_case("type %zu, buffer %zu", type, buffer);
            empty_messages(buffers[buffer], types[type]);
            empty_collectives(buffers[buffer], types[type]);
            empty_accesses(buffers[buffer], types[type], win, file);
        }
        empty_blocks(types[type]);
    }
    CHECK_OK(MPI_File_close(&file));
    CHECK_OK(MPI_Win_unlock_all(win));
    CHECK_OK(MPI_Win_free(&win));
    CHECK_OK(MPI_Type_free(&uncommitted));
}

static void empty_arrays(void)
{
    test_case("empty arrays");
    MPI_Datatype type;
    MPI_Comm alone;
    int bytes;
    CHECK_OK(MPI_Type_create_struct(0, NULL, NULL, NULL, &type));
    CHECK_OK(MPI_Type_size(type, &bytes));
    CHECK_EQ(bytes, 0);
    CHECK_OK(MPI_Type_free(&type));
    CHECK_OK(MPI_Startall(0, NULL));
    CHECK_OK(MPI_Dist_graph_create_adjacent(WORLD, 0, NULL, MPI_UNWEIGHTED, 0, NULL, MPI_UNWEIGHTED,
                                            MPI_INFO_NULL, false, &alone));
    CHECK_OK(MPI_Neighbor_alltoallv(NULL, NULL, NULL, MPI_DATATYPE_NULL, NULL, NULL, NULL,
                                    MPI_DATATYPE_NULL, alone));
    CHECK_OK(MPI_Comm_free(&alone));
}

// Block `peer` holds `peer + 1` if it is this rank's or `all` is set, and 0 otherwise.
static int *blocks(int count, bool all)
{
    static int data[MOST_RANKS * LARGE];
    for (int at = 0; at < size * count; at++)
        data[at] = all || at / count == rank ? at / count + 1 : 0;
    return data;
}

static int *own_block_first(int count)
{
    int *data = blocks(count, false);
    for (int at = 0; at < size * count; at++)
        data[at] = at < count ? rank + 1 : 0;
    return data;
}

static void check_blocks(const int *data, int count)
{
    for (int at = 0; at < size * count; at++)
        CHECK_EQ(data[at], at / count + 1);
}

static void one_buffer_twice(int count)
{
    test_case("one buffer twice, with a count of %d", count);
    MPI_Request request;
    size_t own = (size_t)rank * count;
    int *data = blocks(count, false);
    CHECK_OK(MPI_Allreduce(data, data, size * count, MPI_INT, MPI_SUM, WORLD));
    check_blocks(data, count);
    data = blocks(count, false);
    CHECK_OK(MPI_Ireduce(data, data, size * count, MPI_INT, MPI_SUM, 0, WORLD, &request));
    complete(&request);
    if (rank == 0)
        check_blocks(data, count);
    data = blocks(count, true);
    CHECK_OK(MPI_Scan(data, data, count, MPI_INT, MPI_SUM, WORLD));
    CHECK_EQ(data[count - 1], rank + 1);
    data = blocks(count, true);
    CHECK_OK(MPI_Reduce_scatter_block(data, data, count, MPI_INT, MPI_SUM, WORLD));
    CHECK_EQ(data[count - 1], size * (rank + 1));

    data = blocks(count, false);
    CHECK_OK(MPI_Allgather(data + own, count, MPI_INT, data, count, MPI_INT, WORLD));
    check_blocks(data, count);
    data = blocks(count, false);
    CHECK_OK(MPI_Gather(data + own, count, MPI_INT, data, count, MPI_INT, 0, WORLD));
    if (rank == 0)
        check_blocks(data, count);
    data = own_block_first(count);
    CHECK_OK(MPI_Gather(data, count, MPI_INT, data, count, MPI_INT, size - 1, WORLD));
    if (rank == size - 1)
        check_blocks(data, count);
    data = own_block_first(count);
    CHECK_OK(MPI_Iallgather(data, count, MPI_INT, data, count, MPI_INT, WORLD, &request));
    complete(&request);
    check_blocks(data, count);
    data = blocks(count, rank == 0);
    data[own] = rank == 0;
    CHECK_OK(MPI_Scatter(data, count, MPI_INT, data + own, count, MPI_INT, 0, WORLD));
    CHECK_EQ(data[own], rank + 1);

    // On one rank alone.
    static int apart[LARGE];
    data = blocks(count, false);
    memcpy(apart, data + own, count * sizeof *apart);
    CHECK_OK(MPI_Allgather(rank == 0 ? data : apart, count, MPI_INT, data, count, MPI_INT, WORLD));
    check_blocks(data, count);
}

static void negative_colors(void)
{
    test_case("negative colors");
    MPI_Comm half;
    CHECK_OK(MPI_Comm_split(WORLD, rank % 2 ? -1 : 1, 0, &half));
    CHECK_EQ(size_of(half), rank % 2 ? size / 2 : size - size / 2);
    CHECK_OK(MPI_Comm_free(&half));
}

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init(&argc, &argv));
    rank = rank_in(WORLD);
    size = size_of(WORLD);
    CHECK(size <= MOST_RANKS);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    counts_of_zero();
    empty_arrays();
    one_buffer_twice(1);
    one_buffer_twice(LARGE);
    negative_colors();
    return MPI_Finalize();
}
