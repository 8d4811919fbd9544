#include "p2p/progress.h"
#include "ib/ib.h"
#include "p2p/failure.h"
#include "p2p/packet.h"
#include "p2p/progress_thread.h"
#include "p2p/start.h"
#include "shm/shm.h"
#include "util/lock.h"

static struct vb_list tasks = VB_LIST_INIT(tasks), deferred_calls = VB_LIST_INIT(deferred_calls);

// The next task to poll in this round, which any task may remove.
static struct vb_list *next_task;

void vb_task_add(struct vb_task *task)
{
    vb_list_append(&tasks, &task->link);
    vb_watch_note_work();
}

void vb_task_remove(struct vb_task *task)
{
    if (next_task == &task->link)
        next_task = task->link.next;
    vb_list_remove(&task->link);
}

bool vb_has_tasks(void)
{
    return !vb_list_is_empty(&tasks);
}

static bool poll_tasks(void)
{
    bool happened = false;
    for (next_task = tasks.next; next_task != &tasks;) {
        struct vb_task *task = VB_CONTAINER(next_task, struct vb_task, link);
        next_task = next_task->next;
        happened |= task->poll(task);
    }
    return happened;
}

void vb_defer(struct vb_deferred_call *deferred)
{
    vb_list_append(&deferred_calls, &deferred->link);
    vb_sleepers_wake();
}

static bool run_deferred(void)
{
    struct vb_deferred_call *deferred =
        VB_CONTAINER(deferred_calls.next, struct vb_deferred_call, link);
    vb_list_remove(&deferred->link);
    deferred->run(deferred);
    return true;
}

void vb_transports_arm(enum vb_wake wake)
{
    vb_shm_arm(wake);
    if (vb_verbs_are_open)
        vb_ib_arm(wake);
}

bool vb_progress(void)
{
    bool on_progress_thread = vb_on_progress_thread(), happened = false;
    if (!on_progress_thread) {
        atomic_store_explicit(&vb_progress_thread.application_polled, true, memory_order_relaxed);
        if (vb_unlikely(
                atomic_load_explicit(&vb_progress_thread.wants_rearming, memory_order_relaxed)))
            happened = vb_rearm_transports();
    }
    happened |= vb_shm_poll();
    if (vb_verbs_are_open)
        happened |= vb_ib_poll();
    happened |= vb_packet_poll();
    if (vb_unlikely(vb_peers.failures))
        happened |= vb_close_failed_peers();
    if (vb_has_tasks())
        happened |= poll_tasks();
    if (vb_unlikely(!vb_list_is_empty(&deferred_calls)) && !on_progress_thread)
        happened |= run_deferred();
    vb_ib_end_burst();
    if (happened)
        vb_sleepers_wake();
    return happened;
}
