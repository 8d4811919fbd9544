// A vote that names no member, or whose size is wrong, fails its sender and is not counted.
//
// build: unit
// run: ranks=5 on=shm
#include "boot/boot.h"
#include "boot/launcher.h"
#include "comm/agreement.h"
#include "comm/packets.h"
#include "comm/repair.h"
#include "comm/session.h"
#include "p2p/p2p.h"
#include "support/check.h"
#include <unistd.h>

static void vote_badly(int rank)
{
    uint64_t header[] = {vb_comm_world.context, vb_comm_world.agreements, false};
    struct {
        struct vb_agreement_message message;
        int32_t failed;
    } vote = {{.step = VB_AGREE_VOTE,
               .failed_count = rank == 1 ? 2 : 1,
               .acknowledged_count = rank == 2 ? 2 : 0},
              rank == 3   ? vb_boot.size
              : rank == 4 ? -1
                          : 1};
    vb_packet_send(vb_peer_get(0), VB_PACKET_AGREEMENT, header, sizeof header, &vote, sizeof vote,
                   true);
    vb_p2p_quiesce();
}

int main(void)
{
    vb_lock();
    CHECK_EQ(vb_world_open(MPI_THREAD_SINGLE), MPI_SUCCESS);
    if (vb_boot.rank) {
        vote_badly(vb_boot.rank);
    } else {
        int flag = 7;
        CHECK_EQ(vb_comm_agree(&vb_comm_world, &flag), MPIX_ERR_PROC_FAILED);
        CHECK_EQ(flag, 7);
        for (int rank = 1; rank < vb_boot.size; rank++)
            CHECK_CONTAINS(vb_peer_get(rank)->failure, "a vote that does not fit");
    }
    vb_boot_end_use();
    CHECK(vb_launcher->fence());
    _exit(0);
}
