// No call on a communicator or a file gives any rank many peers on other hosts. With -v it shows
// the figures.
//
// build: static routed.c
// run: ranks=72 on=mixed hosts=9 device=mlx5 limit=180 sanitize=no
// run: ranks=256 on=mixed hosts=32 device=mlx5 only=full limit=900 sanitize=no
#include "boot/directory.h"
#include "io/files.h"
#include "transport/peer.h"

#define COUNT 64

static int me, size, rounds, host_count;

// Of all that it has ever talked to.
static int distant_peers(void)
{
    int count = 0;
    vb_lock();
    VB_EACH_PEER (peer)
        count += !vb_directory_is_local(peer->id);
    vb_unlock();
    return count;
}

// Trees of different shapes and roots share few of their edges, so each kind may add its own.
static void check_peers(const char *kind, void (*use)(void), int most_added)
{
    static int before;
    test_case("%s", kind);
    use();
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    int now = distant_peers(), most[] = {now - before, now};
    before = now;
    CHECK_OK(MPI_Allreduce(MPI_IN_PLACE, most, 2, MPI_INT, MPI_MAX, MPI_COMM_WORLD));
    if (me == 0)
        printf("%s: at most %d more peers on other hosts, and %d in all\n", kind, most[0], most[1]);
    CHECK_LE(most[0], most_added);
}

static void split(void)
{
    MPI_Comm made[4];
    CHECK_OK(MPI_Comm_split(MPI_COMM_WORLD, 0, -me, &made[0]));
    CHECK_OK(MPI_Comm_split(MPI_COMM_WORLD, me % 7, 0, &made[1]));
    CHECK_OK(MPI_Comm_split(MPI_COMM_WORLD, me, 0, &made[2]));
    CHECK_OK(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &made[3]));
    CHECK_EQ(rank_in(made[0]), size - 1 - me);
    CHECK_EQ(rank_in(made[1]), me / 7);
    CHECK_EQ(size_of(made[2]), 1);
    host_count = size / size_of(made[3]);
    for (size_t at = 0; at < LENGTH(made); at++)
        CHECK_OK(MPI_Comm_free(&made[at]));
}

// Everyone has an edge to rank 0.
static void make_graph(void)
{
    MPI_Comm graph;
    int in, out, weighted;
    CHECK_OK(MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &me, (int[]){1}, (int[]){0}, (int[]){1},
                                   MPI_INFO_NULL, 0, &graph));
    CHECK_OK(MPI_Dist_graph_neighbors_count(graph, &in, &out, &weighted));
    CHECK(in == (me ? 0 : size) && out == 1);
    CHECK_OK(MPI_Comm_free(&graph));
}

static void repair(void)
{
    MPI_Comm comm, shrunk;
    int flag = me ? 3 : 6;
    CHECK_OK(MPI_Comm_dup(MPI_COMM_WORLD, &comm));
    CHECK_OK(MPIX_Comm_revoke(comm));
    CHECK_OK(MPIX_Comm_agree(comm, &flag));
    CHECK_EQ(flag, 2);
    CHECK_OK(MPIX_Comm_shrink(comm, &shrunk));
    CHECK_OK(MPI_Comm_disconnect(&shrunk));
    CHECK_OK(MPI_Comm_free(&comm));
}

static void join_halves(void)
{
    MPI_Comm half, inter, merged;
    bool is_high = me >= size / 2;
    CHECK_OK(MPI_Comm_split(MPI_COMM_WORLD, is_high, 0, &half));
    CHECK_OK(MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, is_high ? 0 : size / 2, 0, &inter));
    CHECK_OK(MPI_Intercomm_merge(inter, is_high, &merged));
    CHECK_EQ(rank_in(merged), me);
    CHECK_OK(MPI_Comm_free(&merged));
    CHECK_OK(MPI_Comm_disconnect(&inter));
    CHECK_OK(MPI_Comm_free(&half));
}

// Every rank has data in every chunk.
static void access_collectively(void)
{
    int values[COUNT], found[COUNT];
    char chunk[16];
    MPI_File file = scratch_file(MPI_COMM_WORLD, "interleaved");
    snprintf(chunk, sizeof chunk, "%d", size * (int)sizeof(int));
    set_hint(file, "cb_buffer_size", chunk);
    view_every(file, MPI_INT, me, size, "native");
    for (int at = 0; at < COUNT; at++)
        values[at] = at * size + me;
    struct counter two_phase = counter_start("io_two_phase_calls");
    CHECK_OK(MPI_File_write_at_all(file, 0, values, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_File_read_at_all(file, 0, found, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    CHECK_EQ(counter_finish(two_phase), 2);
    CHECK_BYTES(found, values, sizeof values);
    CHECK_OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    CHECK_OK(
        MPI_File_read_at(file, (MPI_Offset)me * COUNT, found, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    for (int at = 0; at < COUNT; at++)
        CHECK_EQ(found[at], me * COUNT + at);
    CHECK_OK(MPI_File_close(&file));
}

static void share_pointer(void)
{
    int value;
    MPI_File file = scratch_file(MPI_COMM_WORLD, "log");
    CHECK_OK(MPI_File_set_atomicity(file, true));
    CHECK_OK(MPI_File_write_shared(file, &me, 1, MPI_INT, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_File_seek_shared(file, 0, MPI_SEEK_SET));
    CHECK_OK(MPI_File_read_ordered(file, &value, 1, MPI_INT, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
    CHECK_EQ(value, size * (size - 1) / 2);
    CHECK_OK(MPI_File_close(&file));
}

int main(void)
{
    CHECK_OK(MPI_Init(NULL, NULL));
    me = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    while (1 << rounds < size)
        rounds++;
    check_peers("splitting", split, 3 * rounds);
    check_peers("a distributed graph", make_graph, rounds);
    check_peers("revoking, agreeing and shrinking", repair, 2 * rounds);
    check_peers("an intercommunicator", join_halves, 2 * rounds);
    check_peers("collective access", access_collectively, host_count + rounds);
    check_peers("the shared pointer", share_pointer, 31 + rounds);
    return MPI_Finalize();
}
