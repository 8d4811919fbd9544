// A thread makes the requests, since they wait whenever the disk's queue is full. It ignores their
// errors, which the kernel keeps for the next fsync.
#include "io/write_back.h"
#include "util/list.h"
#include "util/memory.h"
#include "util/thread.h"
#include <fcntl.h>

// Shorter stretches share much with other ranks' data, which may not have come yet.
#define MIN_STRETCH VB_MIB

struct vb_write_back {
    int fd;
    int64_t stretch_first, stretch_end;    // The latest consecutive writes. None has gone further.
    int64_t due_first, due_end, due_bytes; // A range around the stretches that wait, and their sum.
    struct vb_list link;                   // In `queue`, or detached.
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; // For all below, and every state.
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct vb_list queue = VB_LIST_INIT(queue);
static const struct vb_write_back *in_hand;
static pthread_t thread;
static bool started, stopping;

static void *serve(VB_UNUSED void *unused)
{
    pthread_mutex_lock(&mutex);
    while (!stopping) {
        if (vb_list_is_empty(&queue)) {
            pthread_cond_wait(&changed, &mutex);
            continue;
        }
        struct vb_write_back *state = VB_CONTAINER(queue.next, struct vb_write_back, link);
        int64_t first = state->due_first, bytes = state->due_end - first;
        state->due_bytes = 0;
        vb_list_detach(&state->link);
        in_hand = state;
        pthread_mutex_unlock(&mutex);
        sync_file_range(state->fd, first, bytes, SYNC_FILE_RANGE_WRITE);
        pthread_mutex_lock(&mutex);
        in_hand = NULL;
        pthread_cond_broadcast(&changed);
    }
    pthread_mutex_unlock(&mutex);
    return NULL;
}

struct vb_write_back *vb_write_back_new(int fd)
{
    struct vb_write_back *state = VB_NEW(struct vb_write_back);
    state->fd = fd;
    vb_list_init(&state->link);
    return state;
}

void vb_write_back_free(struct vb_write_back *state)
{
    if (!state)
        return;
    pthread_mutex_lock(&mutex);
    vb_list_detach(&state->link);
    while (in_hand == state)
        pthread_cond_wait(&changed, &mutex);
    pthread_mutex_unlock(&mutex);
    free(state);
}

// Takes whole multiples of MIN_STRETCH, so that the next write does not meet a page on its way out.
static void take_stretch(struct vb_write_back *state)
{
    int64_t end = state->stretch_end / MIN_STRETCH * MIN_STRETCH;
    if (end - state->stretch_first < MIN_STRETCH)
        return;
    if (state->due_bytes == 0)
        state->due_first = state->stretch_first;
    state->due_bytes += end - state->stretch_first;
    state->due_end = state->stretch_first = end;
    if (state->due_bytes < VB_WRITE_BACK_BATCH || !vb_list_is_empty(&state->link))
        return;
    vb_list_append(&queue, &state->link);
    started = started || vb_thread_start(&thread, "verbatim-flush", serve, NULL);
    pthread_cond_broadcast(&changed);
}

// What a program writes a second time it may well write a third, so that stays in the cache.
void vb_write_back_note(struct vb_write_back *state, int64_t first, int64_t end)
{
    if (!state)
        return;
    pthread_mutex_lock(&mutex);
    if (end > state->stretch_end) {
        if (first > state->stretch_end)
            state->stretch_first = first;
        state->stretch_end = end;
        take_stretch(state);
    }
    pthread_mutex_unlock(&mutex);
}

void vb_write_back_reset(struct vb_write_back *state)
{
    if (!state)
        return;
    pthread_mutex_lock(&mutex);
    vb_list_detach(&state->link);
    state->stretch_first = state->stretch_end = state->due_bytes = 0;
    pthread_mutex_unlock(&mutex);
}

void vb_write_back_stop(void)
{
    pthread_mutex_lock(&mutex);
    if (started) {
        stopping = true;
        pthread_cond_broadcast(&changed);
        pthread_mutex_unlock(&mutex);
        pthread_join(thread, NULL);
        pthread_mutex_lock(&mutex);
        started = stopping = false;
    }
    pthread_mutex_unlock(&mutex);
}
