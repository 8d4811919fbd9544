// Beside a process that keeps their core busy, waits sleep in place of yielding, and a message ends
// the sleep.
//
// run: ranks=2 on=shm,ib VERBATIM_P2P_SLEEP_AFTER=3600s
// run: ranks=2 on=tcp VERBATIM_P2P_SLEEP_AFTER=3600s only=full
#include "pair.h"
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static pid_t start_neighbour(void)
{
    cpu_set_t core;
    CPU_ZERO(&core);
    CPU_SET(sched_getcpu(), &core);
    CHECK_EQ(sched_setaffinity(0, sizeof core, &core), 0);
    pid_t child = fork();
    if (child == 0)
        for (prctl(PR_SET_PDEATHSIG, SIGKILL); getppid() != 1;)
            continue;
    CHECK_GT(child, 0);
    return child;
}

static bool waits_have_slept(int microseconds)
{
    struct counter sleeps = counter_start("p2p_sleeps"), wakes = counter_start("shm_wakes");
    for (int round = 0; round < 60; round++) {
        if (rank == round % 2) {
            usleep(microseconds);
            send_pattern(1 - rank, round, 8);
        } else {
            expect(1 - rank, round, 8);
        }
    }
    int64_t slept = counter_finish(sleeps), woke_peer = counter_finish(wakes);
    int all_have = slept > 5 && (woke_peer > 5 || !test_is_on("shm"));
    CHECK_OK(MPI_Allreduce(MPI_IN_PLACE, &all_have, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD));
    return all_have;
}

int main(void)
{
    pid_t neighbour = start_neighbour();
    start_pair(MPI_THREAD_SINGLE);
    // A wait must outlast its first spins, which are slow on the strict device.
    for (int microseconds = 3000; !waits_have_slept(microseconds); microseconds *= 2)
        CHECK_LT(microseconds, 90000);
    CHECK_EQ(kill(neighbour, SIGKILL), 0);
    CHECK_EQ(waitpid(neighbour, NULL, 0), neighbour);
    return MPI_Finalize();
}
