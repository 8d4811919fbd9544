#include "osc/tally.h"
#include <pthread.h>

struct vb_tallies vb_tallies;

static struct vb_mapped_counts of_freed_windows;
static pthread_key_t key;
static bool has_key;

static void add(struct vb_mapped_counts *sum, struct vb_mapped_counts part)
{
    sum->mapped_bytes += part.mapped_bytes;
    sum->cpu_atomics += part.cpu_atomics;
}

void vb_tally_keep(const struct vb_win *win)
{
    add(&of_freed_windows, win->counts);
}

static struct vb_mapped_counts total(void)
{
    struct vb_mapped_counts sum = of_freed_windows;
    size_t position = 0;
    for (const struct vb_win *win; (win = vb_map_next(&vb_windows, &position));)
        add(&sum, win->counts);
    for (const struct vb_tally *tally = vb_tallies.all; tally < vb_tallies.all + VB_TALLIES;
         tally++)
        add(&sum, (struct vb_mapped_counts){tally->mapped_bytes, tally->cpu_atomics});
    return sum;
}

static uint64_t mapped_bytes(void)
{
    return total().mapped_bytes;
}
VB_COMPUTED_COUNTER(mapped_bytes, "osc_mapped_bytes", VB_BYTES,
                    "Bytes put and got by loads and stores.");

static uint64_t cpu_atomics(void)
{
    return total().cpu_atomics;
}
VB_COMPUTED_COUNTER(cpu_atomics, "osc_cpu_atomics", VB_EVENTS,
                    "Elements that this rank had a processor accumulate, fetch or swap.");

// A thread gets a further tally if one before its own falls free.
static void give_back(VB_UNUSED void *value)
{
    for (int at = 0; at < VB_TALLIES; at++)
        if (vb_tallies.owners[at] == vb_this_thread())
            vb_tallies.owners[at] = 0;
}

static void make_key(void)
{
    has_key = pthread_key_create(&key, give_back) == 0;
}

static bool take(_Atomic uintptr_t *owner)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_key);
    if (has_key)
        pthread_setspecific(key, &key);
    return atomic_compare_exchange_strong(owner, &(uintptr_t){0}, vb_this_thread());
}

struct vb_tally *vb_tally_search(void)
{
    for (unsigned step = 0; step < VB_TALLIES; step++) {
        unsigned at = (vb_tally_home(vb_this_thread()) + step) % VB_TALLIES;
        uintptr_t owner = vb_tallies.owners[at];
        if (owner == vb_this_thread() || (!owner && take(&vb_tallies.owners[at])))
            return &vb_tallies.all[at];
    }
    return NULL;
}
