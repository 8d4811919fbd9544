// Waits that the standard allows and the library would not make: a send's for its receive, and a
// collective's for all members. A program that needs them not to be made shows that as a deadlock,
// which letting go resolves.
#pragma once

#include "checker/sites.h"
#include "p2p/awaited.h"
#include "util/list.h"

enum vb_forced_kind { VB_NOT_FORCED, VB_FORCED_SEND, VB_FORCED_COLLECTIVE };

struct vb_forced_wait {
    enum vb_forced_kind kind;
    bool is_needed;       // The call would wait so anyway. It is then never let go.
    bool is_urgent;       // It is made even if the budget for such waits is spent.
    struct vb_site *site; // Of the call that began the operation.
    bool (*is_met)(struct vb_forced_wait *wait, int64_t waited);
    void *subject;
    vb_explainer *explain; // It gets `subject`.
    struct vb_peer *peer;  // As in a waiter, or NULL.

    struct vb_list link;
    bool is_released;
};

// A partner may wait for us by means that are not MPI's, so patience has a limit. Each wait that
// runs into it halves it for that site.
void vb_force_wait(struct vb_forced_wait *wait);

// One of those of all threads, and one that can be let go if there is such; or NULL.
const struct vb_forced_wait *vb_current_forced_wait(void);

// Lets go of them all, and holds no more at their sites.
void vb_forced_waits_release(void);
