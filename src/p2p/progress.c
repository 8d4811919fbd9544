#include "p2p/progress.h"
#include "p2p/failure.h"
#include "transport/multiplex.h"

// A sweep over the other endpoints comes after so many idle rounds in a row. With threads it costs
// the others cache misses, and may take over work that they are about to do.
#define IDLE_ROUNDS_PER_SWEEP 8
#define THREADED_IDLE_ROUNDS_PER_SWEEP 128
#define ROUNDS_PER_SWEEP 1024 // Idle or not.

struct vb_progress_thread vb_progress_thread;

void vb_task_add(struct vb_endpoint *endpoint, struct vb_task *task)
{
    vb_list_append(&endpoint->tasks, &task->link);
    vb_watch_note_work();
}

void vb_task_remove(struct vb_endpoint *endpoint, struct vb_task *task)
{
    if (endpoint->next_task == &task->link)
        endpoint->next_task = task->link.next;
    vb_list_remove(&task->link);
}

static bool poll_tasks(struct vb_endpoint *endpoint)
{
    bool happened = false;
    for (endpoint->next_task = endpoint->tasks.next; endpoint->next_task != &endpoint->tasks;) {
        struct vb_task *task = VB_CONTAINER(endpoint->next_task, struct vb_task, link);
        endpoint->next_task = endpoint->next_task->next;
        happened |= task->poll(task);
    }
    return happened;
}

void vb_defer(struct vb_endpoint *endpoint, struct vb_deferred_call *deferred)
{
    vb_list_append(&endpoint->deferred_calls, &deferred->link);
    vb_sleepers_wake(VB_ALL_ENDPOINTS, VB_EVERY_OBJECT);
}

static bool run_deferred(struct vb_endpoint *endpoint)
{
    struct vb_deferred_call *deferred =
        VB_CONTAINER(endpoint->deferred_calls.next, struct vb_deferred_call, link);
    vb_list_remove(&deferred->link);
    deferred->run(deferred);
    return true;
}

bool vb_has_tasks(void)
{
    VB_EACH_INDEX (index, vb_endpoints_in_use())
        if (!vb_list_is_empty(&vb_endpoints[index].tasks))
            return true;
    return false;
}

bool vb_has_work(void)
{
    VB_EACH_OPEN_TRANSPORT (transport)
        if (transport->is_busy && transport->is_busy())
            return true;
    VB_EACH_INDEX (index, vb_endpoints_in_use())
        if (!vb_list_is_empty(&vb_endpoints[index].backlogged) ||
            !vb_list_is_empty(&vb_endpoints[index].transfers) || !vb_inbox_is_empty(index))
            return true;
    return vb_awaited_endpoints() || vb_has_tasks() || vb_has_exclusive_work(VB_EXCLUSIVE_CALLS);
}

bool vb_serve_events(void)
{
    if (!vb_holds(VB_ALL_ENDPOINTS) && !vb_watch_is_due())
        return false;
    vb_endpoint_set own = vb_lock_all();
    bool happened = vb_watch_serve();
    if (happened)
        vb_sleepers_wake(VB_ALL_ENDPOINTS, VB_EVERY_OBJECT);
    vb_unlock_but(own);
    return happened || own != VB_ALL_ENDPOINTS;
}

static VB_ALWAYS_INLINE bool poll_main_transports(void)
{
    bool happened = false;
    VB_EACH_OPEN_TRANSPORT (transport)
        happened |= transport->poll();
    return happened;
}

static inline bool poll_sibling_transports(int index)
{
    bool happened = !vb_inbox_is_empty(index);
    if (happened)
        vb_inbox_deliver(index);
    happened |= vb_self_transport.poll_endpoint(index);
    for (struct vb_transport *const *row = vb_transports.rows; *row; row++)
        if ((*row)->poll_endpoint)
            happened |= (*row)->poll_endpoint(index);
    return happened;
}

static VB_ALWAYS_INLINE bool poll_backlogs(struct vb_endpoint *endpoint)
{
    return !vb_list_is_empty(&endpoint->backlogged) && vb_packet_poll_backlogs(endpoint);
}

static VB_ALWAYS_INLINE bool run_tasks(struct vb_endpoint *endpoint)
{
    bool happened = !vb_list_is_empty(&endpoint->tasks) && poll_tasks(endpoint);
    if (vb_unlikely(!vb_list_is_empty(&endpoint->deferred_calls)) && !vb_on_progress_thread())
        happened |= run_deferred(endpoint);
    return happened;
}

static bool poll_endpoint(struct vb_endpoint *endpoint)
{
    bool happened =
        endpoint->index ? poll_sibling_transports(endpoint->index) : poll_main_transports();
    happened |= poll_backlogs(endpoint);
    happened |= run_tasks(endpoint);
    if (happened)
        vb_sleepers_wake(vb_bit_of(endpoint), NULL);
    return happened;
}

// A thread that holds the endpoint makes progress there itself, or soon lets go.
static bool try_to_poll(int index, bool (*poll)(struct vb_endpoint *))
{
    vb_unlock_process(); // A borrowed lock would not outlast a call to the user's code.
    if (vb_holds(vb_endpoint_bit(index)))
        return poll(&vb_endpoints[index]);
    if (!vb_lock_try(index))
        return false;
    bool happened = poll(&vb_endpoints[index]);
    if (index == 0) // Lest a burst stay open with nobody to end it.
        vb_end_burst();
    vb_unlock_but(~vb_endpoint_bit(index));
    return happened;
}

// The shared connections bring its packets too, and the completions of its RDMA.
static bool poll_with_shared(struct vb_endpoint *endpoint)
{
    return poll_endpoint(endpoint) ||
           (endpoint->index &&
            atomic_load_explicit(&vb_transports.is_multiplexed, memory_order_relaxed) &&
            try_to_poll(0, poll_endpoint));
}

// The threads that sleep there would move a large message's data in parallel with us.
static bool poll_for_others(struct vb_endpoint *endpoint)
{
    bool happened = poll_with_shared(endpoint);
    if (happened && !vb_list_is_empty(&endpoint->transfers))
        vb_sleepers_wake(vb_bit_of(endpoint), VB_EVERY_OBJECT);
    return happened;
}

bool vb_progress_on(vb_endpoint_set endpoints)
{
    bool happened = false;
    VB_EACH_INDEX (index, endpoints)
        happened |= try_to_poll(index, poll_for_others);
    vb_end_burst();
    vb_unlock_process();
    return happened;
}

// Polls the endpoints on which nobody has made progress since our last sweep.
static bool sweep(struct vb_endpoint *own)
{
    vb_endpoint_set unattended = 0;
    VB_EACH_INDEX (index, vb_endpoints_in_use() & ~vb_bit_of(own)) {
        uint32_t rounds = atomic_load_explicit(&vb_endpoints[index].rounds, memory_order_relaxed);
        if (rounds == own->rounds_seen[index] || !vb_is_threaded())
            unattended |= vb_endpoint_bit(index);
        own->rounds_seen[index] = rounds;
    }
    return vb_progress_on(unattended);
}

VB_NOINLINE static bool poll_one_of_several(struct vb_endpoint *endpoint)
{
    uint32_t round = atomic_load_explicit(&endpoint->rounds, memory_order_relaxed) + 1;
    atomic_store_explicit(&endpoint->rounds, round, memory_order_relaxed);
    bool happened = poll_with_shared(endpoint);
    uint32_t due = vb_is_threaded() ? THREADED_IDLE_ROUNDS_PER_SWEEP : IDLE_ROUNDS_PER_SWEEP;
    endpoint->idle_rounds = happened ? 0 : endpoint->idle_rounds + 1;
    if (endpoint->idle_rounds >= due || round % ROUNDS_PER_SWEEP == 0) {
        bool has_helped = sweep(endpoint);
        endpoint->idle_rounds = has_helped ? due : 0;
        happened |= has_helped;
    }
    vb_end_burst();
    vb_unlock_process();
    return happened;
}

// Sets up the progress thread's next sleep in its place. True if anything happened.
static bool rearm(void)
{
    vb_progress_thread.rearmings++;
    bool happened = vb_serve_events();
    // This round takes what came before, or wakes the thread. Sleepers have asked for more.
    if (!vb_awaited_endpoints())
        vb_transports_arm(vb_endpoints_in_use(), VB_WAKE_URGENT);
    if (!vb_has_work())
        atomic_store(&vb_watch_is_idle, true);
    return (vb_peers.endpoints && vb_progress_on(vb_endpoints_in_use())) || happened;
}

// True also if this thread has let go of its locks meanwhile. Rearming is not worth waiting for
// another thread's long call: the progress thread asks again.
VB_COLD static bool do_exclusive_work(void)
{
    vb_unlock_process();
    vb_endpoint_set own = vb_locks_held();
    bool happened = vb_has_exclusive_work(VB_EXCLUSIVE_CALLS);
    if (happened) {
        own = vb_lock_all();
        vb_run_exclusive_calls();
    }
    if (!vb_on_progress_thread() &&
        (atomic_fetch_and(&vb_exclusive_work, ~VB_EXCLUSIVE_REARMING) & VB_EXCLUSIVE_REARMING) &&
        vb_lock_try_all())
        happened |= rearm();
    vb_unlock_but(own);
    return happened;
}

VB_COLD static bool close_failed_peers(void)
{
    if (!vb_has_peers_to_close())
        return false;
    vb_endpoint_set own = vb_lock_all();
    vb_run_exclusive_calls(); // They hold packets that came before the failure.
    vb_close_failed_peers();
    vb_end_burst();
    vb_sleepers_wake(VB_ALL_ENDPOINTS, VB_EVERY_OBJECT);
    vb_unlock_but(own);
    return true;
}

bool vb_progress(struct vb_endpoint *endpoint)
{
    if (!vb_on_progress_thread())
        vb_note_application_polled();
    bool happened = vb_has_exclusive_work(~0U) && do_exclusive_work();
    if (vb_unlikely(vb_peers.endpoints)) {
        happened |= poll_one_of_several(endpoint);
        return (vb_unlikely(vb_peers.failures) && close_failed_peers()) || happened;
    }
    happened |= poll_main_transports();
    happened |= poll_backlogs(&vb_main_endpoint);
    if (vb_unlikely(vb_peers.failures))
        happened |= close_failed_peers();
    happened |= run_tasks(&vb_main_endpoint);
    vb_end_burst();
    if (happened)
        vb_sleepers_wake(VB_PROCESS_LOCK, NULL);
    return happened;
}

bool vb_progress_everywhere(void)
{
    bool happened = vb_progress(&vb_main_endpoint);
    return vb_progress_on(vb_endpoints_in_use() & ~VB_PROCESS_LOCK) || happened;
}
