#include "osc/explain.h"
#include "osc/target.h"

enum { ALL_TARGETS = -1 };

static void explain_held(struct vb_report *report, const struct vb_win *win)
{
    if (win->holds_global || win->mode.holders)
        vb_report_item(report, VB_HOLDS_LOCK, win->comm->context, ALL_TARGETS);
    if (win->epoch == VB_EPOCH_LOCK_ALL)
        vb_report_line(report, "holds a lock on all of %s", vb_origin_text(win->comm).text);
    for (const struct vb_target *target = win->newest_target; target; target = target->older) {
        if (target->holds_ticket)
            vb_report_item(report, VB_HOLDS_LOCK, win->comm->context, target->rank);
        if (target->epoch & (VB_EPOCH_SHARED | VB_EPOCH_EXCLUSIVE))
            vb_report_line(report, "holds %s lock on target %d of %s",
                           target->epoch == VB_EPOCH_SHARED ? "a shared" : "an exclusive",
                           target->rank, vb_origin_text(win->comm).text);
    }
}

void vb_win_explain_held(struct vb_report *report)
{
    size_t position = 0;
    for (const struct vb_win *win; (win = vb_map_next(&vb_windows, &position));)
        explain_held(report, win);
}

void vb_win_explain_ticket(const void *subject, struct vb_report *report)
{
    const struct vb_target *target = subject;
    vb_explain_kind(report, VB_WAITS_FOR_LOCK, target->win->comm);
    vb_report_item(report, VB_NEEDS_LOCK, target->win->comm->context, target->rank);
    vb_report_line(report, "wants the lock on target %d", target->rank);
}

void vb_win_explain_global(const void *subject, struct vb_report *report)
{
    const struct vb_win *win = subject;
    vb_explain_kind(report, VB_WAITS_FOR_LOCK, win->comm);
    vb_report_item(report, VB_NEEDS_LOCK, win->comm->context, ALL_TARGETS);
}

void vb_win_explain_epoch(const void *win, struct vb_report *report)
{
    vb_explain_kind(report, VB_WAITS_FOR_EPOCH, ((const struct vb_win *)win)->comm);
}
