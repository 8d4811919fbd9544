// A packet about the shared pointer that is too short, or answers no question, fails its sender.
//
// build: unit
// run: on=host args="short"
// run: on=host args="unasked"
#include "boot/boot.h"
#include "io/file.h"
#include "p2p/p2p.h"
#include "p2p/packet.h"
#include "p2p/wait.h"
#include "support/check.h"

int main(int argc, char **argv)
{
    CHECK_EQ(argc, 2);
    bool is_short = strcmp(argv[1], "short") == 0;
    uint64_t packet[5] = {64, 1, 1, 1, 1};
    vb_lock();
    CHECK(vb_boot_start() && vb_p2p_start() == MPI_SUCCESS);
    vb_file_listen();
    struct vb_peer *self = vb_peer_get(0);
    vb_packet_send(self, VB_PACKET_IO + !is_short, packet, is_short ? 8 : sizeof packet, NULL, 0,
                   false);
    VB_WAIT_UNTIL(&vb_main_endpoint, self->failure);
    CHECK_CONTAINS(self->failure, is_short ? "wrong size" : "shared file pointer");
    _exit(0);
}
