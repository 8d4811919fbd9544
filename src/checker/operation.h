// What one call sets going. It ends with the call, or else with the call's request.
#pragma once

#include "checker/buffers.h"
#include "checker/call.h"

// One direction of a point-to-point call.
struct vb_checked_message {
    struct vb_comm *comm; // A reference, or NULL if there is no such message.
    int rank, tag;
    int64_t count;
    struct vb_type *type; // A reference.
};

struct vb_checked_operation {
    struct vb_site *site;
    uint64_t call_number;
    const struct vb_request *request; // While the program has its handle; else NULL.
    int references;                   // From there, and from open calls.
    bool is_active;
    bool is_known_complete; // The program has seen that, but has not completed it.
    bool is_cancelled;      // The program has tried to.
    struct vb_buffer_use *uses;

    // checker/messages.c's.
    struct vb_checked_message messages[2]; // By enum vb_direction.
    uint64_t unanswered_send;              // Its number, or 0.
    struct vb_checked_receive *posted;     // Or NULL.

    struct vb_buffer_argument partition; // The first, of a partitioned send.
    struct vb_buffer_use *ready_partitions;
    struct vb_comparison *comparison; // checker/collectives.c's, or NULL.
    struct vb_pending_access *access; // checker/window_origin.c's, or NULL.
};
