// Where a communicator or a window was made, so that reports can tell those without names apart.
#pragma once

#include "util/call_site.h"

struct vb_comm;

struct vb_origin {
    uintptr_t site;
    uint32_t ordinal;  // Among those that its function has made, from 1; 0 if nothing was noted.
    uint16_t function; // As in core/call.h.
    uint8_t owner;     // enum vb_kind: the program's object, which may be a window or a file.
};

// Does nothing the second time. `return_address` is the entry point's.
void vb_origin_note(struct vb_comm *comm, int owner, int function, const void *return_address);

// "the window \"halo\"", "the 2nd communicator from MPI_Comm_dup (SITE)", with a token of
// util/call_site.h; or "" for one that only the library knows.
struct vb_origin_text {
    char text[sizeof(struct vb_site_name) + 96];
} vb_origin_text(const struct vb_comm *comm);
