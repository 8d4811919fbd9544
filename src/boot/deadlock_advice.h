// What to change about a deadlock, for mpirun's report and for the correctness checker.
#pragma once

#include "boot/report.h"

// As in struct vb_report.
struct vb_wait {
    const char *call;
    enum vb_wait_kind kind;
    uint64_t context;
};

// Ranks in one call only pass the wait on.
bool vb_waits_are_alike(struct vb_wait one, struct vb_wait other);

// `one` waits for `other`. Of the pairs in a cycle that are not alike, take that whose first has
// the latest kind.
const char *vb_deadlock_advice(struct vb_wait one, struct vb_wait other);
