// A timer that fires every 100 microseconds, with a handler that restarts nothing, disturbs no
// message, no sleep and no report, from before MPI_Init until exit.
//
// run: ranks=2 on=shm,ib VERBATIM_P2P_SLEEP_AFTER=1ms
// run: ranks=2 on=shm VERBATIM_P2P_SHM_COPY=cma VERBATIM_STATS=1
// run: ranks=2 on=tcp VERBATIM_P2P_SLEEP_AFTER=1ms
#include "pair.h"
#include <signal.h>
#include <sys/time.h>

static volatile sig_atomic_t ticks;

static void tick(int signal)
{
    ticks += signal == SIGALRM;
}

int main(void)
{
    struct timeval period = {.tv_usec = test_is_emulated() ? 2000 : 100};
    CHECK_EQ(sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick}, NULL), 0);
    CHECK_EQ(setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL), 0);
    start_pair(MPI_THREAD_SINGLE);
    struct rng rng = rng_stream(0);
    for (int round = 0; round < (test_is_emulated() ? 20 : 200); round++) {
        int size = (int)rng_size(&rng, LARGE);
        for (double end = MPI_Wtime() + 0.005; round % 10 == rank && MPI_Wtime() < end;)
            usleep(1000);
        if (rank == round % 2)
            send_pattern(1 - rank, round, size);
        else
            expect(1 - rank, round, size);
    }
    CHECK_GT(ticks, 0);
    return MPI_Finalize();
}
