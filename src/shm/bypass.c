// A trial times the chosen way and then the other, at both ends, since bypassing spares the writer
// at the reader's cost. Each way counts as its fastest run, which no interrupt has spoilt.
#include "shm/bypass.h"
#include "util/setting.h"

#define RUN 16
#define TIMED (4 * RUN)

// Over a lap of the slots, of which a broadcast has the most: until then, a piece finds its lines
// where the other way left them.
#define SETTLING 160

// In pieces. Rests grow while the verdict stands, until trials take under 1% of the pieces.
#define SHORTEST_REST 256
#define LONGEST_REST 32768

#define LONGEST_TIME VB_MILLISECOND

enum { AUTO, NEVER, ALWAYS };

static int64_t policy = AUTO;
VB_SETTING(policy, "SHM_BYPASS_CACHE", VB_CHOICE, .live = true,
           .choices = (const char *const[]){"auto", "never", "always", NULL},
           .help = "Whether large messages and broadcasts are written to shared memory with "
                   "non-temporal stores, on x86-64. With auto, ranks time both ways.");

uint32_t vb_bypass_start_writing(const _Atomic uint8_t *request, int64_t bytes, int64_t *started)
{
    if (policy != AUTO)
        return policy == ALWAYS ? VB_BYPASS : 0;
    uint32_t way = atomic_load_explicit(request, memory_order_relaxed) &
                   (bytes >= VB_BYPASS_PIECE ? VB_BYPASS | VB_BYPASS_TIMED : VB_BYPASS);
    if (way & VB_BYPASS_TIMED)
        *started = vb_now();
    return way;
}

uint32_t vb_bypass_end_writing(uint32_t way, int64_t started)
{
    if (way & VB_BYPASS_TIMED)
        way |= vb_min(vb_now() - started, LONGEST_TIME) << VB_BYPASS_TIME_SHIFT;
    return way;
}

static void add_time(struct vb_bypass *bypass, int way, int64_t time, bool ends_run)
{
    uint32_t *best = &bypass->best_times[way];
    bypass->run_time += time;
    if (!ends_run)
        return;
    if (!*best || bypass->run_time < *best)
        *best = bypass->run_time;
    bypass->run_time = 0;
}

// Bypassing also takes memory's bandwidth from other ranks, so it must win by a tenth.
static void conclude(struct vb_bypass *bypass)
{
    bool wins = bypass->best_times[VB_BYPASS] < bypass->best_times[0] / 10 * 9;
    uint32_t rest = wins == bypass->chosen ? 4 * vb_max(bypass->rest, SHORTEST_REST) : 0;
    *bypass = (struct vb_bypass){.rest = vb_min(rest, LONGEST_REST), .chosen = wins};
}

// By how many pieces the rest is over.
static uint8_t request_at(const struct vb_bypass *bypass, int64_t at)
{
    if (at < TIMED)
        return bypass->chosen | (at < 0 ? 0 : VB_BYPASS_TIMED);
    return (bypass->chosen ^ VB_BYPASS) | (at < TIMED + SETTLING ? 0 : VB_BYPASS_TIMED);
}

void vb_bypass_count(struct vb_bypass *bypass, uint32_t stamp, int64_t bytes, int64_t read_time)
{
    if (stamp % (1 << VB_BYPASS_TIME_SHIFT) != bypass->request) // It left before the writer knew.
        return;
    int64_t at = ++bypass->pieces - vb_max(bypass->rest, SHORTEST_REST);
    int64_t time = (stamp >> VB_BYPASS_TIME_SHIFT) + vb_min(read_time, LONGEST_TIME);
    if (stamp & VB_BYPASS_TIMED)
        add_time(bypass, stamp & VB_BYPASS ? 1 : 0, time * VB_BYPASS_PIECE / bytes, at % RUN == 0);
    if (at == 2 * TIMED + SETTLING) {
        conclude(bypass);
        at = -1;
    }
    bypass->request = request_at(bypass, at);
}

void vb_bypass_end_reading(struct vb_bypass *bypass, uint32_t stamp, int64_t bytes, int64_t started,
                           _Atomic uint8_t *request)
{
    uint8_t before = bypass->request;
    vb_bypass_count(bypass, stamp, bytes, started ? vb_now() - started : 0);
    if (bypass->request != before)
        atomic_store_explicit(request, bypass->request, memory_order_relaxed);
}
