// Small questions to a target's processor. Each gives an operation that is held.
#pragma once

#include "osc/am.h"
#include "osc/operation.h"

// It is answered once all earlier requests have been served.
struct vb_operation *vb_am_ask_to_confirm(struct vb_pending *pending);

// `old` may be NULL.
struct vb_operation *vb_am_ask_to_add(struct vb_pending *pending, enum vb_sync_field word,
                                      int64_t addend, uint64_t *old);

struct vb_operation *vb_am_ask_to_read(struct vb_pending *pending, int first, int count,
                                       uint64_t *values);

struct vb_operation *vb_am_ask_for_state(struct vb_pending *pending, enum vb_am_type type,
                                         int other, uint64_t *state);

struct vb_operation *vb_am_ask_for_segment(struct vb_pending *pending, uint64_t address,
                                           struct vb_am_region *region);

// This one has no answer.
void vb_am_ask_to_store(struct vb_pending *pending, int word, uint64_t value);
