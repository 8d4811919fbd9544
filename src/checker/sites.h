// The places from which programs call MPI functions, in this process or another.
#pragma once

#include "boot/wire.h"
#include "util/call_site.h"

// There is one of each, and it lasts.
struct vb_site {
    int function;  // As in core/call.h.
    char *place;   // A token of util/call_site.h.
    uint64_t hash; // Of both; the same in all processes.

    // Only of this process's own.
    uintptr_t address;
    int lost_patience; // These two are checker/forced_wait.c's.
    int64_t holds;
    int64_t samples; // See checker/sampling.h.
};

// That of the call which this thread is in.
struct vb_site *vb_site_of(int function, const void *return_address);

struct vb_site *vb_site_named(int function, const char *place);

void vb_site_put(struct vb_bytes *message, const struct vb_site *site);
struct vb_site *vb_site_get(struct vb_reader *message);

// "MPI_Send (TOKEN)": use as `vb_site_text(site).text` within one expression.
struct vb_site_text {
    char text[sizeof(struct vb_site_name) + 64];
} vb_site_text(const struct vb_site *site);
