// What keeps MPI_Win_lock_all and exclusive locks apart in a large window. The window is in a mode
// for one of the two, and a rank takes that kind without telling anyone. A rank that wants the
// other kind asks for a change, which passes along osc/tree.h:
//
//     CHANGE up; CLOSE down; DRAINED up, from subtrees whose holders have left; OPEN down.
//
// A closing mode admits nobody new, and an opening one all who wait, so the kinds take turns. But a
// rank that has a lock may be what a holder waits for, so it is never kept from a further one: if
// it is no holder itself, it has the mode for exclusive locks opened again, by RESUME.
#pragma once

#include "osc/window.h"
#include "p2p/packet.h"

enum vb_win_mode_kind { VB_WIN_MODE_LOCK_ALL, VB_WIN_MODE_EXCLUSIVE };

enum vb_win_mode_step {
    VB_WIN_MODE_CHANGE,
    VB_WIN_MODE_RESUME,
    VB_WIN_MODE_DRAINED,
    VB_WIN_MODE_CLOSE,
    VB_WIN_MODE_OPEN,
};

struct vb_win_mode_packet {
    uint64_t window; // Its context.
    uint64_t number; // Counts the openings, as in struct vb_win_mode.
    uint64_t step;   // enum vb_win_mode_step
};

// Waits until this rank may take a lock of that kind, or for vb_win_failure().
int vb_win_mode_enter(struct vb_win *win, enum vb_win_mode_kind kind);
void vb_win_mode_leave(struct vb_win *win);

vb_packet_handler vb_win_mode_receive;

// No change gets past a failed rank, so its neighbours in the tree tell all to give up.
void vb_win_modes_handle_failure(struct vb_peer *peer);
