#include "ib/connect.h"
#include "boot/boot.h"
#include "util/clock.h"
#include "util/setting.h"
#include <string.h>

#define FIRST_PAUSE (20 * VB_MILLISECOND)
#define LONGEST_PAUSE VB_SECOND
#define NEIGHBOUR_LOOK_UP VB_SECOND // On RoCE, a try blocks for this long if the host is lost.

enum method { BY_PORT, BY_CM, BY_DATAGRAMS };
static int64_t method = BY_PORT;
static const char *const method_names[] = {"auto", "rdmacm", "ud", NULL};
VB_SETTING(method, "IB_CONNECT", VB_CHOICE, .choices = method_names,
           .help = "How to connect: by librdmacm, or by a handshake of datagrams. With auto, "
                   "librdmacm on RoCE where both ends have it.");

static struct vb_ib_card own;
static const char port_closed[] = "the port is closed"; // An obstacle.

bool vb_ib_connect_open(void)
{
    const struct vb_ib_port *port = &vb_ib_first_rail->port;
    vb_trust_start();
    own = (struct vb_ib_card){.address = port->address};
    if (!vb_ib_datagram_open(&own))
        return false;
    bool wants_cm = method == BY_CM || (method == BY_PORT && vb_ib_port_is_roce(port));
    if (wants_cm && !vb_ib_cm_open(&own)) {
        if (method == BY_CM)
            return false;
        vb_ib_cm_close(); // Containers often lack its device file.
        vb_failure_clear();
    }
    vb_ib_liveness_open(&own.listener);
    memcpy(vb_own_card.ib, &own, sizeof own);
    return true;
}

void vb_ib_connect_close(void)
{
    vb_ib_liveness_close();
    vb_ib_cm_close();
    vb_ib_datagram_close();
    memset(vb_own_card.ib, 0, sizeof vb_own_card.ib);
}

bool vb_ib_card_of(const struct vb_ib_link *link, struct vb_ib_card *card)
{
    const struct vb_card *whole_card = vb_directory_card(link->peer->id);
    if (whole_card)
        memcpy(card, whole_card->ib, sizeof *card);
    return whole_card;
}

static bool try_once(struct vb_ib_link *link)
{
    struct vb_ib_card card;
    if (!vb_ib_card_of(link, &card))
        return false;
    if (!card.datagrams.qp_number)
        return vb_fail(false, "it has not opened verbs. Set VERBATIM_TRANSPORT=ib for both jobs.");
    if (!vb_ib_port_can_reach(&vb_ib_first_rail->port, &card.address))
        return false;
    int64_t start = vb_now();
    if (own.cm_port && card.cm_port)
        vb_ib_cm_try(link, &card);
    else
        vb_ib_datagram_try(link, &card);
    vb_ib_watchdog_count(vb_min(vb_now() - start, NEIGHBOUR_LOOK_UP));
    return true;
}

static void try_again(struct vb_timer *timer)
{
    struct vb_ib_link *link = VB_CONTAINER(timer, struct vb_ib_link, timer);
    vb_timer_set(timer, link->retry_pause);
    link->retry_pause = vb_min(2 * link->retry_pause, vb_min(LONGEST_PAUSE, vb_ib_timeout / 16));
    if (!try_once(link))
        vb_ib_link_fail(link);
}

void vb_ib_connect_give_up(struct vb_ib_link *link)
{
    const struct vb_ib_rail *rail = vb_ib_first_rail;
    vb_failure_set("connecting through %s timed out (%s). %s", rail->port.name,
                   link->obstacle ? link->obstacle : "no answer", vb_ib_silence_advice(rail));
    vb_ib_link_fail(link);
}

static void connect_to_self(struct vb_ib_link *link)
{
    struct vb_ib_lane *lane = &link->lanes[0];
    if (vb_ib_lane_open(lane)) {
        struct vb_ib_endpoint endpoint = vb_ib_lane_endpoint(lane);
        struct vb_ib_terms terms = vb_ib_lane_terms(lane);
        terms.rail_count = 1;
        vb_ib_lane_connect_to(lane, &endpoint, &terms);
    }
    if (lane->is_connected)
        vb_ib_link_become_ready(link);
    else
        vb_ib_link_fail(link);
}

void vb_ib_connect(struct vb_ib_link *link)
{
    if (link->peer->id == vb_boot.rank) {
        connect_to_self(link);
        return;
    }
    vb_ib_watchdog_start();
    // Uneven, so that the ranks of an all-to-all do not all try again together.
    link->retry_pause = FIRST_PAUSE + vb_now() % FIRST_PAUSE;
    link->timer.expired = try_again;
    try_again(&link->timer);
}

enum vb_ib_verdict vb_ib_connect_at_port(struct vb_peer *peer, const struct vb_card *card)
{
    struct vb_ib_link *link = vb_ib_link_of(peer);
    if (link->is_ready)
        return VB_IB_WILLING;
    // A call that is under way may be at another port, and keeps its card until it ends.
    const struct vb_card *known = vb_directory_known_card(peer->id);
    if (!link->retry_pause && known && known->port) {
        if (known->port == card->port && link->obstacle == port_closed)
            return VB_IB_PORT_CLOSED;
        vb_directory_set_card(peer->id, card);
        link->obstacle = NULL;
    }
    return vb_ib_link_want(peer)->is_ready ? VB_IB_WILLING : VB_IB_NO_VERDICT;
}

void vb_ib_connect_refuse(struct vb_ib_link *link)
{
    vb_ib_link_break(link);
    // The peer will report the failure, but cannot know its cause.
    vb_warn_once("refused a connection: %s", link->failure);
    vb_ib_link_report(link);
}

// Nothing has failed: the process may be called again, at another port.
static void stop_calling(struct vb_ib_link *link)
{
    if (link->is_ready || link->failure)
        return;
    vb_timer_cancel(&link->timer);
    link->retry_pause = link->lanes[0].silence = link->calls = 0;
    link->obstacle = port_closed;
    vb_ib_stir();
}

void vb_ib_connect_note_refusal(struct vb_ib_link *link, enum vb_ib_verdict verdict)
{
    if (verdict == VB_IB_PORT_CLOSED) {
        stop_calling(link);
        return;
    }
    vb_failure_set("it could not set up its end of the connection to %s. See its own message.",
                   vb_ib_first_rail->port.name);
    vb_ib_link_fail(link);
}
