// A caller asks to connect. The port's process answers at once if the port is closed, and otherwise
// when it accepts. The caller then confirms, unless it has timed out and withdrawn, so both ends
// see the same outcome.
#include "comm/port.h"
#include "boot/boot.h"
#include "boot/common.h"
#include "boot/trust.h"
#include "comm/packets.h"
#include "p2p/explain.h"
#include "p2p/p2p.h"
#include "p2p/wait.h"
#include "util/clock.h"
#include "util/memory.h"
#include <string.h>

#define SMALLEST_BUFFER 256 // MPI_MAX_PORT_NAME in the MPICH ABI.
_Static_assert(VB_ADDRESS_TEXT_MAX <= MPI_MAX_PORT_NAME, "any name fits ours");

struct connect_request {
    uint64_t port, ticket;
    struct vb_secret pass; // A peer may have come in by another port, and know only this number.
    struct vb_peer_address address;
};

struct reply {
    uint64_t ticket, yes;
};

// Either end's wait for the other's reply.
struct handshake {
    struct vb_list link; // Among the callers that wait at a port: vb_open_ports has such lists.
    struct vb_peer *peer;
    uint64_t ticket;
    bool replied, yes;
};

static struct vb_map handshakes;

static struct vb_key key_of(uint64_t ticket, uint8_t awaited_kind)
{
    return (struct vb_key){ticket, awaited_kind};
}

static void send_reply(struct vb_peer *peer, uint8_t kind, uint64_t ticket, bool yes)
{
    struct reply reply = {ticket, yes};
    // One who is accepted may have to connect again, when the port has been closed.
    struct vb_peer_address own = vb_address_for_other_jobs();
    vb_packet_send(peer, kind, &reply, sizeof reply, &own,
                   kind == VB_PACKET_ANSWER && yes ? sizeof own : 0, true);
}

static struct vb_secret pass_for(struct vb_peer_address of_port, uint64_t ticket)
{
    return vb_secret_derive(of_port.key, "request", ticket);
}

static void receive_request(struct vb_peer *from, uint8_t kind VB_UNUSED, const void *bytes,
                            size_t size VB_UNUSED)
{
    const struct connect_request *request = bytes;
    bool may_enter = vb_leaders_add_address(from->id, &request->address) &&
                     vb_secret_equals(request->pass, pass_for(vb_address_for_port(request->port),
                                                              request->ticket));
    struct vb_list *callers = vb_map_get(&vb_open_ports, vb_key(request->port));
    struct vb_key key = key_of(request->ticket, VB_PACKET_CONFIRM);
    if (!callers || !may_enter || vb_map_get(&handshakes, key)) {
        send_reply(from, VB_PACKET_ANSWER, request->ticket, false);
        return;
    }
    struct handshake *caller = VB_NEW(struct handshake);
    *caller = (struct handshake){.peer = from, .ticket = request->ticket};
    vb_list_append(callers, &caller->link);
    vb_map_put(&handshakes, key, caller);
}

static void drop(struct handshake *caller)
{
    vb_list_remove(&caller->link);
    free(vb_map_remove(&handshakes, key_of(caller->ticket, VB_PACKET_CONFIRM)));
}

static void receive_reply(struct vb_peer *from, uint8_t kind, const void *bytes, size_t size)
{
    const struct reply *reply = bytes;
    struct handshake *handshake = vb_map_get(&handshakes, key_of(reply->ticket, kind));
    if (!handshake || handshake->peer != from)
        return;
    if (size == sizeof *reply + sizeof(struct vb_peer_address))
        vb_leaders_add_address(from->id, (const void *)(reply + 1));
    handshake->replied = true;
    handshake->yes = reply->yes;
    if (kind == VB_PACKET_ANSWER && reply->yes)
        send_reply(from, VB_PACKET_CONFIRM, reply->ticket, true);
    else if (kind == VB_PACKET_CONFIRM && !vb_list_is_empty(&handshake->link))
        drop(handshake); // It has withdrawn before its turn.
}

void vb_port_listen(void)
{
    vb_packet_listen_exclusively(VB_PACKET_CONNECT, receive_request,
                                 sizeof(struct connect_request));
    vb_packet_listen_exclusively(VB_PACKET_ANSWER, receive_reply, sizeof(struct reply));
    vb_packet_listen_exclusively(VB_PACKET_CONFIRM, receive_reply, sizeof(struct reply));
}

void vb_port_open_for_this_host(char name[MPI_MAX_PORT_NAME])
{
    struct vb_named_address named = {vb_directory_name(vb_boot.rank),
                                     vb_address_for_port(vb_random_word() | 1)};
    struct vb_list *callers = VB_NEW(struct vb_list);
    vb_list_init(callers);
    vb_map_put(&vb_open_ports, vb_key(named.address.port), callers);
    VB_EACH_OPEN_TRANSPORT (transport)
        if (transport->shorten_address)
            transport->shorten_address(&named.address);
    vb_address_write(&named, name, SMALLEST_BUFFER);
}

void vb_port_open(char name[MPI_MAX_PORT_NAME])
{
    vb_p2p_open_network(); // If that fails, callers on this host can still come.
    vb_port_open_for_this_host(name);
}

static void refuse_callers(struct vb_list *callers)
{
    VB_LIST_EACH (link, callers) {
        struct handshake *caller = VB_CONTAINER(link, struct handshake, link);
        send_reply(caller->peer, VB_PACKET_ANSWER, caller->ticket, false);
        drop(caller);
    }
    free(callers);
}

static int find_own_port(const char *name, struct vb_key *port)
{
    struct vb_named_address named;
    if (!vb_address_read(name, &named))
        return MPI_ERR_PORT;
    *port = vb_key(named.address.port);
    if (!vb_map_get(&vb_open_ports, *port))
        return vb_fail(MPI_ERR_PORT, "the port has been closed, or another process opened it.");
    return MPI_SUCCESS;
}

int vb_port_close(const char *name)
{
    struct vb_key port;
    int error = find_own_port(name, &port);
    if (!error)
        refuse_callers(vb_map_remove(&vb_open_ports, port));
    return error;
}

void vb_close_all_ports(void)
{
    size_t position = 0;
    for (struct vb_list *callers; (callers = vb_map_next(&vb_open_ports, &position));)
        refuse_callers(callers);
    vb_map_clear(&vb_open_ports);
}

static struct vb_contact contact_for(struct handshake handshake)
{
    return (struct vb_contact){.remote_leader = handshake.peer->id,
                               .setup = {.topic = handshake.ticket}};
}

// One whose address has not come yet cannot be probed, but the launcher may report it.
static struct vb_peer *peer_to_watch(int id)
{
    struct vb_peer *peer = id == VB_ANY_CALLER ? NULL : vb_peer_if_known(id);
    return peer && (peer->failure || vb_directory_known_address(id)) ? peer : NULL;
}

static int accept_error(struct vb_key port, const struct vb_peer *expected, struct vb_comm *comm)
{
    if (!vb_map_get(&vb_open_ports, port))
        return vb_fail(MPI_ERR_PORT, "another thread has closed the port.");
    return expected && expected->failure ? vb_peer_error(expected) : vb_comm_error(comm);
}

struct vb_contact vb_port_accept(const char *name, int expected, struct vb_comm *comm)
{
    struct vb_key port;
    int error = find_own_port(name, &port);
    while (!error) {
        VB_WAIT_UNTIL(
            comm->endpoint,
            (error = accept_error(port, vb_waiter.peer = peer_to_watch(expected), comm)) ||
                !vb_list_is_empty(vb_map_get(&vb_open_ports, port)),
            .explain = vb_explain_by_text, .subject = "a process to connect to its port");
        if (error)
            break;
        struct vb_list *callers = vb_map_get(&vb_open_ports, port);
        struct handshake *caller = VB_CONTAINER(callers->next, struct handshake, link);
        vb_list_detach(&caller->link);
        send_reply(caller->peer, VB_PACKET_ANSWER, caller->ticket, true);
        VB_WAIT_UNTIL(comm->endpoint, caller->replied || caller->peer->failure,
                      .peer = caller->peer);
        struct handshake outcome = *caller;
        drop(caller);
        if (outcome.yes)
            return contact_for(outcome);
    }
    return (struct vb_contact){.error = error};
}

// NULL with vb_failure().
static struct vb_peer *owner_named(const char *name, struct vb_named_address *named)
{
    if (!vb_address_read(name, named))
        return NULL;
    int id = vb_trust_id(named->name);
    if (id < 0)
        return vb_fail(NULL, "the port name does not agree with what is known of its job.");
    vb_leaders_add_address(id, &named->address);
    if (!vb_directory_is_local(id) && !vb_p2p_open_network())
        return vb_fail(NULL, "the port is on another host, %.63s, and %s", named->address.host_name,
                       vb_failure());
    return vb_peer_get(id);
}

struct vb_contact vb_port_meet(const char *ours, const char *theirs, struct vb_comm *comm)
{
    if (strcmp(ours, theirs) >= 0)
        return vb_port_connect(theirs, INT64_MAX, comm);
    struct vb_peer *other = owner_named(theirs, &(struct vb_named_address){0});
    return other ? vb_port_accept(ours, other->id, comm)
                 : (struct vb_contact){.error = MPI_ERR_PORT};
}

// False until it could be sent. Between hosts, a caller at a closed port gets no connection.
static bool try_to_ask(struct handshake *call, const struct vb_peer_address *of_port)
{
    struct vb_peer *owner = call->peer;
    enum vb_port_answer reach = !owner->transport->connect_at_port ? VB_PORT_REACHED
                                : vb_peer_open_transport(owner)
                                    ? owner->transport->connect_at_port(owner, of_port)
                                    : VB_PORT_PENDING;
    call->replied = reach == VB_PORT_CLOSED;
    if (reach != VB_PORT_REACHED)
        return false;
    struct connect_request request = {of_port->port, call->ticket, pass_for(*of_port, call->ticket),
                                      vb_address_for_other_jobs()};
    vb_packet_send(owner, VB_PACKET_CONNECT, &request, sizeof request, NULL, 0, true);
    return true;
}

struct vb_contact vb_port_connect(const char *name, int64_t timeout, struct vb_comm *comm)
{
    struct vb_named_address named;
    struct vb_peer *owner = owner_named(name, &named);
    if (!owner)
        return (struct vb_contact){.error = MPI_ERR_PORT};

    struct handshake call = {.peer = owner, .ticket = vb_random_word()};
    struct vb_stopwatch waited = {0};
    bool is_sent = false;
    vb_map_put(&handshakes, key_of(call.ticket, VB_PACKET_ANSWER), &call);
    VB_WAIT_UNTIL(comm->endpoint,
                  (is_sent = is_sent || try_to_ask(&call, &named.address),
                   call.replied || owner->failure || vb_comm_error(comm) ||
                       vb_stopwatch_read(&waited) > timeout),
                  .peer = owner);
    vb_map_remove(&handshakes, key_of(call.ticket, VB_PACKET_ANSWER));
    if (is_sent && !call.replied)
        send_reply(owner, VB_PACKET_CONFIRM, call.ticket, false);
    if (call.yes)
        return contact_for(call);
    int error = vb_comm_error(comm);
    if (error)
        return (struct vb_contact){.error = error};

    if (call.replied)
        vb_failure_set("%s has closed the port.", vb_peer_text(owner).text);
    else if (owner->failure)
        vb_failure_set("the port's process cannot be reached, so its name may be stale: %s",
                       owner->failure);
    else
        vb_failure_set(
            "%s did not call MPI_Comm_accept within %d s. VERBATIM_CONNECT_TIMEOUT or the "
            "info key \"timeout\" sets how long to wait.",
            vb_peer_text(owner).text, (int)(timeout / VB_SECOND));
    return (struct vb_contact){.error = MPI_ERR_PORT};
}
