// A caller knocks. The port's process answers at once if the port is closed, and otherwise when it
// accepts. The caller then confirms, unless it has lost patience and withdrawn, so both ends see
// the same outcome.
#include "comm/port.h"
#include "boot/address_text.h"
#include "boot/boot.h"
#include "boot/common.h"
#include "boot/trust.h"
#include "comm/packets.h"
#include "p2p/p2p.h"
#include "p2p/wait.h"
#include "util/clock.h"
#include "util/memory.h"
#include <string.h>

#define SMALLEST_BUFFER 256 // MPI_MAX_PORT_NAME in the MPICH ABI.
_Static_assert(VB_ADDRESS_TEXT_MAX <= MPI_MAX_PORT_NAME, "any name fits ours");

struct knock {
    uint64_t port, ticket;
    struct vb_secret pass; // A peer may have come in by another port, and know only this number.
    struct vb_peer_address card;
};

struct reply {
    uint64_t ticket, yes;
};

struct caller {
    struct vb_list link;
    struct vb_peer *peer;
    uint64_t ticket;
};

// Someone who waits for a reply.
struct expectation {
    bool replied, yes;
};

// Our own call at a port.
struct call {
    struct vb_peer *owner;
    struct vb_comm *comm;
    int64_t patience;
    struct vb_stopwatch waited;
    struct expectation answer;
};

// vb_open_ports has a list of callers for each port.
static struct vb_map answers, confirmations; // From tickets to expectations.

static void send_reply(struct vb_peer *peer, uint8_t kind, uint64_t ticket, bool yes)
{
    struct reply reply = {ticket, yes};
    vb_packet_send(peer, kind, &reply, sizeof reply, NULL, 0, true);
}

static struct vb_secret pass_for(struct vb_peer_address of_port, uint64_t ticket)
{
    return vb_secret_derive(of_port.key, "knock", ticket);
}

static void receive_knock(struct vb_peer *from, uint8_t kind VB_UNUSED, const void *bytes,
                          size_t size VB_UNUSED)
{
    const struct knock *knock = bytes;
    bool may_enter =
        vb_bridge_add_address(from->id, &knock->card) &&
        vb_secret_equals(knock->pass, pass_for(vb_address_for_port(knock->port), knock->ticket));
    struct vb_list *callers = vb_map_get(&vb_open_ports, vb_key(knock->port));
    if (!callers || !may_enter) {
        send_reply(from, VB_PACKET_ANSWER, knock->ticket, false);
        return;
    }
    struct caller *caller = VB_NEW(struct caller);
    *caller = (struct caller){.peer = from, .ticket = knock->ticket};
    vb_list_append(callers, &caller->link);
}
VB_PACKET_RECEIVER(VB_PACKET_KNOCK, receive_knock);

static void receive_reply(struct vb_peer *from, uint8_t kind, const void *bytes,
                          size_t size VB_UNUSED)
{
    const struct reply *reply = bytes;
    bool is_answer = kind == VB_PACKET_ANSWER;
    struct expectation *expectation =
        vb_map_get(is_answer ? &answers : &confirmations, vb_key(reply->ticket));
    if (!expectation)
        return;
    *expectation = (struct expectation){true, reply->yes};
    if (is_answer && reply->yes)
        send_reply(from, VB_PACKET_CONFIRM, reply->ticket, true);
}
VB_PACKET_RECEIVER(VB_PACKET_ANSWER, receive_reply);
VB_PACKET_RECEIVER(VB_PACKET_CONFIRM, receive_reply);

static void receive_withdrawal(struct vb_peer *from VB_UNUSED, uint8_t kind VB_UNUSED,
                               const void *bytes, size_t size VB_UNUSED)
{
    const struct knock *knock = bytes; // Only its port and ticket.
    struct expectation *confirmation = vb_map_get(&confirmations, vb_key(knock->ticket));
    if (confirmation)
        confirmation->replied = true;
    struct vb_list *callers = vb_map_get(&vb_open_ports, vb_key(knock->port));
    if (!callers)
        return;
    VB_LIST_EACH (link, callers) {
        struct caller *caller = VB_CONTAINER(link, struct caller, link);
        if (caller->ticket == knock->ticket) {
            vb_list_remove(link);
            free(caller);
            return;
        }
    }
}
VB_PACKET_RECEIVER(VB_PACKET_WITHDRAW, receive_withdrawal);

void vb_port_open(char name[MPI_MAX_PORT_NAME])
{
    vb_p2p_open_network(); // Without a device, callers on this host can still come.
    struct vb_named_address address = {vb_directory_name(vb_boot.rank),
                                       vb_address_for_port(vb_random_word() | 1)};
    struct vb_list *callers = VB_NEW(struct vb_list);
    vb_list_init(callers);
    vb_map_put(&vb_open_ports, vb_key(address.card.port), callers);
    VB_EACH_OPEN_TRANSPORT (transport)
        if (transport->shorten_address)
            transport->shorten_address(&address.card);
    vb_address_write(&address, name, SMALLEST_BUFFER);
}

static void turn_away(struct vb_list *callers)
{
    VB_LIST_EACH (link, callers) {
        struct caller *caller = VB_CONTAINER(link, struct caller, link);
        send_reply(caller->peer, VB_PACKET_ANSWER, caller->ticket, false);
        free(caller);
    }
    free(callers);
}

static int find_own_port(const char *name, struct vb_key *port)
{
    struct vb_named_address address;
    if (!vb_address_read(name, &address))
        return MPI_ERR_PORT;
    *port = vb_key(address.card.port);
    if (!vb_map_get(&vb_open_ports, *port))
        return vb_fail(MPI_ERR_PORT, "the port has been closed, or another process opened it.");
    return MPI_SUCCESS;
}

int vb_port_close(const char *name)
{
    struct vb_key port;
    int error = find_own_port(name, &port);
    if (!error)
        turn_away(vb_map_remove(&vb_open_ports, port));
    return error;
}

void vb_close_all_ports(void)
{
    size_t position = 0;
    for (struct vb_list *callers; (callers = vb_map_next(&vb_open_ports, &position));)
        turn_away(callers);
    vb_map_clear(&vb_open_ports);
}

static struct vb_bridge bridge_for(const struct vb_peer *peer, uint64_t ticket)
{
    return (struct vb_bridge){.remote_leader = peer->id, .talk = {.topic = ticket}};
}

static bool caller_confirms(struct caller caller)
{
    struct expectation confirmation = {0};
    vb_map_put(&confirmations, vb_key(caller.ticket), &confirmation);
    send_reply(caller.peer, VB_PACKET_ANSWER, caller.ticket, true);
    VB_WAIT_UNTIL(&vb_main_endpoint, confirmation.replied || caller.peer->failure,
                  .peer = caller.peer);
    vb_map_remove(&confirmations, vb_key(caller.ticket));
    return confirmation.yes;
}

// One whose address has not come yet cannot be probed, but the launcher may report it.
static struct vb_peer *peer_to_watch(int id)
{
    struct vb_peer *peer = id == VB_ANY_CALLER ? NULL : vb_peer_if_known(id);
    return peer && (peer->failure || vb_directory_known_address(id)) ? peer : NULL;
}

static int obstacle(struct vb_key port, const struct vb_peer *expected, struct vb_comm *comm)
{
    if (!vb_map_get(&vb_open_ports, port))
        return vb_fail(MPI_ERR_PORT, "another thread has closed the port.");
    return expected && expected->failure ? vb_peer_error(expected) : vb_comm_error(comm);
}

struct vb_bridge vb_port_accept(const char *name, int expected, struct vb_comm *comm)
{
    struct vb_key port;
    int error = find_own_port(name, &port);
    while (!error) {
        VB_WAIT_UNTIL(&vb_main_endpoint,
                      (error = obstacle(port, vb_waiter.peer = peer_to_watch(expected), comm)) ||
                          !vb_list_is_empty(vb_map_get(&vb_open_ports, port)));
        if (error)
            break;
        struct vb_list *callers = vb_map_get(&vb_open_ports, port);
        struct caller *first = VB_CONTAINER(callers->next, struct caller, link), caller = *first;
        vb_list_remove(&first->link);
        free(first);
        if (caller_confirms(caller))
            return bridge_for(caller.peer, caller.ticket);
    }
    return (struct vb_bridge){.error = error};
}

// NULL with vb_failure().
static struct vb_peer *owner_of(const struct vb_named_address *address)
{
    int id = vb_trust_id(address->name);
    if (id < 0)
        return vb_fail(NULL, "the port name does not agree with what is known of its job.");
    vb_bridge_add_address(id, &address->card);
    if (!vb_directory_is_local(id) && !vb_p2p_open_network())
        return vb_fail(NULL, "the port is on another host, %.63s, and %s", address->card.host_name,
                       vb_failure());
    return vb_peer_get(id);
}

static struct vb_peer *owner_named(const char *name, struct vb_named_address *address)
{
    return vb_address_read(name, address) ? owner_of(address) : NULL;
}

struct vb_bridge vb_port_meet(const char *ours, const char *theirs, struct vb_comm *comm)
{
    if (strcmp(ours, theirs) >= 0)
        return vb_port_connect(theirs, INT64_MAX, comm);
    struct vb_peer *other = owner_named(theirs, &(struct vb_named_address){0});
    return other ? vb_port_accept(ours, other->id, comm)
                 : (struct vb_bridge){.error = MPI_ERR_PORT};
}

// Between hosts, a caller at a closed port gets no link to knock over.
static bool has_link(struct vb_peer *owner, const struct vb_peer_address *of_port,
                     struct expectation *answer)
{
    if (!owner->transport->connect_at_port)
        return true;
    enum vb_port_answer reach = vb_peer_open_transport(owner)
                                    ? owner->transport->connect_at_port(owner, of_port)
                                    : VB_PORT_PENDING;
    answer->replied = reach == VB_PORT_CLOSED;
    return reach == VB_PORT_REACHED;
}

static bool is_over(struct call *call)
{
    return call->answer.replied || call->owner->failure || vb_comm_error(call->comm) ||
           vb_stopwatch_read(&call->waited) > call->patience;
}

static void knock_and_wait(struct call *call, const struct vb_peer_address *of_port,
                           uint64_t ticket)
{
    struct knock knock = {of_port->port, ticket, pass_for(*of_port, ticket),
                          vb_address_for_other_jobs()};
    vb_map_put(&answers, vb_key(ticket), &call->answer);
    vb_packet_send(call->owner, VB_PACKET_KNOCK, &knock, sizeof knock, NULL, 0, true);
    VB_WAIT_UNTIL(&vb_main_endpoint, is_over(call), .peer = call->owner);
    vb_map_remove(&answers, vb_key(ticket));
    if (!call->answer.replied)
        vb_packet_send(call->owner, VB_PACKET_WITHDRAW, &knock, offsetof(struct knock, pass), NULL,
                       0, true);
}

struct vb_bridge vb_port_connect(const char *name, int64_t patience, struct vb_comm *comm)
{
    struct vb_named_address address;
    struct vb_peer *owner = owner_named(name, &address);
    if (!owner)
        return (struct vb_bridge){.error = MPI_ERR_PORT};

    uint64_t ticket = vb_random_word();
    struct call call = {.owner = owner, .comm = comm, .patience = patience};
    bool may_knock;
    VB_WAIT_UNTIL(&vb_main_endpoint,
                  (may_knock = has_link(owner, &address.card, &call.answer)) || is_over(&call),
                  .peer = owner);
    if (may_knock)
        knock_and_wait(&call, &address.card, ticket);
    if (call.answer.yes)
        return bridge_for(owner, ticket);
    int trouble = vb_comm_error(comm);
    if (trouble)
        return (struct vb_bridge){.error = trouble};

    if (call.answer.replied)
        vb_failure_set("%s has closed the port.", vb_peer_text(owner).text);
    else if (owner->failure)
        vb_failure_set("the port's process cannot be reached, so its name may be stale: %s",
                       owner->failure);
    else
        vb_failure_set(
            "%s did not call MPI_Comm_accept within %d s. VERBATIM_CONNECT_TIMEOUT or the "
            "info key \"timeout\" sets how long to wait.",
            vb_peer_text(owner).text, (int)(patience / VB_SECOND));
    return (struct vb_bridge){.error = MPI_ERR_PORT};
}
