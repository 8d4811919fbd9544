#include "tcp/budget.h"
#include "boot/boot.h"
#include "boot/directory.h"
#include "tcp/send.h"
#include "util/clock.h"
#include "util/setting.h"
#include <errno.h>

#define LEAST_BUDGET 2
// How long a new connection may wait for its first packet, and an eviction for its other end.
#define GRACE (20 * VB_MILLISECOND)

static int64_t max_connections;
VB_SETTING(max_connections, "TCP_MAX_CONNECTIONS", VB_INTEGER, .max = 1 << 19,
           .help = "How many TCP connections a rank keeps at once, but at least 2. It closes the "
                   "least recently used, and connects again when needed. With 0, half of the hard "
                   "limit on descriptors.");

static uint64_t evictions;
VB_COUNTER(evictions, "tcp_evictions", VB_EVENTS,
           "TCP connections that this rank closed to stay within its budget.");

static int shortage; // The budget while one lasts; else 0.

int vb_tcp_budget(void)
{
    return (int)vb_max(shortage ?: max_connections ?: vb_tcp_sockets_allowed(), LEAST_BUDGET);
}

static int share_for_callers(void)
{
    return (int)vb_min(vb_max(vb_tcp_budget() / 8, 1), 16);
}

bool vb_tcp_may_call(void)
{
    return vb_tcp.sockets < vb_tcp_budget() - share_for_callers();
}

bool vb_tcp_may_answer(void)
{
    return vb_tcp.sockets < vb_tcp_budget();
}

// Each connection gets to carry a packet, so there is progress however tight the budget. One to a
// process that we know only by an MPI port could not be made again.
static bool may_evict(const struct vb_tcp_connection *connection)
{
    const struct vb_peer_address *address = vb_directory_known_address(connection->peer->id);
    bool has_way_back = connection->peer->id < vb_boot.size || (address && !address->port);
    return has_way_back && (connection->is_used || vb_now() - connection->opened_at >= GRACE);
}

static bool evict_one(void)
{
    VB_LIST_EACH (link, &vb_tcp.by_use) {
        struct vb_tcp_connection *connection = VB_CONTAINER(link, struct vb_tcp_connection, link);
        if (may_evict(connection)) {
            vb_tcp_notify(connection, VB_TCP_CLOSE);
            evictions++;
            return true;
        }
    }
    return false;
}

static int excess(void)
{
    int room = share_for_callers();
    for (struct vb_list *link = vb_tcp.waiting.next;
         link != &vb_tcp.waiting && room < 2 * share_for_callers(); link = link->next)
        room++;
    return vb_tcp.sockets + room - vb_tcp_budget();
}

static int64_t last_eviction;

// The peer of an earlier eviction may be stopped.
static void evict_another(struct vb_timer *timer)
{
    if (excess() <= 0)
        return;
    if (vb_now() - last_eviction >= GRACE)
        evict_one();
    vb_timer_set(timer, GRACE);
}

void vb_tcp_make_room(void)
{
    static struct vb_timer timer = {.expired = evict_another};
    int wanted = excess();
    while (wanted > vb_tcp.closing && evict_one())
        last_eviction = vb_now();
    if (wanted > 0 && !vb_timer_is_set(&timer))
        vb_timer_set(&timer, GRACE);
}

static void end_shortage(VB_UNUSED struct vb_timer *timer)
{
    shortage = 0;
}

bool vb_tcp_note_shortage(int error)
{
    static struct vb_timer timer = {.expired = end_shortage};
    if ((error != EMFILE && error != ENFILE) || vb_tcp.sockets < LEAST_BUDGET)
        return false;
    shortage = vb_tcp.sockets;
    vb_timer_set(&timer, VB_SECOND);
    return true;
}
