// The fields of struct vb_sync_block, by whichever route the window has for them.
#pragma once

#include "osc/window.h"

// The most that one vb_sync_read() takes: they fit in any packet.
#define VB_SYNC_AT_ONCE 128

// For the fields that count. With `old` NULL, vb_sync_add() does not wait.
int vb_sync_add(struct vb_win *win, int rank, enum vb_sync_field field, int64_t addend,
                uint64_t *old);
int vb_sync_peek(struct vb_win *win, int rank, enum vb_sync_field field, uint64_t *seen);

// Adds to one field and looks at another, in one round trip.
int vb_sync_add_and_peek(struct vb_win *win, int rank, enum vb_sync_field field, int64_t addend,
                         uint64_t *old, enum vb_sync_field other, uint64_t *seen);

// For the fields that have one writer, and that no atomic may touch. A store does not wait, but
// takes effect before our later calls on that rank's fields.
void vb_sync_store(struct vb_win *win, int rank, int field, uint64_t value);
int vb_sync_read(struct vb_win *win, int rank, int first, int count, uint64_t *values);

// Repeats `is_over`, which looks at that rank's fields, until it is true.
void vb_sync_await(struct vb_win *win, int rank, bool (*is_over)(void *context), void *context);

// Between two looks at a peer, in a wait that began at `start`.
void vb_win_back_off(int64_t start);
