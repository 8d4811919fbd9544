#include "osc/word.h"
#include "core/endpoint.h"
#include "osc/requests.h"
#include "p2p/wait.h"
#include "shm/shm.h"
#include "util/clock.h"

// Looking at a remote word takes the target's adapter or processor from others, so a long wait naps
// between looks, for a small share of its length so far.
#define NAP_SHARE 8
#define SHORTEST_NAP (20 * VB_MICROSECOND)
#define LONGEST_NAP VB_MILLISECOND

static bool is_at_hand(const struct vb_win *win, int rank)
{
    return win->word_route == VB_WORDS_MAPPED ||
           (win->word_route == VB_WORDS_BY_REQUEST && rank == win->rank);
}

static struct vb_rdma_target target_of(const struct vb_traffic *traffic, int word)
{
    const struct vb_exposure *exposure = &traffic->win->exposures[traffic->rank];
    return (struct vb_rdma_target){
        traffic->peer, exposure->control_address + word * sizeof(uint64_t), &exposure->control_key};
}

static struct vb_operation *start_adding(struct vb_win *win, int rank, enum vb_word word,
                                         int64_t addend, uint64_t *old)
{
    struct vb_traffic *traffic = vb_traffic_to(win, rank);
    if (win->word_route == VB_WORDS_BY_REQUEST)
        return vb_ask_to_add(traffic, word, addend, old);
    struct vb_operation *operation = vb_operation_new(traffic);
    struct vb_rdma_target target = target_of(traffic, word);
    vb_rdma_fetch_add(&target, addend, old, 0, &operation->completion);
    return operation;
}

static void wake_waiters(const struct vb_win *win, struct vb_control *control)
{
    if (vb_likely(!atomic_load(&control->sleepers)))
        return;
    uint64_t waiting = atomic_exchange(&control->waiting, 0);
    for (int rank = 0; waiting && rank < win->size; rank++)
        if (waiting >> rank % 64 & 1)
            vb_shm_wake_peer(vb_win_peer(win, rank));
}

int vb_word_add(struct vb_win *win, int rank, enum vb_word word, int64_t addend, uint64_t *old)
{
    if (is_at_hand(win, rank)) {
        struct vb_control *control = win->targets[rank].control;
        uint64_t before = atomic_fetch_add(&control->words[word], addend);
        if (old)
            *old = before;
        else
            wake_waiters(win, control);
        return MPI_SUCCESS;
    }
    struct vb_operation *operation = start_adding(win, rank, word, addend, old);
    if (old)
        return vb_operation_finish(operation);
    vb_operation_let_go(operation);
    return MPI_SUCCESS;
}

int vb_word_peek(struct vb_win *win, int rank, enum vb_word word, uint64_t *seen)
{
    return is_at_hand(win, rank) ? vb_word_read(win, rank, word, 1, seen)
                                 : vb_word_add(win, rank, word, 0, seen);
}

int vb_word_add_and_peek(struct vb_win *win, int rank, enum vb_word word, int64_t addend,
                         uint64_t *old, enum vb_word other, uint64_t *seen)
{
    if (is_at_hand(win, rank)) {
        _Atomic uint64_t *words = win->targets[rank].control->words;
        *old = atomic_fetch_add(&words[word], addend);
        *seen = atomic_load(&words[other]);
        return MPI_SUCCESS;
    }
    struct vb_operation *adding = start_adding(win, rank, word, addend, old);
    int error = vb_word_add(win, rank, other, 0, seen);
    int adding_error = vb_operation_finish(adding);
    return error ? error : adding_error;
}

void vb_word_store(struct vb_win *win, int rank, int word, uint64_t value)
{
    if (is_at_hand(win, rank)) {
        atomic_store(&win->targets[rank].control->words[word], value);
        wake_waiters(win, win->targets[rank].control);
        return;
    }
    struct vb_traffic *traffic = vb_traffic_to(win, rank);
    if (win->word_route == VB_WORDS_BY_REQUEST) {
        vb_ask_to_store(traffic, word, value);
        return;
    }
    struct vb_operation *operation = vb_operation_new(traffic);
    struct vb_rdma_target target = target_of(traffic, word);
    struct vb_rdma_blocks blocks = {&(struct iovec){&operation->stored, sizeof value}, 1, NULL};
    operation->stored = value;
    vb_rdma_write(&target, &blocks, 0, &operation->completion);
    vb_operation_let_go(operation);
}

int vb_word_read(struct vb_win *win, int rank, int first, int count, uint64_t *values)
{
    if (is_at_hand(win, rank)) {
        for (int at = 0; at < count; at++)
            values[at] = atomic_load(&win->targets[rank].control->words[first + at]);
        return MPI_SUCCESS;
    }
    struct vb_traffic *traffic = vb_traffic_to(win, rank);
    if (win->word_route == VB_WORDS_BY_REQUEST)
        return vb_operation_finish(vb_ask_to_read(traffic, first, count, values));
    struct vb_operation *operation = vb_operation_new(traffic);
    struct vb_rdma_target target = target_of(traffic, first);
    struct vb_rdma_blocks blocks = {&(struct iovec){values, count * sizeof *values}, 1, NULL};
    vb_rdma_read(&target, &blocks, 0, &operation->completion);
    return vb_operation_finish(operation);
}

static void ask_to_be_woken(const struct vb_win *win, struct vb_control *control)
{
    uint64_t bit = (uint64_t)1 << win->rank % 64;
    if (!(atomic_load(&control->waiting) & bit))
        atomic_fetch_or(&control->waiting, bit);
}

void vb_win_nap(int64_t start)
{
    int64_t length = vb_min((vb_now() - start) / NAP_SHARE, LONGEST_NAP);
    vb_progress_or_yield(&vb_main_endpoint, NULL);
    if (length < SHORTEST_NAP)
        return;
    struct timespec time = vb_timespec(length);
    vb_unlock();
    nanosleep(&time, NULL);
    vb_lock();
}

void vb_word_await(struct vb_win *win, int rank, bool (*is_over)(void *context), void *context)
{
    if (win->word_route == VB_WORDS_MAPPED) {
        struct vb_control *control = win->targets[rank].control;
        VB_WAIT_UNTIL(&vb_main_endpoint, (ask_to_be_woken(win, control), is_over(context)),
                      .sleepers = &control->sleepers);
        return;
    }
    for (int64_t start = vb_now(); !is_over(context);)
        vb_win_nap(start);
}
