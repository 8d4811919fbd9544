// Every other rank sends rank 0 a packet and falls silent. Rank 0 polls on, at last in a function
// that callgrind counts, and prints how many times.
//
// build: unit
#include "bare.h"

enum { WARM_POLLS = 20000, POLLS = 100000 };

static int arrived;

static void receive(VB_UNUSED struct vb_peer *from, VB_UNUSED uint8_t kind,
                    VB_UNUSED const void *bytes, VB_UNUSED size_t size)
{
    arrived++;
}

static void poll_in_vain(int times)
{
    while (times-- > 0)
        CHECK(!vb_shm_transport.poll());
}

__attribute__((noinline)) void counted(void)
{
    poll_in_vain(POLLS);
    __asm__ volatile(""); // So that this function is not left early, by a jump.
}

int main(void)
{
    start_bare(receive);
    if (vb_boot.rank == 0) {
        while (arrived < vb_boot.size - 1)
            if (!vb_shm_transport.poll())
                await_datagrams();
        poll_in_vain(WARM_POLLS);
        counted();
        printf("%d\n", POLLS);
    } else {
        send_word(0, 0, false);
        send_delayed_datagrams();
    }
    CHECK(vb_launcher->fence());
    return 0;
}
