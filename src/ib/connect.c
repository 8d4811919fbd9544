#include "ib/connect.h"
#include "boot/boot.h"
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

static struct vb_ib_peer_address own;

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
    vb_liveness_open();
    memcpy(vb_own_address.ib, &own, sizeof own);
    return true;
}

void vb_ib_connect_close(void)
{
    vb_ib_cm_close();
    vb_ib_datagram_close();
    memset(vb_own_address.ib, 0, sizeof vb_own_address.ib);
}

struct vb_ib_peer_address vb_ib_part_of(const struct vb_peer_address *address)
{
    struct vb_ib_peer_address part;
    memcpy(&part, address->ib, sizeof part);
    return part;
}

// An MPI port's name has room for two rails: the first, and the one on the lowest subnet.
void vb_ib_shorten_address(struct vb_peer_address *address)
{
    struct vb_ib_peer_address whole = vb_ib_part_of(address), part = whole;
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
static bool choose_rails(struct vb_ib_connection *connection,
                         const struct vb_ib_peer_address *address)
{
    struct vb_ib_qp *qp = &connection->first;
    struct vb_ib_address *ours = vb_ib.addresses, theirs[VB_RDMA_RAILS_MAX];
    struct vb_ib_rail_pair pairs[VB_RDMA_RAILS_MAX];
    int count = 0;
    for (; count < VB_RDMA_RAILS_MAX && address->rails[count].qp_number; count++)
        theirs[count] = address->rails[count].address;
    vb_ib_pair_rails(ours, vb_ib.rail_count, theirs, count, vb_ib_is_lower_end(connection), pairs);
    int near = pairs[0].own, far = vary_far_end(&ours[near], theirs, count, pairs[0].theirs,
                                                qp->silence / (vb_ib_timeout / 16));
    connection->is_rerouted = far != pairs[0].theirs;
    // A queue pair that a datagram has offered stays, since the peer may have connected to it.
    bool is_by_cm = own.cm_port && address->cm_port && near == 0 && far == 0 &&
                    !connection->datagrams && (connection->cm_id || !qp->verbs);
    if (connection->cm_id && !is_by_cm)
        vb_ib_handshake_drop(connection);
    if (!vb_ib_end_is_open(connection))
        qp->rail = &vb_ib.rails[near];
    connection->far_end = address->rails[far];
    return is_by_cm;
}

static bool do_ends_meet(const struct vb_ib_connection *connection)
{
    return vb_ib_rails_meet(&connection->first.rail->port.address, &connection->far_end.address);
}

void vb_ib_connect_give_up(struct vb_ib_connection *connection)
{
    const struct vb_ib_rail *rail = connection->first.rail;
    const char *advice = vb_ib_silence_advice(rail);
    if (!do_ends_meet(connection))
        advice = "The two have no subnet in common, and no gateway is known to join them. See "
                 "verbatim-info on both hosts, and name ports that reach each other in "
                 "VERBATIM_IB_DEVICES.";
    vb_failure_set("connecting from %s, %s, to %s timed out (%s). %s%s", rail->port.name,
                   vb_ib_address_text(&rail->port.address).text,
                   vb_ib_address_text(&connection->far_end.address).text,
                   connection->last_error ? connection->last_error : "no answer", advice,
                   do_ends_meet(connection) && vb_ib.rail_count > 1
                       ? " VERBATIM_IB_DEVICES chooses other ports."
                       : "");
    vb_ib_connection_fail(connection);
}

static bool try_once(struct vb_ib_connection *connection, struct vb_ib_peer_address address)
{
    const struct vb_ib_qp *qp = &connection->first;
    if (!address.rails[0].qp_number)
        return vb_fail(false,
                       "it has not opened verbs: run verbatim-info on its host. Give both ends the "
                       "same VERBATIM_TRANSPORT, such as shm,tcp, which needs no RDMA device.");
    bool is_by_cm = vb_ib_end_is_connected(connection) ? connection->cm_id != NULL
                                                       : choose_rails(connection, &address);
    if (is_by_cm)
        connection->far_end = address.rails[0];
    if (!vb_ib_port_can_reach(&qp->rail->port, &connection->far_end.address))
        return false;
    int64_t start = vb_now();
    // Where no way was expected, a few tries are proof enough.
    if (connection->last_error == vb_ib_no_route && !do_ends_meet(connection) &&
        qp->silence >= vb_ib_timeout / 16)
        vb_ib_connect_give_up(connection);
    else if (is_by_cm)
        vb_ib_cm_try(connection, &address);
    else
        vb_ib_datagram_try(connection);
    vb_ib_connections.blocked_time += vb_min(vb_now() - start, NEIGHBOUR_LOOK_UP);
    return true;
}

static void try_to_connect(struct vb_timer *timer)
{
    struct vb_ib_connection *connection = VB_CONTAINER(timer, struct vb_ib_connection, retry_timer);
    const struct vb_peer_address *address = vb_peer_address(connection->peer);
    connection->awaits_address = !address;
    if (!address) { // The watchdog counts no silence, since `retry_pause` stays 0.
        vb_ib_connection_follow_failure(connection);
        return;
    }
    // Uneven, so that the ranks of an all-to-all do not all try again together.
    int64_t pause =
        connection->retry_pause ? connection->retry_pause : FIRST_PAUSE + vb_now() % FIRST_PAUSE;
    connection->retry_pause = vb_min(2 * pause, vb_min(LONGEST_PAUSE, vb_ib_timeout / 16));
    timer->expired = try_to_connect;
    vb_timer_set(timer, pause);
    vb_ib_watchdog_start();
    if (!try_once(connection, vb_ib_part_of(address)))
        vb_ib_connection_fail(connection);
}

struct vb_ib_connection *vb_ib_connect(struct vb_peer *peer)
{
    struct vb_ib_connection *connection = vb_ib_connection_of(peer);
    if (connection->failure)
        vb_ib_connection_report(connection);
    else if (!connection->is_established && peer->id == vb_boot.rank)
        vb_ib_datagram_connect_to_self(connection);
    else if (!connection->is_established && !connection->retry_pause)
        try_to_connect(&connection->retry_timer);
    return connection;
}

void vb_ib_address_arrived(struct vb_peer *peer)
{
    if (peer->ib && peer->ib->awaits_address && !peer->ib->failure)
        vb_ib_connect(peer);
}

enum vb_port_answer vb_ib_connect_at_port(struct vb_peer *peer,
                                          const struct vb_peer_address *address)
{
    struct vb_ib_connection *connection = vb_ib_connection_of(peer);
    if (connection->is_established)
        return VB_PORT_REACHED;
    // A call that is under way may be at another MPI port, and keeps its address until it ends.
    const struct vb_peer_address *known = vb_directory_known_address(peer->id);
    if (!connection->retry_pause && known && known->port) {
        if (known->port == address->port && connection->last_error == vb_ib_mpi_port_closed)
            return VB_PORT_CLOSED;
        vb_directory_set_address(peer->id, address);
        connection->last_error = NULL;
    }
    return vb_ib_connect(peer)->is_established ? VB_PORT_REACHED : VB_PORT_PENDING;
}
