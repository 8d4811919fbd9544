// Freeing a window.
#include "osc/epoch.h"
#include "osc/handover.h"
#include "osc/members.h"
#include "osc/records.h"
#include "osc/tally.h"
#include "p2p/progress.h"
#include <stdlib.h>

void vb_win_destroy(struct vb_win *win)
{
    vb_map_remove(&vb_windows, vb_key(win->comm->context));
    vb_tally_keep(win);
    vb_progress_thread.served_windows -= !win->all_mapped;
    if (win->handover) // After a failure. With the window gone, its requests are refused.
        vb_handover_end(win);
    for (struct vb_target *target; (target = win->newest_target); free(target)) {
        vb_assert(vb_target_is_idle(target));
        vb_attachments_clear(&target->attached);
        win->newest_target = target->older;
    }
    vb_rank_table_clear(&win->targets);
    free(win->mapped_targets);
    free(win->operation_ids.entries);
    vb_attachments_clear(&win->attached);
    vb_map_clear(&win->attached_empty);
    vb_records_clear(win);
    vb_region_withdraw(win->pinned);
    vb_region_release(win->pinned_sync);
    if (win->segment.base)
        vb_segment_destroy(&win->segment);
    else
        free(win->sync);
    vb_win_release(win);
}

// After a failure any epoch may be open. The program may have heard of it before we have.
static int check_freeable(struct vb_win *win)
{
    if (!vb_win_check_idle(win))
        return MPI_SUCCESS;
    if (win->fault_tolerant && !vb_win_failure(win))
        vb_members_check(win);
    return vb_win_failure(win) ? MPI_SUCCESS : vb_win_check_idle(win);
}

// A key that died while a peer still used it would break the connection, and after a failure the
// barrier may end before the living have all come.
static int wait_for_all(struct vb_win *win)
{
    int error = vb_win_await_all(win, VB_COMPLETE_REMOTE);
    win->freeing = true;
    error = vb_win_barrier(win, error);
    if (!error || !win->comm->revoked)
        return error;
    vb_members_await_freeing(win);
    return vb_win_failure(win);
}

int vb_win_free(struct vb_win **place)
{
    struct vb_win *win = *place;
    int error = check_freeable(win);
    if (error || (error = vb_attributes_clear(&win->object)))
        return error;
    vb_win_end_locks(win);
    vb_win_end_pscw(win);
    error = wait_for_all(win);
    vb_win_destroy(win);
    *place = NULL;
    return error;
}
