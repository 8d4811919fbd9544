// The program's buffers while MPI may use them. All of this needs all locks.
#pragma once

#include "checker/catalogue.h"
#include "checker/details.h"
#include "checker/footprint.h"
#include "checker/memory_watch.h"
#include "checker/sites.h"

struct vb_buffer_use {
    struct vb_buffer_use *next; // For its owner.
    const struct vb_site *site;
    const char *name; // Of the parameter.
    bool is_written;
    bool is_origin; // Of a one-sided access, which has findings of its own kind.
    bool is_filled; // MPI has written all that it will, by the time it is guarded.

    struct vb_interval span;
    uint64_t shape; // A hash of the layout, whatever its address.
    struct vb_footprint footprint;
    bool is_pending, is_guarded;
    uint64_t checksum;
    struct vb_memory_watch watch;
    int block_count;
    struct vb_items blocks[];
};

// NULL if there is no data. It keeps the types alive.
struct vb_buffer_use *vb_buffer_use_new(const struct vb_site *site, const char *name,
                                        bool is_written, const struct vb_items *blocks, int count);
struct vb_buffer_use *vb_buffer_use_of(const struct vb_site *site,
                                       const struct vb_buffer_argument *argument);

// Before MPI touches it. The first checks it against its allocation and itself, and the second
// against the pending buffers, which it joins. That may be left out.
void vb_buffer_use_check(struct vb_buffer_use *use);
void vb_buffer_use_begin(struct vb_buffer_use *use);

// For one that stays in use after its call: it must not be freed, nor change if it is only read
// or is filled.
void vb_buffer_use_guard(struct vb_buffer_use *use);

// `completion` is the call from which the program learns of that, or NULL if it never will.
void vb_buffer_use_end(struct vb_buffer_use *use, const struct vb_site *completion);

// As a call begins, which might crash on them: the guarded ones that were freed, or that lie below
// the caller's stack frame.
void vb_buffers_report_lost(const struct vb_site *call, const void *callers_frame);

// Ends and frees it and those that follow. It may be NULL.
void vb_buffer_uses_free(struct vb_buffer_use *first);
