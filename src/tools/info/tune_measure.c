#include "tools/info/tune_measure.h"
#include "boot/boot.h"
#include "coll/state.h"
#include "core/endpoint.h"
#include "mpi.h"
#include "p2p/eager.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <math.h>
#include <string.h>

enum { BURST = 16, BLOCKS_IN_ALL = 256 * VB_KIB, MOST_CALLS = 1 << 14, SAMPLES_A_CASE = 50 };

static char *input, *output;
static int own_place, *counts, *displacements;
static MPI_Comm *first_ranks; // By their number, once used.
static double end_of_run, end_of_share, sample_seconds;

// A case, ready to run on this rank.
struct trial {
    struct tune_case what;
    MPI_Comm comm;     // MPI_COMM_NULL if this rank takes no part.
    MPI_Datatype type; // One message between peers.
};

static void call_collective(const struct trial *trial, int root)
{
    int count = (int)(trial->what.bytes / (int64_t)sizeof(double));
    MPI_Datatype type = MPI_DOUBLE;
    MPI_Comm comm = trial->comm;
    switch (trial->what.work) {
    case VB_BARRIER:
        MPI_Barrier(comm);
        break;
    case VB_BCAST:
        MPI_Bcast(output, count, type, root, comm);
        break;
    case VB_GATHER:
        MPI_Gather(input, count, type, output, count, type, root, comm);
        break;
    case VB_SCATTER:
        MPI_Scatter(input, count, type, output, count, type, root, comm);
        break;
    case VB_ALLGATHER:
        MPI_Allgather(input, count, type, output, count, type, comm);
        break;
    case VB_ALLGATHERV:
        MPI_Allgatherv(input, count, type, output, counts, displacements, type, comm);
        break;
    case VB_ALLTOALL:
        MPI_Alltoall(input, count, type, output, count, type, comm);
        break;
    case VB_ALLTOALLV:
        MPI_Alltoallv(input, counts, displacements, type, output, counts, displacements, type,
                      comm);
        break;
    case VB_REDUCE:
        MPI_Reduce(input, output, count, type, MPI_SUM, root, comm);
        break;
    case VB_ALLREDUCE:
        MPI_Allreduce(input, output, count, type, MPI_SUM, comm);
        break;
    case VB_REDUCE_SCATTER:
        MPI_Reduce_scatter_block(input, output, count, type, MPI_SUM, comm);
        break;
    case VB_SCAN:
        MPI_Scan(input, output, count, type, MPI_SUM, comm);
        break;
    default:
        vb_assert(trial->what.work == VB_EXSCAN);
        MPI_Exscan(input, output, count, type, MPI_SUM, comm);
    }
}

// Each sends back what it has just received, so no data lies ready in the other's cache.
static void make_round_trip(const struct trial *trial)
{
    int messages = trial->what.work == TUNE_BURSTS ? BURST : 1;
    int other = vb_boot.rank == 0 ? trial->what.peer : 0;
    // The thresholds come first, so no registration of the input is in the cache yet.
    char *buffer = trial->what.work == TUNE_UNCACHED_PING_PONG ? input : output;
    for (int way = 0; way < 2; way++) {
        MPI_Request requests[BURST];
        for (int index = 0; index < messages; index++) {
            char *data = buffer + index * trial->what.bytes;
            if (way == (vb_boot.rank != 0))
                MPI_Isend(data, 1, trial->type, other, 0, trial->comm, &requests[index]);
            else
                MPI_Irecv(data, 1, trial->type, other, 0, trial->comm, &requests[index]);
        }
        MPI_Waitall(messages, requests, MPI_STATUSES_IGNORE);
    }
}

static MPI_Comm comm_of_first(int ranks)
{
    if (!first_ranks[ranks]) {
        MPI_Comm_split(MPI_COMM_WORLD, own_place < ranks ? 0 : MPI_UNDEFINED, own_place,
                       &first_ranks[ranks]);
        for (int call = 0; own_place < ranks && call <= VB_CALLS_BEFORE_SEGMENT; call++)
            MPI_Barrier(first_ranks[ranks]);
    }
    return first_ranks[ranks];
}

static struct trial prepare(const struct tune_case *what)
{
    struct trial trial = {*what, MPI_COMM_NULL, MPI_DATATYPE_NULL};
    int bytes = (int)what->bytes;
    if (what->work < VB_COLL_KINDS) {
        trial.comm = comm_of_first(what->ranks);
        for (int rank = 0; rank < what->ranks; rank++) {
            counts[rank] = bytes / (int)sizeof(double);
            displacements[rank] = rank * counts[rank];
        }
    } else if (vb_boot.rank == 0 || vb_boot.rank == what->peer) {
        bool has_gaps = vb_boot.rank == 0 || what->work == TUNE_BLOCKS_ON_BOTH_SIDES;
        trial.comm = MPI_COMM_WORLD;
        MPI_Type_vector(what->work >= TUNE_BLOCKS_ON_BOTH_SIDES ? BLOCKS_IN_ALL / bytes : 1, bytes,
                        has_gaps ? 2 * bytes : bytes, MPI_BYTE, &trial.type);
        MPI_Type_commit(&trial.type);
    }
    return trial;
}

static double highest(double own)
{
    MPI_Allreduce(MPI_IN_PLACE, &own, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return own;
}

struct sample {
    double seconds; // Of the slowest rank.
    double is_late;
    double algorithm; // That the calls took, if they were collectives.
};

static struct sample take_sample(const struct trial *trial, int64_t value, int calls)
{
    struct vb_setting *setting = trial->what.setting;
    bool is_collective = trial->what.work < VB_COLL_KINDS;
    const uint64_t *uses = vb_algorithm_uses[0].of[is_collective ? trial->what.work : 0];
    uint64_t before[VB_ALGORITHMS];
    MPI_Barrier(MPI_COMM_WORLD);
    tune_apply(setting, value);
    memcpy(before, uses, sizeof before);
    double start = MPI_Wtime();
    for (int call = 0; trial->comm != MPI_COMM_NULL && call < calls; call++) {
        if (is_collective) // With one root, calls would overlap, and hide their latency.
            call_collective(trial, call % trial->what.ranks);
        else
            make_round_trip(trial);
    }
    double end = MPI_Wtime();
    struct sample sample = {end - start, end > end_of_run, 0};
    for (int algorithm = 0; algorithm < VB_ALGORITHMS; algorithm++)
        if (uses[algorithm] != before[algorithm])
            sample.algorithm = algorithm;
    tune_apply(setting, setting->default_value);
    MPI_Allreduce(MPI_IN_PLACE, &sample, sizeof sample / sizeof(double), MPI_DOUBLE, MPI_MAX,
                  MPI_COMM_WORLD);
    return sample;
}

// Samples that are still to come count as the best possible for a candidate, so one that has no
// gain now will have none in the end.
#define ENDLESS 1e30
#define INSTANT 1e-30

static bool any_may_gain(const struct tune_times *times, int count)
{
    for (int index = 1; index < count; index++)
        if (tune_gain(&times[0], &times[index]) > 0)
            return true;
    return false;
}

// These first calls connect and register memory, and show who only repeats the default's algorithm.
static bool warm_up(const struct trial *trial, const int64_t *values, int count,
                    struct tune_times *times)
{
    double usual = 0;
    for (int index = 0; index < count; index++) {
        struct sample sample = take_sample(trial, values[index], 1);
        if (sample.is_late)
            return false;
        usual = index ? usual : sample.algorithm;
        bool is_rival = index && (!usual || sample.algorithm != usual);
        for (int turn = 0; turn < TUNE_SAMPLES; turn++)
            times[index].seconds[turn] = is_rival ? INSTANT : ENDLESS;
    }
    return true;
}

static bool run(const struct trial *trial, const int64_t *values, int count,
                struct tune_times *times)
{
    if (!warm_up(trial, values, count, times))
        return false;
    struct sample sample;
    int calls = 1;
    while ((sample = take_sample(trial, values[0], calls)).seconds < sample_seconds / 2 &&
           !sample.is_late && calls < MOST_CALLS)
        calls *= 2;
    for (int turn = 0; turn < TUNE_SAMPLES && any_may_gain(times, count); turn++) {
        for (int index = 0; index < count; index++) {
            if (index && tune_gain(&times[0], &times[index]) == 0)
                continue;
            if ((sample = take_sample(trial, values[index], calls)).is_late)
                return false;
            times[index].seconds[turn] = sample.seconds;
        }
    }
    return true;
}

bool tune_measure(const struct tune_case *what, const int64_t *values, int count,
                  struct tune_times *times)
{
    vb_assert(count > 0 && count <= TUNE_VALUES_MAX);
    struct trial trial = prepare(what);
    struct vb_setting *cache = vb_setting_find("IB_CACHE_SIZE");
    int64_t cache_size = *(int64_t *)cache->variable;
    tune_apply(cache, what->work == TUNE_UNCACHED_PING_PONG ? 0 : cache_size);
    bool is_complete = run(&trial, values, count, times);
    tune_apply(cache, cache_size);
    if (trial.type != MPI_DATATYPE_NULL)
        MPI_Type_free(&trial.type);
    return is_complete;
}

void tune_share_time(int parts)
{
    double now = MPI_Wtime();
    end_of_share = now + (end_of_run - now) / parts;
}

bool tune_has_time(void)
{
    static bool is_over;
    if (is_over)
        return false;
    double now = MPI_Wtime(), lateness = highest(now > end_of_run ? 2 : now > end_of_share);
    is_over = lateness == 2;
    return lateness == 0;
}

void tune_apply(struct vb_setting *setting, int64_t value)
{
    vb_lock();
    *(int64_t *)setting->variable = value;
    vb_eager_start();
    vb_unlock();
}

void tune_measure_start(double seconds, int place, int cases)
{
    end_of_run = MPI_Wtime() + seconds;
    sample_seconds = fmin(2e-3, seconds / cases / SAMPLES_A_CASE);
    own_place = place;
    // Untouched pages would all be one page of zeros, which is always in the cache.
    size_t bytes = vb_min(TUNE_BUFFER, vb_boot.size * TUNE_LARGEST_BLOCK);
    input = memset(vb_alloc_aligned(4096, bytes), 0x3f, bytes);
    output = memset(vb_alloc_aligned(4096, bytes), 0x3f, bytes);
    counts = vb_alloc_zeroed(vb_boot.size, sizeof *counts);
    displacements = vb_alloc_zeroed(vb_boot.size, sizeof *displacements);
    first_ranks = vb_alloc_zeroed(vb_boot.size + 1, sizeof(MPI_Comm));
}

void tune_measure_stop(void)
{
    for (int ranks = 0; ranks <= vb_boot.size; ranks++)
        if (first_ranks[ranks] && first_ranks[ranks] != MPI_COMM_NULL)
            MPI_Comm_free(&first_ranks[ranks]);
    free(first_ranks);
    free(displacements);
    free(counts);
    free(output);
    free(input);
}
