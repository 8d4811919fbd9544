// The statistics' MPI_T variables follow known traffic, and MPI_Pcontrol pauses them. split.c
// checks the times.
//
// run: ranks=3 on=shm,tcp VERBATIM_STATS=1
// run: ranks=3 on=shm VERBATIM_STATS=0
#include "support/mpi_check.h"
#include <unistd.h>

#define LARGE (4 << 20)

static char bytes[LARGE];
static int rank;
static bool is_on;

static void pass(int to, int size)
{
    if (rank == 0)
        MPI_Send(bytes, size, MPI_BYTE, to, 0, MPI_COMM_WORLD);
    else if (rank == to)
        MPI_Recv(bytes, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

// It works without statistics too.
static void check_sent_bytes(void)
{
    MPI_Comm reversed;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
    struct counter sent = counter_start_on("comm_sent_bytes", reversed);
    MPI_Comm_free(&reversed);
    pass(1, 1000);
    pass(2, LARGE);
    unsigned long long values[3];
    CHECK_OK(MPI_T_pvar_readreset(sent.session, sent.handle, values));
    CHECK(rank != 0 || (values[0] == LARGE && values[1] == 1000 && values[2] == 0));
    pass(1, 7);
    CHECK_OK(MPI_T_pvar_read(sent.session, sent.handle, values));
    CHECK(rank != 0 || (values[0] == 0 && values[1] == 7));
    CHECK_OK(MPI_T_pvar_session_free(&sent.session));
}

static void check_heaviest(int peer, int64_t least)
{
    if (rank != 0)
        return;
    CHECK_EQ(counter_level("stats_heaviest_peer"), is_on * peer);
    CHECK_NEAR(counter_level("stats_heaviest_peer_bytes"), is_on * least, 4096);
}

static void check_one_sided(void)
{
    MPI_Win window;
    MPI_Win_create(bytes, LARGE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    for (int time = 0; time < 2 && rank == 0; time++) {
        MPI_Win_fence(0, window);
        MPI_Put(bytes, LARGE, MPI_BYTE, 1, 0, LARGE, MPI_BYTE, window);
    }
    for (int time = 0; time < 2 && rank != 0; time++)
        MPI_Win_fence(0, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    check_heaviest(1, 2 * LARGE);
}

// Ranks 0 and 2 are on different hosts, if there are two.
static void check_link(void)
{
    struct counter time = counter_start("stats_link_time");
    struct counter moved = counter_start("stats_link_bytes");
    bool crosses = is_on && test_is_on("tcp") && rank != 1;
    for (int round = 0; round < 16; round++)
        pass(2, LARGE);
    CHECK_EQ(counter_finish(moved), crosses * 16 * LARGE);
    int64_t idle = counter_finish(time), most;
    CHECK(crosses || idle == 0);
    MPI_Allreduce(&idle, &most, 1, MPI_INT64_T, MPI_MAX, MPI_COMM_WORLD);
    CHECK(!crosses || most > 0);
}

static void check_pause(void)
{
    const char *names[] = {"stats_outside_time", "stats_waiting_time", "stats_moving_time"};
    struct counter times[LENGTH(names)];
    MPI_Pcontrol(0);
    for (size_t at = 0; at < LENGTH(names); at++)
        times[at] = counter_start(names[at]);
    for (int round = 0; round < 3; round++)
        pass(1, LARGE);
    for (size_t at = 0; at < LENGTH(names); at++)
        CHECK_EQ(counter_finish(times[at]), 0);
    MPI_Pcontrol(1);
}

__attribute__((noinline)) static void check_costliest_site(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    int64_t before = counter_level("stats_costliest_site_time");
    MPI_Bcast(&before, 1, MPI_INT64_T, 1, MPI_COMM_WORLD);
    if (rank == 0)
        usleep((useconds_t)(2 * before / 1000 + 100000));
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank != 1)
        return;
    uintptr_t site = counter_level("stats_costliest_site");
    CHECK(is_on ? site - (uintptr_t)check_costliest_site < 1024 : site == 0);
    CHECK_EQ(counter_level("stats_costliest_site_time") > before, is_on);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    rank = rank_in(MPI_COMM_WORLD);
    is_on = strcmp(getenv("VERBATIM_STATS") ?: "", "1") == 0;
    check_costliest_site();
    check_sent_bytes();
    check_pause();
    check_heaviest(2, LARGE);
    check_one_sided();
    check_link();
    MPI_Finalize();
    return 0;
}
