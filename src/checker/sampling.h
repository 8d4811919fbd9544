// Which one-sided calls are followed: all, while that takes little of the time.
#pragma once

#include "checker/sites.h"
#include "util/clock.h"

// Counts the call at its site if so.
bool vb_sampling_takes(struct vb_site *site);

// Whether it was among the first that were taken there, which may cost milliseconds.
static inline bool vb_sampling_is_new(const struct vb_site *site)
{
    return site->samples <= 2;
}

// For work that began at that vb_now().
void vb_sampling_charge(int64_t began);
