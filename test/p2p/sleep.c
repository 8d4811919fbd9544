// A rank that is blocked for 3 s uses under 5% of a core, whether it sends or receives.
//
// run: ranks=3 on=shm,ib sanitize=no
// run: ranks=3 on=tcp hosts=3 sanitize=no only=full
#include "pair.h"
#include <time.h>

static double processor_seconds(void)
{
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec * 1e-9;
}

static void exchange(int pause)
{
    if (rank == 0) {
        sleep(pause);
        send_pattern(1, 0, 8);
        expect(2, 0, LARGE);
    } else if (rank == 1) {
        expect(0, 0, 8);
    } else {
        send_pattern(0, 0, LARGE);
    }
}

int main(void)
{
    start_pair(MPI_THREAD_SINGLE);
    exchange(0);
    struct counter sleeps = counter_start("p2p_sleeps");
    double before = processor_seconds();
    exchange(3);
    double used = processor_seconds() - before;
    CHECKF(used < 0.05 * 3, "used %.3f s of processor time", used);
    CHECK(counter_finish(sleeps) > 0 || rank == 0);
    return MPI_Finalize();
}
