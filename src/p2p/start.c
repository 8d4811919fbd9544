#include "p2p/start.h"
#include "boot/boot.h"
#include "ib/ib.h"
#include "p2p/eager.h"
#include "p2p/failure.h"
#include "p2p/progress.h"
#include "p2p/progress_thread.h"
#include "p2p/transfer.h"
#include "shm/shm.h"
#include "util/lock.h"
#include <unistd.h>

bool vb_verbs_are_open;
static pid_t starter;
static pthread_key_t has_finalized;

bool vb_p2p_open_network(void)
{
    if (vb_verbs_are_open)
        return true;
    if (vb_forced_transport == VB_TRANSPORT_SHM)
        return vb_fail(false, "VERBATIM_TRANSPORT is shm, which cannot reach another host. Unset "
                              "it, or run on one host.");
    vb_verbs_are_open = vb_ib_open(vb_packet_deliver);
    return vb_verbs_are_open;
}

bool vb_verbs_reach(struct vb_peer *peer)
{
    if (!vb_p2p_open_network())
        vb_peer_fail(peer, "%s", vb_failure());
    return vb_verbs_are_open;
}

// The helper outlives the last finalize, to answer peers, but not the thread that made that call:
// a process ends with its last thread, which must not be ours.
static void stop_helper_with_thread(VB_UNUSED void *unused)
{
    if (starter != getpid())
        return;
    vb_lock();
    if (vb_slow_flags() & VB_SLOW_CLOSED)
        vb_progress_thread_stop();
    vb_unlock();
}

static bool resume(void)
{
    if (vb_verbs_are_open)
        vb_ib_resume();
    return vb_progress_thread_start();
}

int vb_p2p_start(void)
{
    if (starter)
        return resume() ? MPI_SUCCESS : MPI_ERR_OTHER;
    bool needs_verbs = vb_forced_transport == VB_TRANSPORT_IB || vb_boot.host_count > 1;
    if (!vb_shm_open(vb_packet_deliver) || (needs_verbs && !vb_p2p_open_network()))
        return MPI_ERR_OTHER;
    vb_eager_start();
    if (!vb_boot_publish_address())
        return MPI_ERR_OTHER;
    vb_wait_start();
    if (!vb_progress_thread_start())
        return MPI_ERR_OTHER;
    pthread_key_create(&has_finalized, stop_helper_with_thread);
    starter = getpid();
    return MPI_SUCCESS;
}

// An offer that nobody waits for can be left: the standard has its receive posted by now, or never.
static bool has_live_transfers(void)
{
    VB_LIST_EACH (link, &vb_transfers_in_flight)
        if (VB_CONTAINER(link, struct vb_transfer, in_flight)->stage != VB_STAGE_REQUESTED)
            return true;
    return false;
}

static bool is_quiet(void)
{
    return !vb_packet_has_backlog() && !has_live_transfers() && vb_shm_is_drained() &&
           (!vb_verbs_are_open || vb_ib_is_drained());
}

void vb_p2p_quiesce(void)
{
    if (vb_verbs_are_open)
        vb_ib_prepare_close();
    vb_progress();
    VB_WAIT_UNTIL(is_quiet());
}

void vb_p2p_stop(void)
{
    vb_p2p_quiesce();
    if (vb_verbs_are_open) {
        vb_ib_finalize();
        VB_WAIT_UNTIL(vb_ib_is_drained());
        vb_ib_cache_close();
    }
    pthread_setspecific(has_finalized, &has_finalized);
}

// A forked child must not touch the parent's verbs objects, and a process that exits while MPI is
// in use may hold the lock.
__attribute__((destructor)) static void stop(void)
{
    if (starter != getpid() || !(vb_slow_flags() & VB_SLOW_CLOSED))
        return;
    vb_progress_thread_stop();
    if (vb_verbs_are_open)
        vb_ib_close();
}
