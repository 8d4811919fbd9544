// An MPI call while the checker follows it.
#pragma once

#include "checker/details.h"
#include "checker/sites.h"
#include "core/call.h"
#include "core/comm.h"

struct vb_checked_operation;

struct vb_checked_call {
    struct vb_list link;           // Among the open ones of all threads.
    struct vb_checked_call *outer; // The one whose callback made it, or NULL.
    uint64_t number;               // In the order of their beginnings, from 1.
    struct vb_observation facts;
    struct vb_handles handles;
    struct vb_details details;
    struct vb_comm *comm; // Its own, or that of its window or file; or NULL. It may go in the call.
    bool is_on_window;
    int error; // Once it has run.

    struct vb_site *site;
    uintptr_t changed_handle;            // What `details.changed` held as the call began.
    struct vb_checked_operation *own;    // The one that it makes, or NULL.
    struct vb_checked_operation **given; // By index among its requests; NULL where there is none.
    int given_count, given_room;
    void *probed;                     // checker/messages.c's.
    struct vb_checked_window *window; // checker/windows.c's, if it is on one.
    struct vb_pending_access *access; // checker/window_origin.c's, or NULL.
};

struct vb_checked_call *vb_checked_call_open(const struct vb_observation *facts,
                                             const struct vb_handles *handles);
void vb_checked_call_close(struct vb_checked_call *call);

// This thread's, or NULL.
struct vb_checked_call *vb_innermost_call(void);

// The latest of any thread's, or NULL; and how many have begun.
const struct vb_checked_call *vb_latest_open_call(void);
VB_EXTERN uint64_t vb_checked_calls;

// Whether that process runs the checker, and so takes its packets.
bool vb_is_checked(int id);

// After that, what is left undone is no mistake, and no rank can be counted on to answer. The end
// of another job's process is no such failure, unless the job is meant to survive those.
bool vb_job_has_failure(void);
