#include "checker/window_log.h"
#include "checker/channel.h"
#include "checker/sampling.h"
#include "p2p/explain.h"
#include "p2p/wait.h"

static struct vb_list unsent = VB_LIST_INIT(unsent);
static int64_t unacknowledged;
static uint64_t drains; // How often that has come to 0.
static void (*take_event)(struct vb_window_partner *, enum vb_window_event, struct vb_reader *);

struct vb_bytes *vb_window_log(struct vb_window_partner *partner, enum vb_window_event event)
{
    if (vb_list_is_empty(&partner->unsent)) {
        vb_list_append(&unsent, &partner->unsent);
        partner->log = vb_wire_begin(VB_TOPIC_WINDOW);
        vb_wire_put(&partner->log, (int64_t)partner->window->context);
        vb_wire_put(&partner->log, partner->window->win->rank);
    }
    vb_wire_put(&partner->log, event);
    return &partner->log;
}

// What another thread has sent may complete this thread's accesses too.
void vb_window_logs_deliver(void)
{
    if (vb_list_is_empty(&unsent) && !unacknowledged)
        return;
    int64_t began = vb_now();
    while (!vb_list_is_empty(&unsent)) {
        struct vb_window_partner *partner =
            VB_CONTAINER(unsent.next, struct vb_window_partner, unsent);
        vb_list_detach(&partner->unsent);
        unacknowledged++;
        vb_channel_send(vb_peer_get(partner->id), &partner->log);
    }
    uint64_t seen = drains;
    vb_end_burst();
    VB_WAIT_UNTIL(&vb_main_endpoint, !unacknowledged || drains != seen || vb_peers.failures,
                  .also = VB_ALL_ENDPOINTS, .peer = &vb_any_peer, .explain = vb_explain_by_text,
                  .subject = "the checkers of its targets");
    vb_sampling_charge(began);
}

// After a failure origins no longer wait, so the order of logs proves nothing.
static void hear_log(struct vb_peer *from, struct vb_reader *message)
{
    struct vb_win *win = vb_map_get(&vb_windows, vb_key((uint64_t)vb_wire_get(message)));
    int rank = win ? vb_wire_get_below(message, win->size) : 0;
    while (win && !vb_peers.failures && vb_wire_has_more(message))
        take_event(vb_window_partner_of(vb_checked_window_of(win), rank),
                   vb_wire_get_below(message, VB_WINDOW_EVENTS), message);
    struct vb_bytes acknowledgement = vb_wire_begin(VB_TOPIC_WINDOW_ACK);
    vb_channel_send(from, &acknowledgement);
}

static void hear_acknowledgement(VB_UNUSED struct vb_peer *from,
                                 VB_UNUSED struct vb_reader *message)
{
    if (--unacknowledged)
        return;
    drains++;
    vb_sleepers_wake(VB_ALL_ENDPOINTS, VB_EVERY_OBJECT);
}

void vb_window_logs_listen(void (*take)(struct vb_window_partner *from, enum vb_window_event event,
                                        struct vb_reader *fields))
{
    take_event = take;
    vb_channel_listen(VB_TOPIC_WINDOW, hear_log);
    vb_channel_listen(VB_TOPIC_WINDOW_ACK, hear_acknowledgement);
}
