#include "transport/peer.h"
#include "boot/boot.h"
#include "boot/directory.h"
#include "util/clock.h"
#include "util/event.h"
#include "util/memory.h"
#include <stdio.h>

struct vb_peers vb_peers;

VB_EVENT(failed, "peer_failed", "A peer was found to have failed.", "peer");

static struct vb_peer *add_peer(int index, int id, struct vb_transport *transport)
{
    struct vb_peer_table *table = &vb_peers.on[index];
    struct vb_peer *peer = vb_alloc_apart(sizeof *peer);
    *peer = (struct vb_peer){.transport = transport,
                             .endpoint = vb_transports.endpoints[index],
                             .next = table->first,
                             .main = peer,
                             .id = id,
                             .endpoint_index = index};
    vb_list_init(&peer->backlog);
    vb_rank_table_put(&table->by_id, vb_boot.size, id, peer);
    return table->first = peer;
}

static void follow_failure(struct vb_peer *peer)
{
    if ((peer->failure = peer->main->failure))
        peer->blocked |= VB_BLOCKED_BY_FAILURE;
}

static void choose_transport(struct vb_peer *sibling)
{
    struct vb_transport *shared = sibling->main->transport;
    bool is_served =
        shared->serves_sibling && vb_transport_open(shared) && shared->serves_sibling(sibling);
    sibling->transport =
        is_served ? shared : vb_transports.multiplexer(shared, sibling->endpoint_index);
}

static struct vb_transport *due_transport(const struct vb_peer *main)
{
    return main->called_by && !vb_directory_is_local(main->id) ? main->called_by
                                                               : vb_transport_to(main->id);
}

static bool must_choose_again(const struct vb_peer *main)
{
    return vb_transports.rows && main->transport != due_transport(main);
}

void vb_peer_choose_transport(struct vb_peer *main)
{
    if (!must_choose_again(main))
        return;
    struct vb_transport *former = main->transport;
    main->transport = due_transport(main);
    if (former->forget && !main->transport->is_local)
        former->forget(main);
    vb_watch_note_work(); // For its backlog.
    VB_EACH_SIBLING (peer, main) {
        peer->takes_short_packets = false;
        if (peer != main)
            choose_transport(peer);
    }
}

static void choose_for_all(VB_UNUSED struct vb_timer *timer)
{
    VB_EACH_PEER (peer)
        vb_peer_choose_transport(peer);
}

// Its callback has all locks.
static struct vb_timer choice_timer = {.expired = choose_for_all};

bool vb_peer_note_call(struct vb_peer *main, struct vb_transport *transport)
{
    main->called_by = transport;
    if (vb_holds(VB_ALL_ENDPOINTS))
        vb_peer_choose_transport(main);
    else if (must_choose_again(main))
        vb_timer_set(&choice_timer, 0);
    return !must_choose_again(main);
}

struct vb_peer *vb_peer_make(int index, int id)
{
    struct vb_peer *main = vb_peer_if_known(id) ?: add_peer(0, id, vb_transport_to(id));
    if (index == 0)
        return main;
    struct vb_peer *sibling = add_peer(index, id, main->transport);
    sibling->main = main;
    sibling->next_sibling = main->next_sibling;
    main->next_sibling = sibling;
    follow_failure(sibling);
    sibling->is_closed = main->is_closed;
    choose_transport(sibling);
    vb_endpoint_use(index);
    return sibling;
}

bool vb_peer_open_transport(struct vb_peer *peer)
{
    vb_lock_process();
    if (!vb_transport_open(peer->transport))
        vb_peer_fail(peer, "%s", vb_failure());
    return peer->transport->is_open;
}

static void take_address(int id, const char *failure)
{
    struct vb_peer *peer = vb_peer_get(id);
    if (failure)
        vb_peer_fail(peer, "%s", failure);
    vb_peer_choose_transport(peer);
    VB_EACH_OPEN_TRANSPORT (transport)
        if (transport->address_arrived)
            transport->address_arrived(peer);
}

const struct vb_peer_address *vb_peer_address(struct vb_peer *peer)
{
    vb_lock_process();
    if (!peer->failure && !vb_directory_request(peer->id, take_address))
        vb_peer_fail(peer, "%s", vb_failure());
    if (!must_choose_again(peer->main))
        return vb_directory_known_address(peer->id);
    if (!vb_timer_is_set(&choice_timer)) // Whoever fetched the address may have had no handler.
        vb_timer_set(&choice_timer, 0);
    return NULL;
}

void vb_peer_probe(struct vb_peer *peer)
{
    vb_lock_process();
    peer = peer->main;
    if (!peer->failure && peer->transport->probe && vb_peer_open_transport(peer))
        peer->transport->probe(peer);
}

void vb_peer_fail_siblings(struct vb_peer *main)
{
    vb_lock_process();
    VB_EACH_SIBLING (peer, main)
        if (vb_holds(vb_endpoint_bit(peer->endpoint_index)))
            follow_failure(peer);
}

void vb_peer_fail(struct vb_peer *peer, const char *format, ...)
{
    vb_lock_process();
    struct vb_peer *main = peer->main;
    if (!main->failure) {
        char cause[VB_DIAGNOSTIC_MAX];
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(cause, sizeof cause, format, arguments);
        va_end(arguments);
        main->failure = vb_format("%s", cause);
        vb_peers.failures++;
        vb_event_raise(failed, peer->id);
        vb_watch_note_work();
    }
    vb_peer_fail_siblings(main);
}

void vb_peer_reject(struct vb_peer *peer, const char *what_it_sent)
{
    vb_peer_fail(peer,
                 "it sent %s. Look for a stray write in the program, or else please report this.",
                 what_it_sent);
}

// A message is worth a short wait, as for a peer that has failed before we ever spoke to it.
static const char *host_name_of(int id)
{
    if (vb_directory_is_local(id))
        return vb_own_address.host_name;
    if (!vb_directory_known_address(id) && vb_directory_request(id, NULL))
        vb_directory_await(250 * VB_MILLISECOND);
    const struct vb_peer_address *address = vb_directory_known_address(id);
    return address ? address->host_name : "an unknown host";
}

struct vb_peer_text vb_peer_text(const struct vb_peer *peer)
{
    vb_lock_process();
    struct vb_name name = vb_directory_name(peer->id);
    struct vb_peer_text peer_text;
    snprintf(peer_text.text, sizeof peer_text.text, "rank %d%s on %s", name.rank,
             name.job == vb_boot.job ? "" : " of another job", host_name_of(peer->id));
    return peer_text;
}
