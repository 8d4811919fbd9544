// Accumulates. In a window whose adapters have atomics, an aligned 64-bit integer in pinned memory
// is changed by the target's adapter alone, whoever the origin is and whatever it asks for. Any
// other element is left to a processor.
#include "osc/am.h"
#include "osc/dynamic.h"
#include "osc/load_store.h"
#include "p2p/wait.h"
#include "util/memory.h"

#define WORD ((int64_t)sizeof(uint64_t))
#define BATCH 256
#define MOST_PENDING 1024

// Under an exclusive lock nobody else can be at the words, so runs from this length on are read,
// combined here and written back.
#define BULK_LIMIT (8 * WORD)
#define BULK_PIECE (256 * VB_KIB)

static uint64_t nic_atomics;
VB_COUNTER(nic_atomics, "osc_nic_atomics", VB_EVENTS,
           "Fetch-and-adds and compare-and-swaps that this rank's accumulates gave to an adapter.");

// Consecutive words at the target.
struct word_run {
    struct vb_rma *rma;
    struct vb_operation *operation;
    struct vb_rdma_target first;
    int64_t count;
};

static struct vb_rdma_target word_at(const struct word_run *run, int64_t index)
{
    return (struct vb_rdma_target){run->first.peer, run->first.address + index * WORD,
                                   run->first.key};
}

static bool is_one_atomic(uint8_t op)
{
    return op == VB_OP_SUM || op == VB_OP_NO_OP || op == VB_OP_COMPARE_SWAP;
}

// Notes the words as under way, and says whether they must wait for what already is. Only additions
// and single swaps are ever left unfinished.
static unsigned order_after_earlier(struct vb_target *target, uint8_t op, bool reads,
                                    uint64_t start, int64_t count)
{
    uint64_t end = start + count * WORD;
    bool writes = vb_rma_sends(op), earlier = target->atomics_read || target->atomics_write;
    unsigned hazards = 0;
    if (earlier && start < target->atomics_end && target->atomics_start < end) {
        hazards = (reads && target->atomics_read ? VB_RAR : 0) |
                  (reads && target->atomics_write ? VB_RAW : 0) |
                  (writes && target->atomics_read ? VB_WAR : 0);
        // A swap always reads, so two calls that do not are additions, which commute.
        if (writes && target->atomics_write && (reads || target->atomics_read || op != VB_OP_SUM))
            hazards |= VB_WAW;
    }
    if (!earlier || start < target->atomics_start)
        target->atomics_start = start;
    if (!earlier || end > target->atomics_end)
        target->atomics_end = end;
    target->atomics_read |= reads;
    target->atomics_write |= writes;
    return hazards & target->win->ordering ? VB_RDMA_FENCE : 0;
}

// An addition, a fetch or a swap. The pointers need no alignment.
static VB_ALWAYS_INLINE void post(struct vb_operation *operation, const struct vb_rdma_target *word,
                                  uint8_t op, const void *operand, const void *compare, void *old,
                                  unsigned flags)
{
    uint64_t value = 0, expected;
    if (op != VB_OP_NO_OP)
        memcpy(&value, operand, WORD);
    if (op == VB_OP_COMPARE_SWAP) {
        memcpy(&expected, compare, WORD);
        vb_rdma_compare_swap(word, expected, value, old, flags, &operation->completion);
    } else {
        vb_rdma_fetch_add(word, value, old, flags, &operation->completion);
    }
    nic_atomics++;
}

static void deliver(const struct word_run *run, const void *found)
{
    vb_operation_await(run->operation, 0);
    if (run->rma->fetches && !run->operation->completion.failed)
        vb_cursor_unpack(&run->rma->result, found, run->count * WORD);
}

// The processor delivers what an atomic fetches, so it can go only to the host's memory.
static void post_each(const struct word_run *run, const uint64_t *operands, unsigned flags)
{
    struct vb_rma *rma = run->rma;
    uint64_t found[BATCH];
    for (int64_t index = 0; index < run->count; index++, flags = 0) {
        struct vb_rdma_target word = word_at(run, index);
        void *old = rma->result.memory ? &found[index]
                    : rma->fetches     ? vb_cursor_next(&rma->result, WORD).iov_base
                                       : NULL;
        post(run->operation, &word, rma->op, &operands[index], rma->compare, old, flags);
    }
    if (rma->result.memory)
        deliver(run, found);
}

static void copy_words(const struct word_run *run, bool writes, void *words, unsigned flags)
{
    vb_operation_copy(run->operation, writes, &run->first, words, run->count * WORD, flags);
    run->rma->target->written |= writes;
    vb_operation_await(run->operation, 0);
}

static void apply(const struct word_run *run, void *words, const void *operands)
{
    struct vb_cursor combined;
    vb_cursor_init_bytes(&combined, words, run->count * WORD);
    vb_apply(run->rma->op, run->rma->element, &combined, operands, combined.size);
}

// Any other operation: compare-and-swap each word until it was what we took it to be.
static void combine(const struct word_run *run, const uint64_t *operands, unsigned flags)
{
    uint64_t expected[BATCH], found[BATCH], desired[BATCH];
    bool done[BATCH] = {false};
    found[0] = 0; // For one word, a wrong guess costs no more than a read.
    if (run->count > 1)
        copy_words(run, false, found, 0);
    for (int64_t left = run->count; left > 0 && !run->operation->completion.failed;) {
        memcpy(expected, found, run->count * WORD);
        memcpy(desired, found, run->count * WORD);
        apply(run, desired, operands);
        for (int64_t index = 0; index < run->count; index++, flags = 0) {
            struct vb_rdma_target word = word_at(run, index);
            if (!done[index])
                post(run->operation, &word, VB_OP_COMPARE_SWAP, &desired[index], &expected[index],
                     &found[index], flags);
        }
        vb_operation_await(run->operation, 0);
        left = 0;
        for (int64_t index = 0; index < run->count; index++)
            left += !(done[index] = found[index] == expected[index]);
    }
    deliver(run, found);
}

static void update_atomically(const struct word_run *run)
{
    struct vb_rma *rma = run->rma;
    uint64_t operands[BATCH];
    if (vb_rma_sends(rma->op))
        vb_cursor_pack(&rma->origin, operands, run->count * WORD);
    unsigned flags =
        order_after_earlier(rma->target, rma->op, rma->fetches, run->first.address, run->count);
    (is_one_atomic(rma->op) ? post_each : combine)(run, operands, flags);
    if (run->operation->completion.pending > MOST_PENDING)
        vb_operation_await(run->operation, MOST_PENDING / 2);
}

static void update_in_bulk(const struct word_run *run)
{
    struct vb_rma *rma = run->rma;
    int64_t bytes = run->count * WORD;
    char *words = vb_alloc(2 * bytes), *operands = words + bytes;
    if (vb_rma_sends(rma->op))
        vb_cursor_pack(&rma->origin, operands, bytes);
    copy_words(run, false, words, VB_RDMA_FENCE);
    deliver(run, words);
    if (vb_rma_sends(rma->op)) {
        apply(run, words, operands);
        copy_words(run, true, words, 0);
    }
    vb_osc_cpu_atomics += run->count;
    free(words);
}

static int by_processor(struct vb_rma *rma, int64_t bytes)
{
    vb_osc_cpu_atomics += bytes / vb_element_types[rma->element].size;
    if (!vb_rma_by_load_store(rma, bytes))
        vb_rma_by_am(rma, bytes);
    return MPI_SUCCESS;
}

// Takes as much of the target's next block as has one owner.
static int update_some(struct vb_rma *rma, int64_t bytes)
{
    struct vb_target *target = rma->target;
    struct vb_cursor ahead = rma->remote;
    struct iovec block = vb_cursor_next(&ahead, bytes);
    uint64_t address = (uintptr_t)block.iov_base;
    struct vb_attachment memory = rma->memory;
    int error = rma->in_one_attachment ? MPI_SUCCESS : vb_dynamic_find(target, address, &memory);
    if (error)
        return error;
    int64_t count = vb_min((int64_t)block.iov_len, (int64_t)(memory.end - address)) / WORD;
    if (address % WORD || count == 0 || !memory.pinned)
        return by_processor(rma, vb_max(count, 1) * WORD);
    bool in_bulk = count * WORD >= BULK_LIMIT && target->epoch == VB_EPOCH_EXCLUSIVE;
    struct word_run run = {rma,
                           rma->operation,
                           {target->peer, address, &memory.key},
                           vb_min(count, in_bulk ? BULK_PIECE / WORD : BATCH)};
    (in_bulk ? update_in_bulk : update_atomically)(&run);
    rma->remote.position += run.count * WORD;
    return vb_target_outcome(target, false);
}

int vb_rma_accumulate(struct vb_rma *rma, int64_t bytes)
{
    struct vb_target *target = rma->target;
    if (!vb_rma_is_for_nic(target->win, rma->element) ||
        (rma->in_one_attachment && !rma->memory.pinned))
        return by_processor(rma, bytes);
    vb_rma_operation(rma);
    // Our own threads take turns, or one's atomics could fall between another's read and write.
    VB_WAIT_UNTIL(target->win->endpoint, !target->accumulating);
    target->accumulating = true;
    int error = MPI_SUCCESS;
    for (int64_t end = rma->remote.position + bytes; !error && rma->remote.position < end;)
        error = update_some(rma, end - rma->remote.position);
    target->accumulating = false;
    return error;
}

bool vb_rma_atomic_short(struct vb_target *target, int64_t offset, uint8_t op, const void *operand,
                         const void *compare, void *old)
{
    const struct vb_win_descriptor *its = &target->descriptor;
    struct vb_rdma_target word = {target->peer, its->address + offset, &its->key};
    if (!is_one_atomic(op) || word.address % WORD || target->accumulating ||
        !vb_target_is_ready(target))
        return false;
    target->win->accessed = true;
    struct vb_operation *operation = vb_operation_new(target);
    post(operation, &word, op, operand, compare, old,
         order_after_earlier(target, op, old, word.address, 1));
    vb_operation_release(operation);
    return true;
}
