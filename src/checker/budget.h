// The time that a costly kind of check may take. It is granted once a period, so that such checks
// come in spells, which the ranks of a host have together.
#pragma once

#include "util/clock.h"
#include "util/compiler.h"

// Zeroed, it is full.
struct vb_budget {
    int64_t spent, period;
};

bool vb_budget_allows(struct vb_budget *budget);

// For work that began at that vb_now().
void vb_budget_charge(struct vb_budget *budget, int64_t began);
