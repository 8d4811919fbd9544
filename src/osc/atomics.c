// Accumulates of 64-bit integers in a window whose adapters have atomics. An aligned word of pinned
// memory is changed by the target's adapter alone, whoever the origin is and whatever it asks for.
// Any other word is left to a processor.
#include "osc/dynamic.h"
#include "osc/rma.h"
#include "p2p/p2p.h"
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
struct run {
    struct vb_rma *rma;
    struct vb_operation *operation;
    struct vb_rdma_target first;
    int64_t count;
};

static struct vb_rdma_target word_at(const struct run *run, int64_t index)
{
    return (struct vb_rdma_target){run->first.peer, run->first.address + index * WORD,
                                   run->first.key};
}

static bool only_adds(const struct vb_rma *rma)
{
    return rma->op == VB_OP_SUM || rma->op == VB_OP_NO_OP;
}

// Notes the run as under way, and says whether it must wait for what already is. Only additions and
// single swaps are ever left unfinished.
static unsigned order_after_earlier(const struct run *run)
{
    const struct vb_rma *rma = run->rma;
    struct vb_pending *pending = run->operation->pending;
    uint64_t start = run->first.address, end = start + run->count * WORD;
    bool reads = rma->fetches, writes = rma->sends;
    bool earlier = pending->atomics_read || pending->atomics_write;
    bool overlaps = earlier && start < pending->atomics_end && pending->atomics_start < end;
    unsigned at_stake = (reads && pending->atomics_read ? VB_RAR : 0) |
                        (reads && pending->atomics_write ? VB_RAW : 0) |
                        (writes && pending->atomics_read ? VB_WAR : 0);
    // A swap always reads, so two calls that do not are additions, which commute.
    if (writes && pending->atomics_write && (reads || pending->atomics_read || !only_adds(rma)))
        at_stake |= VB_WAW;
    if (!earlier || start < pending->atomics_start)
        pending->atomics_start = start;
    if (!earlier || end > pending->atomics_end)
        pending->atomics_end = end;
    pending->atomics_read |= reads;
    pending->atomics_write |= writes;
    return overlaps && (at_stake & rma->win->ordering) ? VB_RDMA_FENCE : 0;
}

static void *next_result(struct vb_rma *rma)
{
    return rma->fetches ? vb_cursor_next(&rma->result, WORD).iov_base : NULL;
}

static void add(const struct run *run, const uint64_t *operands, unsigned flags)
{
    for (int64_t index = 0; index < run->count; index++, flags = 0) {
        struct vb_rdma_target word = word_at(run, index);
        vb_rdma_fetch_add(&word, run->rma->sends ? operands[index] : 0, next_result(run->rma),
                          flags, &run->operation->completion);
    }
    nic_atomics += run->count;
}

static void swap(const struct run *run, uint64_t desired, unsigned flags)
{
    uint64_t expected;
    memcpy(&expected, run->rma->compare, sizeof expected);
    vb_rdma_compare_swap(&run->first, expected, desired, next_result(run->rma), flags,
                         &run->operation->completion);
    nic_atomics++;
}

static void read_words(const struct run *run, void *words, unsigned flags)
{
    struct vb_rdma_blocks blocks = {&(struct iovec){words, run->count * WORD}, 1, NULL};
    vb_rdma_read(&run->first, &blocks, flags, &run->operation->completion);
    vb_operation_await(run->operation, 0);
}

// Any other operation: compare-and-swap each word until it was what we took it to be.
static void combine(const struct run *run, const uint64_t *operands, unsigned flags)
{
    struct vb_rma *rma = run->rma;
    uint64_t expected[BATCH], found[BATCH], desired[BATCH];
    bool done[BATCH] = {false};
    found[0] = 0; // For one word, a wrong guess costs no more than a read.
    if (run->count > 1)
        read_words(run, found, 0);
    for (int64_t left = run->count; left > 0 && !run->operation->completion.failed;) {
        struct vb_cursor combined;
        vb_cursor_init_bytes(&combined, desired, run->count * WORD);
        memcpy(expected, found, combined.size);
        memcpy(desired, found, combined.size);
        vb_apply(rma->op, rma->element, &combined, operands, combined.size);
        for (int64_t index = 0; index < run->count; index++, flags = 0) {
            struct vb_rdma_target word = word_at(run, index);
            if (!done[index])
                vb_rdma_compare_swap(&word, expected[index], desired[index], &found[index], flags,
                                     &run->operation->completion);
        }
        nic_atomics += left;
        vb_operation_await(run->operation, 0);
        left = 0;
        for (int64_t index = 0; index < run->count; index++)
            left += !(done[index] = found[index] == expected[index]);
    }
    if (rma->fetches && !run->operation->completion.failed)
        vb_cursor_unpack(&rma->result, found, run->count * WORD);
}

static void update_atomically(const struct run *run)
{
    struct vb_rma *rma = run->rma;
    uint64_t operands[BATCH];
    operands[0] = 0;
    if (rma->sends)
        vb_cursor_pack(&rma->origin, operands, run->count * WORD);
    unsigned flags = order_after_earlier(run);
    if (only_adds(rma))
        add(run, operands, flags);
    else if (rma->op == VB_OP_COMPARE_SWAP)
        swap(run, operands[0], flags);
    else
        combine(run, operands, flags);
    if (run->operation->completion.pending > MOST_PENDING)
        vb_operation_await(run->operation, MOST_PENDING / 2);
}

static void update_in_bulk(const struct run *run)
{
    struct vb_rma *rma = run->rma;
    int64_t bytes = run->count * WORD;
    char *words = vb_alloc(2 * bytes), *operands = words + bytes;
    if (rma->sends)
        vb_cursor_pack(&rma->origin, operands, bytes);
    read_words(run, words, VB_RDMA_FENCE);
    if (rma->fetches && !run->operation->completion.failed)
        vb_cursor_unpack(&rma->result, words, bytes);
    if (rma->sends) {
        struct vb_cursor combined;
        vb_cursor_init_bytes(&combined, words, bytes);
        vb_apply(rma->op, rma->element, &combined, operands, bytes);
        struct vb_rdma_blocks blocks = {&(struct iovec){words, bytes}, 1, NULL};
        vb_rdma_write(&run->first, &blocks, 0, &run->operation->completion);
        run->operation->pending->written = true;
        vb_operation_await(run->operation, 0);
    }
    vb_osc_cpu_atomics += run->count;
    free(words);
}

// Takes as much of the target's next block as has one owner.
static int update_some(struct vb_rma *rma, int64_t bytes)
{
    struct vb_cursor ahead = rma->remote;
    struct iovec block = vb_cursor_next(&ahead, bytes);
    uint64_t address = (uintptr_t)block.iov_base;
    struct vb_attachment region = {address, address + block.iov_len, rma->key, true, NULL};
    if (!rma->in_one_region) {
        int error = vb_dynamic_find(rma->win, rma->rank, address, &region);
        if (error)
            return error;
    }
    int64_t count = vb_min((int64_t)block.iov_len, (int64_t)(region.end - address)) / WORD;
    if (address % WORD || count == 0 || !region.pinned) {
        vb_rma_by_processor(rma, vb_max(count, 1) * WORD);
        return MPI_SUCCESS;
    }
    bool in_bulk =
        count * WORD >= BULK_LIMIT && rma->win->targets[rma->rank].epoch == VB_EPOCH_EXCLUSIVE;
    struct vb_operation *operation = rma->operation;
    struct run run = {rma,
                      operation,
                      {operation->pending->peer, address, &region.key},
                      vb_min(count, in_bulk ? BULK_PIECE / WORD : BATCH)};
    (in_bulk ? update_in_bulk : update_atomically)(&run);
    rma->remote.position += run.count * WORD;
    return run.first.peer->failure ? vb_peer_error(run.first.peer) : MPI_SUCCESS;
}

int vb_rma_by_atomics(struct vb_rma *rma, int64_t bytes)
{
    // Our own threads take turns, or one's atomics could fall between another's read and write.
    struct vb_pending *pending = vb_rma_operation(rma)->pending;
    VB_WAIT_UNTIL(&vb_main_endpoint, !pending->accumulating);
    pending->accumulating = true;
    int error = MPI_SUCCESS;
    for (int64_t end = rma->remote.position + bytes; !error && rma->remote.position < end;)
        error = update_some(rma, end - rma->remote.position);
    pending->accumulating = false;
    return error;
}

void vb_operation_add(struct vb_operation *operation, const struct vb_rdma_target *word,
                      const void *operand, void *old)
{
    struct vb_pending *pending = operation->pending;
    pending->atomics_start = word->address;
    pending->atomics_end = word->address + WORD;
    pending->atomics_read = old;
    pending->atomics_write = true;
    uint64_t addend;
    memcpy(&addend, operand, sizeof addend);
    vb_rdma_fetch_add(word, addend, old, 0, &operation->completion);
    nic_atomics++;
}
