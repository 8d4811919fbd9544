// Small questions to a target's processor. Each gives an operation that is held.
#pragma once

#include "osc/traffic.h"
#include "osc/wire.h"

// It is answered once all earlier requests have been served.
struct vb_operation *vb_ask_to_confirm(struct vb_traffic *traffic);

// `old` may be NULL.
struct vb_operation *vb_ask_to_add(struct vb_traffic *traffic, enum vb_word word, int64_t addend,
                                   uint64_t *old);

struct vb_operation *vb_ask_to_read(struct vb_traffic *traffic, int first, int count,
                                    uint64_t *values);

struct vb_operation *vb_ask_for_state(struct vb_traffic *traffic, enum vb_wire_subject subject,
                                      int other, uint64_t *state);

struct vb_operation *vb_ask_for_segment(struct vb_traffic *traffic, uint64_t address,
                                        struct vb_wire_region *region);

// This one has no answer.
void vb_ask_to_store(struct vb_traffic *traffic, int word, uint64_t value);
