// A packet that names no message, or bytes outside one, fails its sender and touches nothing. Each
// case is a process that sends such a packet to itself, while a send of its own is under way.
//
// build: unit
// run: on=host
#include "boot/boot.h"
#include "p2p/transfer.h"
#include "p2p/wait.h"
#include "support/check.h"
#include <sys/wait.h>

#define SIZE 100000

enum id { LIVE, STALE, POINTER, NO_ID };

static const struct bad_packet {
    const char *complaint;
    uint8_t kind;
    enum id id;
    size_t size;
    int64_t rest[8];
} cases[] = {
    {"unknown kind", 200, LIVE, 8, {0}},
    {"wrong size", VB_PACKET_FIN, LIVE, 4, {0}},
    {"wrong size", VB_PACKET_RTS, LIVE, 16, {0}},
    {"not under way", VB_PACKET_FIN, STALE, 8, {0}},
    {"not under way", VB_PACKET_FIN, POINTER, 8, {0}},
    {"not under way", VB_PACKET_CTS, STALE, 32, {1, 0, SIZE}},
    {"not under way", VB_PACKET_DATA, NO_ID, 64, {0}},
    {"outside a message", VB_PACKET_CTS, LIVE, 32, {1, 0, SIZE + 1}},
    {"outside a message", VB_PACKET_CTS, LIVE, 32, {1, -1, SIZE}},
    {"fragment outside", VB_PACKET_FRAGMENT, LIVE, 48, {0, 0, 0, SIZE}}, // At a wrong position.
    {"fragment outside", VB_PACKET_BARE_FRAGMENT, LIVE, 8, {0}},
    {"fragment outside", VB_PACKET_FRAGMENT, NO_ID, 56, {0, 0, 0, 8}},
    {"fragment outside", VB_PACKET_FRAGMENT, NO_ID, 56, {0, 0, 0, VB_EAGER_MAX + 1}},
    {"offer of no bytes", VB_PACKET_OFFER, LIVE, 72, {0, 1, 0, 4096, 4096}},
    {"not pinned", VB_PACKET_ZERO_COPY + 1, LIVE, 24, {1, SIZE}},
};

static void send_to_self(const struct bad_packet *bad)
{
    static char data[SIZE], received[SIZE];
    vb_lock();
    CHECK(vb_boot_start() && vb_p2p_start() == MPI_SUCCESS);
    struct vb_peer *self = vb_peer_get(0);
    struct vb_envelope envelope = {.context = 64};

    struct vb_request *send = vb_isend_to(self, envelope, data, SIZE, vb_type_byte);
    uint64_t stale = ((struct vb_transfer *)send)->id;
    CHECK_EQ(vb_wait(vb_irecv_from(self, envelope, received, SIZE, vb_type_byte), NULL), 0);
    CHECK_EQ(vb_wait(send, NULL), MPI_SUCCESS);

    send = vb_isend_to(self, envelope, data, SIZE, vb_type_byte);
    uint64_t ids[] = {((struct vb_transfer *)send)->id, stale, (uintptr_t)send, 0};
    uint64_t packet[9] = {ids[bad->id]};
    memcpy(packet + 1, bad->rest, sizeof bad->rest);
    if (bad->kind == VB_PACKET_DATA) // After its position, it names a send.
        packet[1] = ids[LIVE];
    vb_packet_send(self, bad->kind, packet, bad->size, NULL, 0, false);
    CHECK_EQ(vb_wait(send, NULL), MPIX_ERR_PROC_FAILED);
    CHECK_CONTAINS(vb_failure(), bad->complaint);
}

int main(void)
{
    for (size_t at = 0; at < LENGTH(cases); at++) {
        test_case("case %zu", at);
        pid_t child = fork();
        if (child == 0) {
            send_to_self(&cases[at]);
            _exit(0);
        }
        int status;
        CHECK_EQ(waitpid(child, &status, 0), child);
        CHECK_EQ(status, 0);
    }
    return 0;
}
