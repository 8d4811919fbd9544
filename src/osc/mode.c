#include "osc/mode.h"
#include "comm/repair.h"
#include "osc/am.h"
#include "osc/explain.h"
#include "osc/tree.h"
#include "p2p/p2p.h"
#include "p2p/wait.h"

VB_ENDPOINT_COUNTER(changes, "osc_lock_mode_changes", VB_EVENTS,
                    "Times that a large window changed between allowing MPI_Win_lock_all and "
                    "allowing exclusive locks.");

static enum vb_win_mode_kind kind_of(uint64_t number)
{
    return number % 2;
}

static void send_step(struct vb_win *win, int rank, enum vb_win_mode_step step)
{
    struct vb_peer *peer = vb_win_peer(win, rank);
    struct vb_win_mode_packet packet = {win->comm->context, win->mode.number, step};
    if (peer->failure)
        vb_comm_revoke_for(win->comm, vb_peer_error(peer));
    else
        vb_packet_send(peer, VB_PACKET_OSC_MODE, &packet, sizeof packet, NULL, 0, true);
}

static int send_down(struct vb_win *win, enum vb_win_mode_step step)
{
    int children = 0;
    VB_WIN_EACH_CHILD (child, win->rank, win->size) {
        send_step(win, child, step);
        children++;
    }
    return children;
}

static void open_mode(struct vb_win *win, uint64_t number)
{
    struct vb_win_mode *mode = &win->mode;
    changes[win->endpoint->index].value += kind_of(number) != kind_of(mode->number);
    mode->number = number;
    mode->is_closing = false;
    mode->passed_up = 0;
    if (mode->waiters && mode->wanted == kind_of(number)) {
        mode->holders += mode->waiters;
        mode->waiters = 0;
        mode->admissions++;
    }
    send_down(win, VB_WIN_MODE_OPEN);
}

// False at the root, which must act on the step itself. Each leaves a rank once in a mode.
static bool pass_up(struct vb_win *win, enum vb_win_mode_step step)
{
    if (win->rank != 0 && !(win->mode.passed_up & 1 << step))
        send_step(win, vb_win_parent_of(win->rank), step);
    win->mode.passed_up |= 1 << step;
    return win->rank != 0;
}

static void report_if_drained(struct vb_win *win)
{
    const struct vb_win_mode *mode = &win->mode;
    if (mode->is_closing && !mode->holders && !mode->busy_children &&
        !pass_up(win, VB_WIN_MODE_DRAINED))
        open_mode(win, mode->number + 1);
}

static void close_mode(struct vb_win *win)
{
    win->mode.is_closing = true;
    win->mode.busy_children = send_down(win, VB_WIN_MODE_CLOSE);
    report_if_drained(win);
}

static void ask_for_change(struct vb_win *win)
{
    if (!win->mode.is_closing && !pass_up(win, VB_WIN_MODE_CHANGE))
        close_mode(win);
}

static void ask_to_resume(struct vb_win *win)
{
    if (!pass_up(win, VB_WIN_MODE_RESUME))
        open_mode(win, win->mode.number + 2);
}

// For a waiter, who must ask again in each mode. `win->locks` counts the waiters too.
static bool is_admitted(struct vb_win *win, uint64_t admissions)
{
    const struct vb_win_mode *mode = &win->mode;
    if (mode->admissions != admissions)
        return true;
    if (mode->wanted != kind_of(mode->number))
        ask_for_change(win);
    else if (win->locks > mode->waiters)
        ask_to_resume(win);
    return mode->admissions != admissions;
}

int vb_win_mode_enter(struct vb_win *win, enum vb_win_mode_kind kind)
{
    struct vb_win_mode *mode = &win->mode;
    if (vb_likely(kind == kind_of(mode->number) && (!mode->is_closing || mode->holders))) {
        mode->holders++;
        return MPI_SUCCESS;
    }
    uint64_t admissions = mode->admissions;
    int error = MPI_SUCCESS;
    mode->wanted = kind; // A process never wants both at once.
    mode->waiters++;
    VB_WAIT_UNTIL(win->endpoint, is_admitted(win, admissions) || (error = vb_win_failure(win)),
                  .explain = vb_win_explain_global, .subject = win);
    if (mode->admissions != admissions)
        return MPI_SUCCESS;
    mode->waiters--;
    return error;
}

void vb_win_mode_leave(struct vb_win *win)
{
    win->mode.holders--;
    report_if_drained(win);
}

static bool is_parent(const struct vb_win *win, const struct vb_peer *peer)
{
    return win->rank != 0 && peer->id == vb_comm_peer_id(win->comm, vb_win_parent_of(win->rank));
}

static bool is_child(const struct vb_win *win, const struct vb_peer *peer)
{
    VB_WIN_EACH_CHILD (child, win->rank, win->size)
        if (peer->id == vb_comm_peer_id(win->comm, child))
            return true;
    return false;
}

static bool take_from_parent(struct vb_win *win, const struct vb_win_mode_packet *packet)
{
    const struct vb_win_mode *mode = &win->mode;
    if (packet->step == VB_WIN_MODE_CLOSE && !mode->is_closing)
        close_mode(win);
    else if (packet->step == VB_WIN_MODE_OPEN && mode->is_closing)
        open_mode(win, packet->number);
    else
        return false;
    return true;
}

static bool take_from_child(struct vb_win *win, const struct vb_win_mode_packet *packet)
{
    struct vb_win_mode *mode = &win->mode;
    if (packet->number != mode->number) // It has crossed our OPEN.
        return packet->number < mode->number;
    if (packet->step == VB_WIN_MODE_CHANGE) {
        ask_for_change(win);
    } else if (packet->step == VB_WIN_MODE_RESUME && mode->is_closing) {
        ask_to_resume(win);
    } else if (packet->step == VB_WIN_MODE_DRAINED && mode->is_closing && mode->busy_children) {
        mode->busy_children--;
        report_if_drained(win);
    } else {
        return false;
    }
    return true;
}

void vb_win_mode_receive(struct vb_peer *from, uint8_t kind VB_UNUSED, const void *bytes,
                         size_t size VB_UNUSED)
{
    const struct vb_win_mode_packet *packet = bytes;
    struct vb_win *win = vb_win_named_by(from, packet->window);
    if (win && !(is_parent(win, from) ? take_from_parent(win, packet)
                                      : is_child(win, from) && take_from_child(win, packet)))
        vb_peer_reject(from, "a window's change of mode that was out of turn");
}

void vb_win_modes_handle_failure(struct vb_peer *peer)
{
    size_t position = 0;
    for (struct vb_win *win; (win = vb_map_next(&vb_windows, &position));)
        if ((win->mode.is_closing || win->mode.passed_up) &&
            (is_parent(win, peer) || is_child(win, peer)))
            vb_comm_revoke_for(win->comm, vb_peer_error(peer));
}
