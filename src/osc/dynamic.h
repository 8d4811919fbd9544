// Dynamic windows. An origin asks a target about a region when it first meets it, and remembers the
// answer until the target's version field says that something was detached.
#pragma once

#include "osc/window.h"

struct vb_rma;

int vb_win_attach(struct vb_win *win, void *base, int64_t size);
int vb_win_detach(struct vb_win *win, const void *base);

// Moves the transfer's `remote` to `address`, and checks that all of it is attached.
int vb_dynamic_locate(struct vb_rma *rma, int64_t address);

// The region around an address of a transfer that has been located.
int vb_dynamic_find(struct vb_win *win, int rank, uint64_t address, struct vb_attachment *found);
