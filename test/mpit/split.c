// Time in MPI is split into waiting and moving as it should be, in programs whose split is known.
// Each rank checks its own MPI_T variables. A busy host only makes things slower, so only shares
// and least times are checked, and a case may be tried again.
//
// run: ranks=2 on=shm,tcp VERBATIM_STATS=1
// run: ranks=2 on=shm VERBATIM_STATS=1 VERBATIM_P2P_SHM_COPY=cma args=bulk
// run: ranks=2 on=ib device=mlx5 VERBATIM_STATS=1 VERBATIM_IB_MAX_CONNECTIONS=2 STRICT_DELAYS=never
// run: ranks=2 on=ib,pair device=real VERBATIM_STATS=1 only=full
// run: ranks=4 on=shm,mixed device=mlx5 VERBATIM_STATS=1 args=collectives only=full
#include "support/mpi_check.h"
#include <pthread.h>
#include <unistd.h>

#define ATTEMPTS 5
#define DELAY (test_is_emulated() ? 0.5 : 0.05) // Seconds, here and below.

static int rank, size, bulk_size;
static char *bulk;
static MPI_Win window;

static void compute(double time)
{
    for (double end = MPI_Wtime() + time; MPI_Wtime() < end;)
        continue;
}

static void late_sender(void)
{
    if (rank == 0)
        compute(DELAY);
    MPI_Bcast(bulk, 8, MPI_BYTE, 0, MPI_COMM_WORLD);
}

static void late_receiver(void)
{
    if (rank == 0) {
        compute(DELAY);
        MPI_Recv(bulk, 1 << 20, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        MPI_Send(bulk, 1 << 20, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    }
}

// On shared memory each ends within the first spins of a wait.
static void short_waits(void)
{
    double delay = test_is_emulated() ? 5e-3 : test_is_on("shm") ? 5e-6 : 200e-6;
    for (int steps = (int)(DELAY / delay); steps > 0; steps--) {
        if (rank == 0)
            compute(delay);
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

static void spin(MPI_Request *request)
{
    for (int done = 0; !done;)
        MPI_Test(request, &done, MPI_STATUS_IGNORE);
}

static void transfer(int bytes, bool spins)
{
    MPI_Request request;
    if (rank == 0)
        MPI_Isend(bulk, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
    else
        MPI_Irecv(bulk, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &request);
    if (spins)
        spin(&request);
    else
        MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void spin_for_late_sender(void)
{
    if (rank == 0)
        compute(DELAY);
    transfer(8, true);
}

static void *receive_one(void *tag)
{
    MPI_Recv(NULL, 0, MPI_BYTE, 0, (int)(intptr_t)tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return NULL;
}

static void two_threads_wait(void)
{
    pthread_t other;
    if (rank == 0) {
        compute(DELAY);
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        MPI_Send(NULL, 0, MPI_BYTE, 1, 1, MPI_COMM_WORLD);
        return;
    }
    pthread_create(&other, NULL, receive_one, (void *)1);
    receive_one(NULL);
    pthread_join(other, NULL);
}

static void held_lock(void)
{
    if (rank == 0) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        usleep((useconds_t)(DELAY * 1e6));
    } else {
        receive_one(NULL);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    }
    MPI_Win_unlock(0, window);
}

static void large_message(void)
{
    transfer(bulk_size, false);
}

static void spin_for_large_message(void)
{
    transfer(bulk_size, true);
}

static void large_broadcast(void)
{
    MPI_Bcast(bulk, bulk_size, MPI_BYTE, 0, MPI_COMM_WORLD);
}

// The root mostly polls, while the other rank unpacks.
static void slowly_unpacked_broadcast(void)
{
    MPI_Datatype spread;
    MPI_Type_vector(bulk_size / 2, 1, 2, MPI_BYTE, &spread);
    MPI_Type_commit(&spread);
    MPI_Bcast(bulk, rank == 0 ? bulk_size / 2 : 1, rank == 0 ? MPI_BYTE : spread, 0,
              MPI_COMM_WORLD);
    MPI_Type_free(&spread);
}

static void late_for_large_broadcast(void)
{
    if (rank == 0)
        compute(DELAY);
    MPI_Bcast(bulk, 4 << 20, MPI_BYTE, 1, MPI_COMM_WORLD);
}

static void large_get(void)
{
    if (rank == 0)
        return;
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
    MPI_Get(bulk, bulk_size, MPI_BYTE, 0, 0, bulk_size, MPI_BYTE, window);
    MPI_Win_unlock(0, window);
}

enum expected { OTHERS_WAIT, ALL_MOVE, OTHERS_MOVE };

static void check_split(const char *name, void work(void), enum expected expected)
{
    test_case("%s", name);
    for (int attempt = 1, is_good = false; !is_good; attempt++) {
        CHECK_LE(attempt, ATTEMPTS);
        MPI_Barrier(MPI_COMM_WORLD);
        struct counter waiting = counter_start("stats_waiting_time");
        struct counter moving = counter_start("stats_moving_time");
        struct counter outside = counter_start("stats_outside_time");
        double start = MPI_Wtime();
        work();
        double all = (MPI_Wtime() - start) * 1e9;
        double computed = (double)counter_finish(outside) / all;
        double waited = (double)counter_finish(waiting) / all;
        double moved = (double)counter_finish(moving) / all;
        printf("%s: rank %d took %.1f ms: %.2f outside, %.2f waiting, %.2f moving\n", name, rank,
               all / 1e6, computed, waited, moved);
        double least = 0.6 * (test_is_emulated() ? 1 - computed : 1); // Its spins are uneven.
        if (rank == 0 && expected != ALL_MOVE)
            is_good = true;
        else if (expected == OTHERS_WAIT)
            is_good = waited * all > least * DELAY * 1e9 && waited + moved < 1.05;
        else
            is_good = moved > least && waited + moved < 1.05;
        MPI_Allreduce(MPI_IN_PLACE, &is_good, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    }
}

#define CHECK_SPLIT(work, expected) check_split(#work, work, expected)

int main(int argc, char **argv)
{
    int provided;
    const char *part = argc > 1 ? argv[1] : "";
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    bulk_size = (test_is_emulated() ? 8 : 32) << 20;
    bulk = memset(test_alloc(bulk_size), 1, bulk_size);
    for (int call = 0; call < 20; call++) // Collectives then use shared memory.
        MPI_Barrier(MPI_COMM_WORLD);
    if (strcmp(part, "bulk") != 0) {
        CHECK_SPLIT(late_sender, OTHERS_WAIT);
        CHECK_SPLIT(short_waits, OTHERS_WAIT);
        CHECK_SPLIT(late_for_large_broadcast, OTHERS_WAIT);
    }
    if (size == 2) {
        CHECK_SPLIT(large_broadcast, ALL_MOVE);
        if (test_is_on("shm"))
            CHECK_SPLIT(slowly_unpacked_broadcast, ALL_MOVE);
        CHECK_SPLIT(large_message, ALL_MOVE);
        CHECK_SPLIT(spin_for_large_message, ALL_MOVE);
    }
    if (!*part) {
        CHECK_SPLIT(late_receiver, OTHERS_WAIT);
        CHECK_SPLIT(spin_for_late_sender, OTHERS_WAIT);
        char *exposed = memset(test_alloc(bulk_size), 1, bulk_size);
        MPI_Win_create(exposed, bulk_size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
        CHECK_SPLIT(held_lock, OTHERS_WAIT);
        CHECK_SPLIT(large_get, OTHERS_MOVE);
        MPI_Win_free(&window);
        free(exposed);
        CHECK_SPLIT(two_threads_wait, OTHERS_WAIT);
    }
    free(bulk);
    MPI_Finalize();
    return 0;
}
