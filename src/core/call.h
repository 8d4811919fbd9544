// The MPI call in progress, as the layers below the entry points see it.
#pragma once

#include "util/endpoint_lock.h"
#include "util/object.h"
#include <mpi.h>

// Functions are numbered in "generated/calls.h", which has VB_MPI_Send and so on. This is the one
// that last took the biased lock.
VB_EXTERN uint16_t vb_biased_call;

// The call that this thread is in, or 0.
int vb_current_call(void);

static inline void vb_set_current_call(int function)
{
    if (vb_is_threaded())
        vb_lock_holder.function = function;
    else
        vb_biased_call = function;
}

int vb_call_count(void);
const char *vb_call_name(int function);

// Has this thread's failing call raise its error on that communicator, window, file or session,
// which may be released afterwards. For calls whose arguments name none, such as MPI_Wait.
VB_COLD void vb_blame(struct vb_object *owner);

// Each of those four kinds has its `errhandler` right after its `object`.
struct vb_errhandler **vb_errhandler_place(struct vb_object *owner);

struct vb_blame {
    struct vb_errhandler *handler; // A reference, or NULL if nothing was blamed.
    void *handle;
};

struct vb_blame vb_blame_take(void);

enum vb_direction { VB_OUTGOING, VB_INCOMING };

// What the kinds of a call's arguments tell about it.
struct vb_observation {
    int function;
    // The call's communicator, window, file or session, or NULL. It may be gone by `leave`.
    struct vb_object *owner;
    // By enum vb_direction; MPI_UNDEFINED where the call has none. A root or a target is
    // VB_OUTGOING.
    int ranks[2], tags[2];
    // What the buffers' counts and datatypes describe; in a collective, one block if all are alike.
    int64_t bytes[2];
    int64_t entered_at; // Set by the observer in `enter`.
};

struct vb_details;
struct vb_request;

// Where a call's requests and results are. Each is NULL where it has none, and the places last
// until `leave`.
struct vb_handles {
    const MPI_Request *requests; // Those that it may start, cancel, complete or free.
    int request_count;
    MPI_Request request;  // One that it was given by value.
    MPI_Request *created; // The observer may put another finished request there.
    const MPI_Message *message;
    const MPI_Status *status; // Of a receive or a probe, even if the program ignores it.
    const int *flag;
    const struct vb_details *details; // For the correctness checker, until `enter` returns.
};

// These run under all locks around each call whose arguments pass their checks. Calls that the
// table marks `raw` or `unlocked` are not seen.
struct vb_observer {
    void (*enter)(struct vb_observation *call, const struct vb_handles *handles);
    void (*leave)(struct vb_observation *call, int error);
};

// From the outside in.
enum vb_observer_place { VB_OBSERVER_OF_TIME, VB_OBSERVER_OF_CORRECTNESS, VB_OBSERVERS };

VB_EXTERN const struct vb_observer *_Atomic vb_observers[VB_OBSERVERS];

// With all locks. `observer` may be NULL. VB_SLOW_OBSERVED is set while there is any.
void vb_observer_set(enum vb_observer_place place, const struct vb_observer *observer);

// Gives the program a request of its own in place of vb_request_finished, by which operations could
// not be told apart.
struct vb_request *vb_distinct_request(MPI_Request *handle);
