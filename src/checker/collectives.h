// Collective calls of all kinds, on communicators, windows and files. Beside each runs a comparison
// (coll/check.h), which is also the barrier that the standard allows it to be.
#pragma once

#include "checker/call.h"

struct vb_comparison;

void vb_collectives_listen(void);

// NULL where there is nothing to compare.
struct vb_comparison *vb_comparison_start(struct vb_site *site, struct vb_comm *comm,
                                          const struct vb_details *details);

// Holds the caller until it has ended, which may explain why a call `has_failed`. Both accept NULL.
void vb_comparison_hold(struct vb_comparison *comparison, bool has_failed);
void vb_comparison_release(struct vb_comparison *comparison);

// Waits for all of them to end.
void vb_comparisons_await(void);
