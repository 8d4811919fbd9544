#include "ib/connect.h"
#include "boot/boot.h"
#include "ib/ib.h"
#include "ib/pairing.h"
#include "ib/subnet.h"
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
const char vb_ib_no_route[] = "no route to that address";

bool vb_ib_connect_open(void)
{
    const struct vb_ib_port *port = &vb_ib_first_rail->port;
    memset(&own, 0, sizeof own);
    for (int index = 0; index < vb_ib.rail_count; index++)
        if (!vb_ib_datagram_open(&vb_ib.rails[index], &own.rails[index]))
            return false;
    bool wants_cm = method == BY_CM || (method == BY_PORT && vb_ib_port_is_roce(port));
    if (wants_cm && !vb_ib_cm_open(&own)) {
        if (method == BY_CM)
            return false;
        vb_ib_cm_close(); // Containers often lack its device file.
        vb_failure_clear();
    }
    vb_ib_liveness_open(&own.listener);
    memcpy(vb_own_address.ib, &own, sizeof own);
    return true;
}

void vb_ib_connect_close(void)
{
    vb_ib_liveness_close();
    vb_ib_cm_close();
    vb_ib_datagram_close();
    memset(vb_own_address.ib, 0, sizeof vb_own_address.ib);
}

bool vb_ib_address_of(const struct vb_ib_link *connection, struct vb_ib_card *address)
{
    const struct vb_peer_address *whole = vb_directory_address(connection->peer->id);
    if (whole)
        memcpy(address, whole->ib, sizeof *address);
    return whole;
}

static int list_rails(const struct vb_ib_card *address, struct vb_ib_address *addresses)
{
    int count = 0;
    for (; count < VB_RDMA_RAILS_MAX && address->rails[count].qp_number; count++)
        addresses[count] = address->rails[count].address;
    return count;
}

void vb_ib_shorten_address(struct vb_peer_address *address)
{
    struct vb_ib_card whole, part;
    memcpy(&whole, address->ib, sizeof whole);
    memcpy(&part, &whole, sizeof part);
    memset(&part.rails[1], 0, sizeof part.rails - sizeof *part.rails);
    int lowest = 0;
    for (int index = 1; index < VB_RDMA_RAILS_MAX && whole.rails[index].qp_number; index++)
        if (vb_ib_subnet_compare(&whole.rails[index].address, &whole.rails[lowest].address) < 0)
            lowest = index;
    if (lowest > 0) { // It takes the room of librdmacm's address.
        part.rails[1] = whole.rails[lowest];
        part.cm_port = 0;
        memset(part.cm_ip, 0, sizeof part.cm_ip);
    }
    memcpy(address->ib, &part, sizeof part);
}

// Gateways on two hosts may lead to separate networks, as in a fabric of two planes. So while a
// call through them gets no answer, it goes to the peer's other subnets in turn.
static int vary_far_end(const struct vb_ib_address *ours, const struct vb_ib_address *theirs,
                        int count, int best, int64_t turn)
{
    int other = (int)((best + turn) % count);
    bool is_worth_a_try = vb_ib_subnet_compare(ours, &theirs[best]) != 0 &&
                          vb_ib_subnet_compare(&theirs[other], &theirs[best]) != 0 &&
                          vb_ib_rails_meet(ours, &theirs[other]);
    return is_worth_a_try ? other : best;
}

// Sets both ends of the first queue pair. True if librdmacm is to connect them.
static bool choose_rails(struct vb_ib_link *connection, const struct vb_ib_card *address)
{
    struct vb_ib_qp *qp = &connection->qps[0];
    struct vb_ib_address ours[VB_RDMA_RAILS_MAX], theirs[VB_RDMA_RAILS_MAX];
    struct vb_ib_rail_pair pairs[VB_RDMA_RAILS_MAX];
    int their_count = list_rails(address, theirs);
    vb_ib_pair_rails(ours, list_rails(&own, ours), theirs, their_count,
                     vb_ib_is_lower_end(connection), pairs);
    int near = pairs[0].own, far = vary_far_end(&ours[near], theirs, their_count, pairs[0].theirs,
                                                qp->silence / (vb_ib_timeout / 16));
    connection->is_rerouted = far != pairs[0].theirs;
    // A queue pair that a datagram has offered stays, since the peer may have connected to it.
    bool is_by_cm = own.cm_port && address->cm_port && near == 0 && far == 0 &&
                    (connection->cm_id || !qp->verbs);
    if (connection->cm_id && !is_by_cm) {
        vb_ib_cm_drop(connection);
        vb_ib_qp_close(qp);
    }
    if (!qp->verbs)
        qp->rail = &vb_ib.rails[near];
    connection->far_end = address->rails[far];
    return is_by_cm;
}

static bool do_ends_meet(const struct vb_ib_link *connection)
{
    return vb_ib_rails_meet(&connection->qps[0].rail->port.address, &connection->far_end.address);
}

static bool explain_giving_up(const struct vb_ib_link *connection)
{
    const struct vb_ib_rail *rail = connection->qps[0].rail;
    const char *advice = vb_ib_silence_advice(rail);
    if (!do_ends_meet(connection))
        advice = "The two have no subnet in common, and no gateway is known to join them. See "
                 "verbatim-info on both hosts, and name ports that reach each other in "
                 "VERBATIM_IB_DEVICES.";
    return vb_fail(false, "connecting from %s, %s, to %s timed out (%s). %s%s", rail->port.name,
                   vb_ib_address_text(&rail->port.address).text,
                   vb_ib_address_text(&connection->far_end.address).text,
                   connection->obstacle ? connection->obstacle : "no answer", advice,
                   do_ends_meet(connection) && vb_ib.rail_count > 1
                       ? " VERBATIM_IB_DEVICES chooses other ports."
                       : "");
}

static bool try_once(struct vb_ib_link *connection)
{
    const struct vb_ib_qp *qp = &connection->qps[0];
    struct vb_ib_card address;
    if (!vb_ib_address_of(connection, &address))
        return false;
    if (!address.rails[0].qp_number)
        return vb_fail(false, "it has not opened verbs. Set VERBATIM_TRANSPORT=ib for both jobs.");
    bool is_by_cm =
        qp->is_connected ? connection->cm_id != NULL : choose_rails(connection, &address);
    if (is_by_cm)
        connection->far_end = address.rails[0];
    if (!vb_ib_port_can_reach(&qp->rail->port, &connection->far_end.address))
        return false;
    // Where no way was expected, a few tries are proof enough.
    if (connection->obstacle == vb_ib_no_route && !do_ends_meet(connection) &&
        qp->silence >= vb_ib_timeout / 16)
        return explain_giving_up(connection);
    int64_t start = vb_now();
    if (is_by_cm)
        vb_ib_cm_try(connection, &address);
    else
        vb_ib_datagram_try(connection);
    vb_ib_watchdog_count(vb_min(vb_now() - start, NEIGHBOUR_LOOK_UP));
    return true;
}

static void try_again(struct vb_timer *timer)
{
    struct vb_ib_link *connection = VB_CONTAINER(timer, struct vb_ib_link, timer);
    vb_timer_set(timer, connection->retry_pause);
    connection->retry_pause =
        vb_min(2 * connection->retry_pause, vb_min(LONGEST_PAUSE, vb_ib_timeout / 16));
    if (!try_once(connection))
        vb_ib_connection_fail(connection);
}

void vb_ib_connect_give_up(struct vb_ib_link *connection)
{
    explain_giving_up(connection);
    vb_ib_connection_fail(connection);
}

static void connect_to_self(struct vb_ib_link *connection)
{
    struct vb_ib_qp *qp = &connection->qps[0];
    if (vb_ib_qp_open(qp)) {
        struct vb_ib_qp_address qp_address = vb_ib_qp_address(qp);
        struct vb_ib_qp_info info = vb_ib_qp_info(qp);
        vb_ib_qp_connect_to(qp, &qp_address, &info);
    }
    if (qp->is_connected)
        vb_ib_connection_become_ready(connection);
    else
        vb_ib_connection_fail(connection);
}

void vb_ib_connect(struct vb_ib_link *connection)
{
    if (connection->peer->id == vb_boot.rank) {
        connect_to_self(connection);
        return;
    }
    vb_ib_watchdog_start();
    // Uneven, so that the ranks of an all-to-all do not all try again together.
    connection->retry_pause = FIRST_PAUSE + vb_now() % FIRST_PAUSE;
    connection->timer.expired = try_again;
    try_again(&connection->timer);
}

enum vb_ib_status vb_ib_connect_at_port(struct vb_peer *peer, const struct vb_peer_address *address)
{
    struct vb_ib_link *connection = vb_ib_connection_of(peer);
    if (connection->is_ready)
        return VB_IB_ACCEPTED;
    // A call that is under way may be at another port, and keeps its peer address until it ends.
    const struct vb_peer_address *known = vb_directory_known_address(peer->id);
    if (!connection->retry_pause && known && known->port) {
        if (known->port == address->port && connection->obstacle == port_closed)
            return VB_IB_MPI_PORT_CLOSED;
        vb_directory_set_address(peer->id, address);
        connection->obstacle = NULL;
    }
    return vb_ib_connection_want(peer)->is_ready ? VB_IB_ACCEPTED : VB_IB_PENDING;
}

// The ends choose differently if one knows the other only from a port's name, or has rerouted.
bool vb_ib_connect_keeps_own_way(struct vb_ib_link *connection, struct vb_ib_rail *rail)
{
    struct vb_ib_qp *qp = &connection->qps[0];
    bool is_calling =
        connection->cm_id ? connection->cm_is_caller : qp->verbs && connection->retry_pause;
    if (connection->is_ready || (qp->is_connected && !connection->cm_id) ||
        (is_calling && vb_ib_is_lower_end(connection)))
        return true;
    vb_ib_cm_drop(connection);
    vb_ib_qp_close(qp);
    qp->rail = rail;
    return false;
}

void vb_ib_connect_refuse(struct vb_ib_link *connection)
{
    vb_ib_connection_break(connection);
    // The peer will report the failure, but cannot know its cause.
    vb_warn_once("refused a connection: %s", connection->failure);
    vb_ib_connection_report(connection);
}

// Nothing has failed: the process may be called again, at another port.
static void stop_calling(struct vb_ib_link *connection)
{
    if (connection->is_ready || connection->failure)
        return;
    vb_timer_cancel(&connection->timer);
    connection->retry_pause = connection->qps[0].silence = connection->calls = 0;
    connection->obstacle = port_closed;
    vb_ib_note_activity();
}

void vb_ib_connect_note_refusal(struct vb_ib_link *connection, enum vb_ib_status status)
{
    if (status == VB_IB_MPI_PORT_CLOSED) {
        stop_calling(connection);
        return;
    }
    vb_failure_set("it could not set up its end of the connection to %s. See its own message.",
                   connection->qps[0].rail->port.name);
    vb_ib_connection_fail(connection);
}
