// Tries each protocol in both directions at once, compares every byte, and asks the library's
// counters whether that protocol was the one taken.
#include "core/endpoint.h"
#include "tools/info/check_peer.h"
#include "transport/costs.h"
#include "util/clock.h"
#include "util/counter.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include "util/setting.h"
#include <string.h>
#include <sys/mman.h>

// Sizes start at what the link moves in a moment, and grow until the library takes the protocol.
#define SMALLEST_SIZE (16 * VB_KIB)
#define LARGEST_FIRST_SIZE VB_MIB
#define LARGEST_SIZE (4 * VB_MIB)
#define FIRST_SIZE_SECONDS 0.005
#define LARGEST_SIZE_SECONDS 1.0

#define BLOCKS 16
#define SPREAD 2 // Blocks and their gaps take this many times the data's size.

struct protocol_trial {
    const struct peer *peer;
    MPI_Comm pair;
    enum protocol protocol;
    size_t size;
    char *out, *in, *theirs; // `theirs` is a copy of the peer's `out`.
    uint64_t serial;
    uint64_t counts[COUNTERS_MAX];
    bool is_wrong;
};

static int64_t setting_value(const char *name)
{
    return *(const int64_t *)vb_setting_find(name)->variable;
}

void find_what_is_lacking(struct checked_host *host)
{
    const struct vb_setting *atomics = vb_setting_find("OSC_ATOMICS");
    // The transport is not open yet, and the port's speed may lower the default this far.
    host->eager_limit = vb_min(setting_value("P2P_IB_EAGER_LIMIT"), vb_eager_break_even(0));
    host->lacks[SCATTER_GATHER] = setting_value("IB_ZERO_COPY_BLOCK") > LARGEST_SIZE / BLOCKS;
    host->lacks[ATOMICS] = strcmp(atomics->choices[setting_value("OSC_ATOMICS")], "cpu") == 0 ||
                           setting_value("IB_MAX_CONNECTIONS") < 2;
    for (int rail = 0; rail < host->ib.rail_count; rail++)
        host->lacks[ATOMICS] |= !host->ib.rails[rail].has_atomics;
    host->lacks[STRIPING] = host->ib.stripe_count < 2;
    host->lacks[CACHE] = !host->ib.can_cache || setting_value("IB_CACHE_SIZE") == 0;
}

static const struct checked_host *host_at(const struct peer *peer, int end)
{
    return &peer->fabric->hosts[peer->link->hosts[end]];
}

// Whether all the protocol's counters have risen since the last call.
static bool read_counters(struct protocol_trial *trial)
{
    const char *const *names = protocols[trial->protocol].counters;
    bool have_risen = true;
    vb_lock();
    for (int at = 0; at < COUNTERS_MAX && names[at]; at++) {
        uint64_t count = vb_counter_read(vb_counter_find(names[at]));
        have_risen &= count > trial->counts[at];
        trial->counts[at] = count;
    }
    vb_unlock();
    return have_risen;
}

static char *map_buffer(const struct protocol_trial *trial, void *where)
{
    void *buffer = mmap(where, SPREAD * trial->size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (buffer == MAP_FAILED)
        vb_die("cannot map %s for a test. Check the limit \"ulimit -v\".",
               vb_size_text(SPREAD * trial->size).text);
    return buffer;
}

static void unmap_buffer(const struct protocol_trial *trial, char *buffer)
{
    munmap(buffer, SPREAD * trial->size);
}

// No two transfers have the same data, so stale bytes are wrong bytes.
static void renew_data(struct protocol_trial *trial)
{
    uint64_t key = 2 * ++trial->serial;
    fill_pattern(trial->out, SPREAD * trial->size, key + trial->peer->own_end);
    fill_pattern(trial->theirs, SPREAD * trial->size, key + !trial->peer->own_end);
    memset(trial->in, 0, SPREAD * trial->size);
}

// Compares the blocks, and then clears them: what is left must be untouched.
static void check_blocks(struct protocol_trial *trial, size_t block, int out_spread, int in_spread)
{
    for (size_t at = 0; at < BLOCKS; at++) {
        char *arrived = trial->in + at * block * in_spread;
        trial->is_wrong |= memcmp(arrived, trial->theirs + at * block * out_spread, block) != 0;
        memset(arrived, 0, block);
    }
    trial->is_wrong |=
        trial->in[0] || memcmp(trial->in, trial->in + 1, SPREAD * trial->size - 1) != 0;
}

static MPI_Datatype blocks_type(size_t block, int spread)
{
    MPI_Datatype type;
    MPI_Type_vector(BLOCKS, (int)block, (int)block * spread, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    return type;
}

static void swap_blocks(struct protocol_trial *trial, size_t size, int out_spread, int in_spread)
{
    size_t block = size / BLOCKS;
    MPI_Datatype out = blocks_type(block, out_spread), in = blocks_type(block, in_spread);
    int rank = trial->peer->rank;
    renew_data(trial);
    if (peer_worked(trial->peer, MPI_Sendrecv(trial->out, 1, out, rank, DATA_TAG, trial->in, 1, in,
                                              rank, DATA_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE)))
        check_blocks(trial, block, out_spread, in_spread);
    MPI_Type_free(&out);
    MPI_Type_free(&in);
}

// The shortest goes inline.
static void try_eager(struct protocol_trial *trial)
{
    int64_t limit =
        vb_min(host_at(trial->peer, 0)->eager_limit, host_at(trial->peer, 1)->eager_limit);
    swap_blocks(trial, BLOCKS, 1, 1);
    read_counters(trial);
    swap_blocks(trial, vb_min(limit, (int64_t)trial->size), 1, 1);
}

static void try_contiguous(struct protocol_trial *trial)
{
    swap_blocks(trial, trial->size, 1, 1);
}

static void try_scatter_gather(struct protocol_trial *trial)
{
    swap_blocks(trial, trial->size, SPREAD, 1);
    swap_blocks(trial, trial->size, 1, SPREAD);
}

// Under a stale registration, the adapter would go on moving the old pages.
static void try_cache(struct protocol_trial *trial)
{
    try_contiguous(trial);
    read_counters(trial);
    try_contiguous(trial);
    unmap_buffer(trial, trial->out);
    trial->out = map_buffer(trial, trial->out);
    unmap_buffer(trial, trial->in);
    trial->in = map_buffer(trial, trial->in);
    try_contiguous(trial);
}

typedef int access_function(struct protocol_trial *trial, int target, MPI_Win window);

static bool run_epoch(struct protocol_trial *trial, char *exposed, access_function *access)
{
    const struct peer *peer = trial->peer;
    MPI_Win window;
    renew_data(trial);
    if (!peer_worked(peer, MPI_Win_create(exposed, (MPI_Aint)trial->size, 1, MPI_INFO_NULL,
                                          trial->pair, &window)))
        return false;
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    if (peer_worked(peer, MPI_Win_fence(0, window)) &&
        peer_worked(peer, access(trial, !peer->own_end, window)))
        peer_worked(peer, MPI_Win_fence(MPI_MODE_NOSUCCEED, window));
    return peer_worked(peer, MPI_Win_free(&window));
}

static int put(struct protocol_trial *trial, int target, MPI_Win window)
{
    int size = (int)trial->size;
    return MPI_Put(trial->out, size, MPI_BYTE, target, 0, size, MPI_BYTE, window);
}

static int get(struct protocol_trial *trial, int target, MPI_Win window)
{
    int size = (int)trial->size;
    return MPI_Get(trial->in, size, MPI_BYTE, target, 0, size, MPI_BYTE, window);
}

static void try_put(struct protocol_trial *trial)
{
    if (run_epoch(trial, trial->in, put))
        check_blocks(trial, trial->size / BLOCKS, 1, 1);
}

static void try_get(struct protocol_trial *trial)
{
    if (run_epoch(trial, trial->out, get))
        check_blocks(trial, trial->size / BLOCKS, 1, 1);
}

static const uint64_t operand = 0x01020304050607ff;

// Adds to the first word, swaps the second, and fails to swap the third.
static int update(struct protocol_trial *trial, int target, MPI_Win window)
{
    uint64_t *old = (uint64_t *)trial->in, *theirs = (uint64_t *)trial->theirs;
    int result = MPI_Fetch_and_op(&operand, old, MPI_UINT64_T, target, 0, MPI_SUM, window);
    for (int word = 1; word <= 2 && result == MPI_SUCCESS; word++)
        result = MPI_Compare_and_swap(&operand, &theirs[1], &old[word], MPI_UINT64_T, target,
                                      word * (MPI_Aint)sizeof operand, window);
    return result;
}

static void try_atomics(struct protocol_trial *trial)
{
    if (!run_epoch(trial, trial->out, update))
        return;
    uint64_t words[3];
    fill_pattern(words, sizeof words, 2 * trial->serial + trial->peer->own_end);
    words[0] += operand;
    words[1] = operand;
    trial->is_wrong = memcmp(trial->out, words, sizeof words) != 0 ||
                      memcmp(trial->in, trial->theirs, sizeof words) != 0;
}

static enum outcome run_trial(struct protocol_trial *trial)
{
    static void (*const functions[PROTOCOL_COUNT])(struct protocol_trial *) = {
        [EAGER] = try_eager,
        [RENDEZVOUS] = try_contiguous,
        [SCATTER_GATHER] = try_scatter_gather,
        [PUT] = try_put,
        [GET] = try_get,
        [ATOMICS] = try_atomics,
        [STRIPING] = try_contiguous,
        [CACHE] = try_cache};
    char **buffers[] = {&trial->out, &trial->in, &trial->theirs};
    for (size_t at = 0; at < VB_LENGTH(buffers); at++)
        *buffers[at] = map_buffer(trial, NULL);
    trial->is_wrong = false;
    read_counters(trial);
    functions[trial->protocol](trial);
    bool was_taken = read_counters(trial);
    for (size_t at = 0; at < VB_LENGTH(buffers); at++)
        unmap_buffer(trial, *buffers[at]);
    enum outcome own = trial->is_wrong ? WRONG : was_taken ? VERIFIED : BYPASSED, theirs;
    if (!peer_exchange(trial->peer, &own, &theirs, sizeof own))
        return own == WRONG ? WRONG : UNTRIED;
    return own > theirs ? own : theirs;
}

static bool is_lacking(const struct peer *peer, enum protocol protocol)
{
    const struct link *link = peer->link;
    bool has_rails = link->rail_count > 1;
    for (int rail = 0; rail < link->rail_count; rail++)
        has_rails &= !link->rails[rail].is_dead;
    const struct checked_host *lower = host_at(peer, 0), *higher = host_at(peer, 1);
    return lower->lacks[protocol] || higher->lacks[protocol] ||
           (protocol == STRIPING && !has_rails) ||
           (protocol == ATOMICS && lower->ib.network != higher->ib.network);
}

static enum outcome try_protocol(struct protocol_trial *trial, int64_t deadline)
{
    const struct peer *peer = trial->peer;
    double bandwidth = peer->link->ours.bandwidth;
    trial->size = SMALLEST_SIZE;
    while (trial->size < LARGEST_FIRST_SIZE && (double)trial->size < bandwidth * FIRST_SIZE_SECONDS)
        trial->size *= 2;
    for (; trial->size <= LARGEST_SIZE; trial->size *= 2) {
        if (!peer_agrees(peer, vb_now() < deadline &&
                                   (double)trial->size < bandwidth * LARGEST_SIZE_SECONDS))
            return UNTRIED;
        enum outcome outcome = run_trial(trial);
        if (outcome != BYPASSED)
            return outcome;
        if (peer->link->is_tcp)
            return BY_TCP;
        if (is_lacking(peer, trial->protocol))
            return ABSENT;
    }
    return BYPASSED;
}

static bool make_pair(const struct peer *peer, MPI_Comm *pair)
{
    MPI_Group world, two;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 2, (int[]){host_at(peer, 0)->rank, host_at(peer, 1)->rank}, &two);
    bool is_made = peer_worked(peer, MPI_Comm_create_group(MPI_COMM_WORLD, two, 0, pair));
    MPI_Group_free(&two);
    MPI_Group_free(&world);
    return is_made;
}

void try_protocols(const struct peer *peer, int64_t deadline)
{
    struct protocol_trial trial = {.peer = peer};
    if (peer->link->is_dead || !make_pair(peer, &trial.pair))
        return;
    MPI_Comm_set_errhandler(trial.pair, MPI_ERRORS_RETURN);
    for (trial.protocol = 0; trial.protocol < PROTOCOL_COUNT; trial.protocol++)
        peer->link->outcomes[trial.protocol] = try_protocol(&trial, deadline);
    MPI_Comm_free(&trial.pair);
}
