// Moves pieces to the subgroups that they name, among the ranks that have the same place in each.
// A piece covers its distance one digit at a time, so a rank has few peers however many subgroups
// there are. Up to the radix, that is one hop.
#pragma once

#include "io/access.h"
#include "io/image.h"

#define VB_RELAY_RADIX 32

struct vb_io_relay {
    struct vb_bytes pieces; // Those from this subgroup at the start, and those for it at the end.

    vb_io_state *then;
    int step;      // What the present digit is worth.
    char *leaving; // The pieces, sorted by that digit.
    int64_t out_bytes[VB_RELAY_RADIX], in_bytes[VB_RELAY_RADIX];
};

// The last thing that a state does, on all those ranks. It works on `access->relay`.
void vb_io_relay_pieces(struct vb_io_access *access, vb_io_state *then);

void vb_io_relay_clear(struct vb_io_relay *relay);
