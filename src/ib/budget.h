// How many reliable queue pairs this process may have. Each takes a place in the budget.
//
// Places are set aside for all peers of a job that fits; otherwise only for the process itself,
// whose queue pair serves atomics. The spare ones go to promoted peers, other jobs and striping.
#pragma once

#include "ib/rail.h"
#include "transport/peer.h"

enum vb_ib_place { VB_IB_NO_PLACE, VB_IB_OWN_PLACE, VB_IB_SPARE_PLACE };

VB_EXTERN struct vb_ib_budget {
    int spare_max, spare; // In all; and those that are free.
} vb_ib_budget;

// Once the rails and their buffers are open.
void vb_ib_budget_open(void);

// For a peer that is to have a queue pair from the start, if it is one.
enum vb_ib_place vb_ib_budget_admit(const struct vb_peer *peer);
enum vb_ib_place vb_ib_budget_take_spare(void);
enum vb_ib_place vb_ib_budget_take_for_striping(void);
void vb_ib_budget_give_back(uint8_t *place);
