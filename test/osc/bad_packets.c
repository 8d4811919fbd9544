// An active message that breaks the protocol fails its sender, one that reaches outside the window
// is refused, and neither touches anything. Each case is a process that sends one to itself.
//
// build: static
// run: on=host
#include "osc/lease.h"
#include "p2p/wait.h"
#include "support/mpi_check.h"
#include <sys/wait.h>

#define INT VB_ELEMENT_ID(MPI_INT)

static const struct bad_packet {
    const char *complaint; // NULL for a refusal.
    struct vb_am_request header;
    size_t body;
    uint8_t kind; // If it is no request.
} cases[] = {
    {NULL, {.op = VB_OP_PUT, .address = 57, .bytes = 8}, 8, 0},
    {NULL, {.op = VB_OP_PUT, .address = -1, .bytes = 8}, 8, 0},
    {"malformed", {.op = VB_OP_PUT, .bytes = 16}, 8, 0},
    {"malformed", {.op = VB_OP_PUT, .bytes = 8, .layout_size = 128}, 136, 0},
    {"malformed", {.op = VB_OP_GET, .bytes = UINT16_MAX, .id = 1}, 0, 0},
    {"malformed", {.op = VB_OP_COMPARE_SWAP, .bytes = 32}, 64, 0},
    {"malformed", {.op = VB_OP_SUM, .element = INT, .bytes = 6}, 6, 0},
    {"malformed", {.op = VB_OP_MINLOC, .element = INT, .bytes = 8}, 8, 0},
    {"malformed", {.op = 200, .element = INT, .bytes = 8}, 8, 0},
    {"malformed", {.type = VB_AM_STORE, .address = VB_SYNC_RECORDS}, 0, 0},
    {"malformed", {.type = VB_AM_READ, .value = -1}, 0, 0},
    {"malformed", {.type = VB_AM_STATE, .address = 1}, 0, 0},
    {"malformed", {.type = VB_AM_RECORD}, 0, 0},
    {"malformed", {.type = 200}, 0, 0},
    {"not asked for", {.type = VB_AM_ACK, .id = 1}, 0, 0},
    // These have the id as their step.
    {"lease that was not", {.id = VB_LEASE_RETURN}, 0, VB_PACKET_OSC_LEASE},
    {"lease that was not", {.id = 200}, 0, VB_PACKET_OSC_LEASE},
    {"out of turn", {0}, 0, VB_PACKET_OSC_MODE},
};

static void send_to_self(struct bad_packet bad)
{
    static char memory[192], zeros[192], body[192];
    MPI_Win handle;
    CHECK_OK(MPI_Init(NULL, NULL));
    CHECK_OK(MPI_Win_create(memory + 64, 64, 1, MPI_INFO_NULL, MPI_COMM_SELF, &handle));
    vb_lock();
    struct vb_win *win = (struct vb_win *)handle;
    const struct vb_target *self = vb_target_of(win, 0);
    bad.header.window = win->comm->context;
    uint64_t words[] = {win->comm->context, bad.header.id, bad.header.id};
    if (bad.kind)
        vb_packet_send(self->peer, bad.kind, words, sizeof words, NULL, 0, false);
    else
        vb_packet_send(self->peer, VB_PACKET_OSC_REQUEST, &bad.header, sizeof bad.header,
                       memset(body, 1, sizeof body), bad.body, false);
    VB_WAIT_UNTIL(win->endpoint, self->refused || self->peer->failure);
    CHECK_CONTAINS(self->refused ? "refused" : self->peer->failure,
                   bad.complaint ? bad.complaint : "refused");
    CHECK_BYTES(memory, zeros, sizeof memory);
}

int main(void)
{
    for (size_t at = 0; at < LENGTH(cases); at++) {
        test_case("case %zu", at);
        int status;
        if (fork() == 0) {
            send_to_self(cases[at]);
            _exit(0);
        }
        CHECK(wait(&status) > 0 && status == 0);
    }
    return 0;
}
