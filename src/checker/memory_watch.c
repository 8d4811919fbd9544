#include "checker/memory_watch.h"
#include "util/lock.h"
#include <sched.h>
#include <unistd.h>

enum { SCALES = 3, COUNTS = 1 << 14, MOST_GRANULES = 64 };

static struct vb_intervals watches;
static _Atomic uintptr_t holder; // Of the lock.
static _Atomic uint64_t begun_count, freed_count;
static _Atomic pid_t process;

// Every free() reads these, so that few take the lock: how many watches there are, and how many
// start in each granule of 256 bytes, 16 KiB and 1 MiB. Distant granules share a count.
static _Alignas(VB_CACHE_LINE) _Atomic uint32_t watch_count, starts[SCALES][COUNTS];

static int shift_of(int scale)
{
    return 8 + 6 * scale;
}

static _Atomic uint32_t *starts_in(int scale, uintptr_t granule)
{
    return &starts[scale][(granule + granule / COUNTS * 0x9e3779b1) % COUNTS];
}

// False where the holder will never let go: in a signal's handler, or the child of a fork().
static bool lock(void)
{
    for (uintptr_t other = 0; !atomic_compare_exchange_strong(&holder, &other, vb_this_thread());
         other = 0) {
        if (other == vb_this_thread() || getpid() != process)
            return false;
        sched_yield();
    }
    return true;
}

static void unlock(void)
{
    atomic_store_explicit(&holder, 0, memory_order_release);
}

static void change(_Atomic uint32_t *count, int by)
{
    atomic_store_explicit(count, *count + by, memory_order_relaxed);
}

static void turn(struct vb_memory_watch *watch, bool on)
{
    (on ? vb_intervals_add : vb_intervals_remove)(&watches, &watch->range);
    watch->is_on = on;
    change(&watch_count, on ? 1 : -1);
    for (int scale = 0; scale < SCALES; scale++)
        change(starts_in(scale, watch->range.start >> shift_of(scale)), on ? 1 : -1);
}

void vb_memory_watches_start(void)
{
    process = getpid();
}

void vb_memory_watch_begin(struct vb_memory_watch *watch, const void *start, size_t size)
{
    *watch = (struct vb_memory_watch){
        .range = {.start = (uintptr_t)start, .end = (uintptr_t)start + size}};
    if (watch->range.end <= watch->range.start || !lock())
        return;
    watch->serial = begun_count++;
    turn(watch, true);
    unlock();
}

void vb_memory_watch_end(struct vb_memory_watch *watch)
{
    if (!lock())
        return;
    if (watch->is_on)
        turn(watch, false);
    unlock();
}

uint64_t vb_memory_watches_freed(void)
{
    return freed_count;
}

bool vb_memory_watches_exist(void)
{
    return watch_count;
}

uint64_t vb_memory_watches_begun(void)
{
    return begun_count;
}

bool vb_memory_may_be_watched(uintptr_t start, uintptr_t end)
{
    if (!watch_count)
        return false;
    for (int scale = 0; scale < SCALES; scale++) {
        uintptr_t granule = start >> shift_of(scale), last = (end - 1) >> shift_of(scale);
        if (last - granule >= MOST_GRANULES)
            continue;
        while (granule <= last && !*starts_in(scale, granule))
            granule++;
        return granule <= last;
    }
    return true;
}

bool vb_memory_note_freed(uintptr_t earliest, uintptr_t start, uintptr_t end, uint64_t begun,
                          uintptr_t site)
{
    if (start >= end || !watch_count || !lock())
        return false;
    uint64_t before = freed_count;
    for (struct vb_interval *each = NULL;
         (each = vb_intervals_overlapping(&watches, start, end, each));) {
        struct vb_memory_watch *watch = VB_CONTAINER(each, struct vb_memory_watch, range);
        if (each->start < earliest || watch->serial >= begun)
            continue;
        turn(watch, false);
        watch->freed_at = site;
        watch->is_freed = true;
        freed_count++;
    }
    bool has_told = freed_count != before;
    unlock();
    return has_told;
}
