// Prints whether this rank takes its host for oversubscribed, and whether its waits spin.
//
// build: unit
#include "boot/boot.h"
#include "boot/launcher.h"
#include "core/endpoint.h"
#include "p2p/p2p.h"
#include "p2p/wait.h"
#include "support/check.h"
#include <sched.h>
#include <unistd.h>

int main(void)
{
    cpu_set_t before, after;
    CHECK_EQ(sched_getaffinity(0, sizeof before, &before), 0);
    vb_lock();
    CHECK(vb_boot_start());
    CHECK_EQ(vb_p2p_start(), MPI_SUCCESS);
    if (getenv("WITHOUT_FENCE")) { // Only the progress thread can find it out.
        while (!vb_boot.oversubscribed) {
            vb_unlock();
            usleep(1000);
            vb_lock();
        }
    }
    CHECK_EQ(vb_p2p_await_job(), MPI_SUCCESS);
    CHECK(vb_launcher->fence());
    vb_unlock();
    CHECK_EQ(sched_getaffinity(0, sizeof after, &after), 0);
    CHECK(CPU_EQUAL(&before, &after));
    CHECK_EQ(vb_spin_limit == 0, vb_boot.oversubscribed);
    printf("rank %d %s\n", vb_boot.rank, vb_boot.oversubscribed ? "yields" : "spins");
    return 0;
}
