// Rank 0 gets rank 1's address only after more than the time limit, and rank 2's never. Its probe
// waits for the first, and it accepts the other's call meanwhile.
//
// build: unit -Wl,--wrap=vb_peer_address
// run: ranks=3 on=ib device=mlx5 VERBATIM_IB_TIMEOUT=1s VERBATIM_IB_CONNECT=ud
// run: ranks=3 on=ib device=mlx5 VERBATIM_IB_TIMEOUT=1s VERBATIM_IB_CONNECT=rdmacm only=full
#include "boot/boot.h"
#include "ib/ib.h"
#include "support/check.h"
#include "util/clock.h"
#include "util/setting.h"

enum { WAITER, LATE, CALLER, RANKS };

static bool is_withheld[RANKS];
static int packets_from[RANKS];

// NOLINTBEGIN(bugprone-reserved-identifier)
const struct vb_peer_address *__real_vb_peer_address(struct vb_peer *peer);

const struct vb_peer_address *__wrap_vb_peer_address(struct vb_peer *peer)
{
    return is_withheld[peer->id] ? NULL : __real_vb_peer_address(peer);
}
// NOLINTEND(bugprone-reserved-identifier)

static void receive(struct vb_peer *from, VB_UNUSED uint8_t kind, VB_UNUSED const void *bytes,
                    VB_UNUSED size_t size)
{
    packets_from[from->id]++;
}

static void progress(void)
{
    if (!vb_ib_transport.poll() && !vb_watch_serve())
        usleep(1000);
    VB_EACH_PEER (peer)
        CHECKF(!peer->failure, "peer %d: %s", peer->id, peer->failure);
}

static void send_to(int id)
{
    while (!vb_ib_transport.send_short(vb_peer_get(id), 0, 0))
        progress();
}

static void wait_for_addresses(void)
{
    struct vb_peer *late = vb_peer_get(LATE);
    vb_ib_transport.probe(late);
    vb_ib_transport.probe(vb_peer_get(CALLER));
    CHECK(!vb_ib_transport.reserve(late, 0));
    for (int64_t end = vb_now() + 3 * vb_ib_timeout / 2; vb_now() < end || !packets_from[CALLER];)
        progress();
    CHECK(!late->ib->is_established);
    is_withheld[LATE] = false;
    vb_ib_transport.address_arrived(vb_peer_get(WAITER)); // It has no connection.
    vb_ib_transport.address_arrived(late);
    while (!late->ib->is_established)
        progress();
    send_to(LATE);
    send_to(CALLER);
}

int main(void)
{
    vb_transports.handler = receive;
    CHECKF(vb_settings_load() && vb_boot_start() && vb_transport_open(&vb_ib_transport) &&
               vb_boot_await_job(),
           "%s", vb_failure());
    is_withheld[LATE] = is_withheld[CALLER] = vb_boot.rank == WAITER;
    if (vb_boot.rank == WAITER)
        wait_for_addresses();
    if (vb_boot.rank == CALLER)
        send_to(WAITER);
    while (vb_boot.rank != WAITER && !packets_from[WAITER])
        progress();
    vb_ib_transport.enter_phase(VB_PHASE_CLOSING);
    while (!vb_ib_transport.is_drained())
        if (!vb_ib_transport.poll())
            vb_watch_serve();
    vb_ib_transport.close();
    return 0;
}
