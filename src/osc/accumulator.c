#include "osc/accumulator.h"
#include "shm/shm.h"
#include "util/clock.h"
#include <sched.h>

// Looks at the lock or at an announcement. Whoever outlasts them is stopped or dead.
#define SPINS_BEFORE_YIELDING 256
#define LOOKS_BEFORE_SLEEPING 4096
#define LOOKS_BETWEEN_SLEEPS 16
#define SLEEP VB_MILLISECOND

bool vb_accumulator_open(struct vb_sync_block *sync)
{
    for (int look = 0; look < SPINS_BEFORE_YIELDING; look++, vb_cpu_relax()) {
        int32_t holder = sync->accumulator;
        if (holder == VB_ACCUMULATOR_OPEN ||
            (holder == 0 &&
             atomic_compare_exchange_strong(&sync->accumulator, &holder, VB_ACCUMULATOR_OPEN)))
            return true;
    }
    return false;
}

// False once it is time to sleep.
static bool pause_briefly(int64_t *looks)
{
    if (++*looks < SPINS_BEFORE_YIELDING)
        vb_cpu_relax();
    else if (*looks < LOOKS_BEFORE_SLEEPING)
        sched_yield();
    return *looks < LOOKS_BEFORE_SLEEPING;
}

// Returns NULL once the lock is ours. Else it holds nothing, and gives the word that is in its way.
static _Atomic int32_t *take(const struct vb_win *win, struct vb_sync_block *sync, int64_t *looks)
{
    int32_t holder;
    while ((holder = sync->accumulator) > 0 ||
           !atomic_compare_exchange_strong(&sync->accumulator, &holder, win->rank + 1))
        if (!pause_briefly(looks))
            return &sync->accumulator;
    for (int line = 0; holder == VB_ACCUMULATOR_OPEN && line < VB_ANNOUNCEMENTS; line++)
        while (sync->announcements[line].rank)
            if (!pause_briefly(looks)) {
                sync->accumulator = VB_ACCUMULATOR_OPEN;
                return &sync->announcements[line].rank;
            }
    return NULL;
}

// The rank's socket tells, where its process id could be of another namespace, or be reused.
static bool has_died(const struct vb_win *win, int rank)
{
    bool has_no_lock = !vb_locks_held();
    if (has_no_lock)
        vb_lock_some(VB_PROCESS_LOCK);
    struct vb_peer *peer = vb_peer_get(vb_comm_peer_id(win->comm, rank));
    if (!peer->failure)
        vb_shm_probe(peer);
    bool has_failed = peer->failure;
    if (has_no_lock)
        vb_unlock();
    return has_failed;
}

// A dead holder leaves the lock open, as it may not have waited for the announcements.
void vb_accumulator_contend(const struct vb_win *win, struct vb_sync_block *sync)
{
    int64_t looks = 0;
    for (_Atomic int32_t *word; (word = take(win, sync, &looks));) {
        int32_t user = *word, cleared = word == &sync->accumulator ? VB_ACCUMULATOR_OPEN : 0;
        if (user > 0 && user != win->rank + 1 && has_died(win, user - 1))
            atomic_compare_exchange_strong(word, &user, cleared);
        else
            nanosleep(&(struct timespec){.tv_nsec = SLEEP}, NULL);
        looks = LOOKS_BEFORE_SLEEPING - LOOKS_BETWEEN_SLEEPS;
    }
}
