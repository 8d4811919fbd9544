// Starts a file's new data on its way to the disk while the program writes on, so that the sync or
// close finds little left. None of this needs the library's lock, and all of it takes NULL.
#pragma once

#include <stdint.h>

// A longer write should be made, and noted, in pieces of this size.
#define VB_WRITE_BACK_BATCH (4 * VB_MIB)

struct vb_write_back *vb_write_back_new(int fd);

// Before the descriptor is closed.
void vb_write_back_free(struct vb_write_back *state);

void vb_write_back_note(struct vb_write_back *state, int64_t first, int64_t end);

// For a sync, after which all data is new again.
void vb_write_back_reset(struct vb_write_back *state);

// With the library's lock. A later write starts the thread again.
void vb_write_back_stop(void);
