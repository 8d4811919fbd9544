// From a call to its schedule.
#pragma once

#include "coll/algorithms.h"

// Adds the call's steps to the schedule. Takes the algorithm that is wanted, unless that is VB_AUTO
// or cannot serve the call, and returns the one it took.
enum vb_algorithm vb_plan(struct vb_schedule *schedule, const struct vb_comm_layout *layout,
                          const struct vb_coll_call *call, enum vb_algorithm wanted);

// What the settings ask of this call, or VB_AUTO.
enum vb_algorithm vb_wanted_algorithm(const struct vb_comm_layout *layout,
                                      const struct vb_coll_call *call);
