// The application's threads that wait for long. One of them is the poller: it makes progress for
// the others, and sleeps on the poll set. The others sleep on futexes.
#pragma once

#include "util/lock.h"
#include "util/watch.h"

// The endpoints that sleepers depend on. A bit is set only under its endpoint's lock, or by a
// sleeper that holds the lock under which its wait will end.
VB_EXTERN _Atomic vb_endpoint_set vb_sleepers_endpoints;

static inline vb_endpoint_set vb_awaited_endpoints(void)
{
    return atomic_load_explicit(&vb_sleepers_endpoints, memory_order_relaxed);
}

// Whether this thread is the poller, which it becomes if there is none. It stays so until it
// resigns, which any thread that has claimed the role or slept must do as its wait ends.
bool vb_poller_claim(void);
void vb_poller_resign(void);

// A sleep takes two steps. The first says what it is for: any change on those endpoints or, if
// `object` is given, only that one's. It claims the poller's role too, and tells the result.
bool vb_sleep_announce(vb_endpoint_set endpoints, const void *object);

// The poller arms the transports between the two steps, for the endpoints that this gives.
vb_endpoint_set vb_poller_endpoints(void);

// Lets go of the locks until a change, the time limit or, for the poller, an event in the poll set.
// VB_WOKEN_BY_CALL stands for a change.
enum vb_woken vb_sleep(int64_t nanoseconds);

// Stands for the object of every sleeper.
#define VB_EVERY_OBJECT ((const void *)&vb_sleepers_endpoints)

VB_COLD void vb_sleepers_wake_slowly(vb_endpoint_set changed, const void *object);

// With their locks held, after a change on those endpoints. `object` is what has changed, or NULL.
#define vb_sleepers_wake(changed, object)                                                          \
    (vb_unlikely(vb_awaited_endpoints()) ? vb_sleepers_wake_slowly(changed, object) : (void)0)
