// Delivering records to members that do not know from whom to expect any. In the round of step 2^k,
// each member passes on, to the one 2^k above it, the records whose distance to go has that bit. So
// it talks to two members a round, and holds only what is on its way.
//
// The members of an intercommunicator are numbered through the low group and then the high one.
#pragma once

#include "boot/wire.h"
#include "core/comm.h"

struct vb_router {
    struct vb_comm *comm;
    int member, size;
    int error; // The first. Later rounds carry only word of it, so that nobody is left waiting.
    char *failure;
};

struct vb_router vb_router_start(struct vb_comm *comm);

// Its error class, with vb_failure().
int vb_router_finish(struct vb_router *router);

// One round, which is a collective call: sends `out` to the member `step` above, and appends to
// `in` what the one as far below has sent. `step` may be negative.
void vb_router_shift(struct vb_router *router, int step, const struct vb_bytes *out,
                     struct vb_bytes *in);

// Hears of each record as it comes, in the round of that step.
typedef void vb_record_observer(void *context, const void *record, int step);

// All rounds. Each record starts with its destination, as an int32_t. `records` has those from this
// member at first, and those for it at last, in no particular order. `observe` may be NULL.
void vb_router_deliver(struct vb_router *router, struct vb_bytes *records, size_t record_size,
                       vb_record_observer *observe, void *context);
