// src/ib alone, as seen by a slow rank 0 whose peers have all gone before it looks. Nothing that
// reached it is dropped, and only a peer that had not finalised counts as failed. No peer closes.
//
// build: unit
// run: ranks=4 on=ib device=real,mlx5 VERBATIM_IB_TIMEOUT=1s sanitize=no args=declared datagrams=no
// run: ranks=4 on=ib device=mlx5 VERBATIM_IB_TIMEOUT=1s sanitize=no args=broken datagrams=no
#include "boot/boot.h"
#include "boot/directory.h"
#include "ib/ib.h"
#include "support/check.h"
#include "util/setting.h"
#include <sched.h>
#include <signal.h>

enum { SLOW, FINALIZES, RESUMES, FAILS, RANKS };

#define PACKETS 24 // More than one poll takes in, and fewer than the credits.
#define SIZE 2000  // Too long to share a send.

static int packets_from[RANKS];
static pid_t pids[RANKS];

static void receive(struct vb_peer *from, VB_UNUSED uint8_t kind, const void *bytes,
                    VB_UNUSED size_t size)
{
    memcpy(&pids[from->id], bytes, sizeof(pid_t));
    packets_from[from->id]++;
}

static void progress(void)
{
    if (!vb_ib_transport.poll() && !vb_watch_serve())
        sched_yield();
}

static void send_pid(int to)
{
    pid_t *room;
    while (!(room = vb_ib_transport.reserve(vb_peer_get(to), SIZE)))
        progress();
    *room = getpid();
    vb_ib_transport.commit(vb_peer_get(to), 0, SIZE, false);
}

static void drain(enum vb_phase phase)
{
    vb_ib_transport.enter_phase(phase);
    while (!vb_ib_transport.is_drained())
        progress();
}

static void send_and_vanish(void)
{
    send_pid(SLOW);
    while (!packets_from[SLOW])
        progress();
    if (vb_boot.rank == RESUMES) {
        drain(VB_PHASE_FINALIZED);
        vb_ib_transport.enter_phase(VB_PHASE_RUNNING);
    }
    for (int count = 1; count < PACKETS; count++)
        send_pid(SLOW);
    drain(VB_PHASE_CLOSING);
    if (vb_boot.rank == FINALIZES)
        drain(VB_PHASE_FINALIZED);
    _exit(0);
}

static void let_peers_go(void)
{
    for (int id = 1; id < RANKS; id++)
        while (!packets_from[id])
            progress();
    for (int id = 1; id < RANKS; id++)
        send_pid(id);
    for (int id = 1; id < RANKS; id++)
        while (kill(pids[id], 0) == 0)
            usleep(1000);
}

static void await_closing(int id)
{
    while (vb_peer_get(id)->ib->first.verbs)
        if (!vb_watch_serve())
            usleep(1000);
}

int main(VB_UNUSED int argc, char **argv)
{
    vb_transports.handler = receive;
    CHECKF(vb_settings_load() && vb_boot_start() && vb_transport_open(&vb_ib_transport) &&
               vb_boot_await_job(),
           "%s", vb_failure());
    if (vb_boot.rank != SLOW)
        send_and_vanish();
    let_peers_go();
    // As if their acknowledgements had been lost.
    send_pid(FINALIZES);
    send_pid(RESUMES);

    if (strcmp(argv[1], "declared") == 0) {
        vb_peer_fail(vb_peer_get(FAILS), "the launcher says so.");
        vb_ib_transport.disconnect(vb_peer_get(FAILS));
    } else {
        vb_ib_connection_break(vb_peer_get(FAILS)->ib);
        await_closing(FAILS);
    }
    for (int id = 1; id < RANKS; id++)
        CHECK_EQ(packets_from[id], PACKETS);

    await_closing(FINALIZES);
    await_closing(RESUMES);
    CHECK(vb_peer_get(RESUMES)->failure);
    CHECK(!vb_peer_get(FINALIZES)->failure);
    test_case("waiting for a peer that has left");
    vb_ib_transport.probe(vb_peer_get(FINALIZES));
    CHECK_CONTAINS(vb_peer_get(FINALIZES)->failure, "it has finalised MPI");
    vb_ib_transport.close();
    return 0;
}
