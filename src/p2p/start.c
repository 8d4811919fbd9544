// Starting and stopping the transports and the protocols above them.
#include "boot/boot.h"
#include "boot/events.h"
#include "p2p/explain.h"
#include "p2p/failure.h"
#include "p2p/fragments.h"
#include "p2p/offered_buffer.h"
#include "p2p/progress_thread.h"
#include "p2p/receive.h"
#include "p2p/rendezvous.h"
#include "p2p/stream.h"
#include "p2p/unexpected.h"
#include "p2p/zero_copy.h"
#include "transport/multiplex.h"
#include "util/setting.h"
#include <unistd.h>

#define DECLARE(name, words) VB_EXTERN struct vb_transport vb_##name##_transport;
#define ROW(name, words) &vb_##name##_transport,
VB_TRANSPORT_TABLE(DECLARE)
static struct vb_transport *const rows[] = {VB_TRANSPORT_TABLE(ROW) NULL};

static int64_t endpoints_setting;
VB_SETTING(endpoints_setting, "P2P_ENDPOINTS", VB_INTEGER, .min = 0, .max = VB_ENDPOINTS,
           .help =
               "Over how many endpoints a rank spreads the communicators and windows that it "
               "makes, so that threads use them in parallel. With 0 it is 1, except under "
               "MPI_THREAD_MULTIPLE: 16, or as many as VERBATIM_SHM_RING_BUDGET has rings for.");

static pid_t starter;
static pthread_key_t has_finalized;

void vb_p2p_list_transports(void)
{
    vb_transports.rows = rows;
}

bool vb_p2p_open_network(void)
{
    bool is_open = vb_transport_open(vb_transport_for(false));
    vb_eager_start();
    return is_open;
}

// Those within the host serve for more than packets, so they are always open.
static bool open_transports(void)
{
    for (struct vb_transport *const *row = rows; *row; row++)
        if ((*row)->is_local && !vb_transport_open(*row))
            return false;
    return vb_transport_open(vb_transport_for(true)) &&
           (vb_boot.host_count == 1 || vb_p2p_open_network());
}

static bool are_transports_drained(void)
{
    VB_EACH_OPEN_TRANSPORT (transport)
        if (transport->is_drained && !transport->is_drained())
            return false;
    return true;
}

// The progress thread outlives the last finalize, to answer peers, but not the thread that made
// that call: a process ends with its last thread, which must not be ours.
static void stop_with_thread(VB_UNUSED void *unused)
{
    if (starter != getpid())
        return;
    vb_lock();
    if (vb_slow_flags() & VB_SLOW_CLOSED)
        vb_progress_thread_stop();
    vb_unlock();
}

bool vb_p2p_has_threads;

void vb_p2p_count_endpoints(void)
{
    int by_default = vb_transport_for(true)->is_local ? vb_shm_endpoints() : VB_ENDPOINTS;
    vb_endpoint_count = endpoints_setting    ? (int)endpoints_setting
                        : vb_p2p_has_threads ? by_default
                                             : 1;
}

int vb_p2p_start(void)
{
    if (starter) {
        vb_transports_enter_phase(VB_PHASE_RUNNING);
        return vb_progress_thread_start() ? MPI_SUCCESS : MPI_ERR_OTHER;
    }
    vb_p2p_list_transports();
    vb_transports.handler = vb_packet_deliver;
    vb_transports.multiplexer = vb_multiplexer;
    VB_EACH_ENDPOINT (endpoint)
        vb_transports.endpoints[endpoint->index] = endpoint;
    vb_transports.expects_threads = endpoints_setting ? endpoints_setting > 1 : vb_p2p_has_threads;
    vb_boot_events.report_is_near = vb_explain_take_notice;
    vb_boot_events.describe = vb_explain_rank;
    vb_failure_start();
    vb_receive_listen();
    vb_fragments_listen();
    vb_unexpected_listen();
    vb_transfer_listen();
    vb_rendezvous_listen();
    vb_stream_listen();
    vb_zero_copy_listen();
    vb_offer_listen();
    if (!open_transports())
        return MPI_ERR_OTHER;
    vb_eager_start();
    if (!vb_boot_publish_address())
        return MPI_ERR_OTHER;
    vb_wait_start();
    if (!vb_progress_thread_start())
        return MPI_ERR_OTHER;
    pthread_key_create(&has_finalized, stop_with_thread);
    starter = getpid();
    return MPI_SUCCESS;
}

int vb_p2p_await_job(void)
{
    static bool has_awaited;
    if (has_awaited)
        return MPI_SUCCESS;
    if (!vb_boot_await_job())
        return MPI_ERR_OTHER;
    has_awaited = true;
    if (vb_boot.host_count > 1)
        vb_transport_warn_in_job();
    vb_wait_start();
    return MPI_SUCCESS;
}

// An RTS that nobody waits for can be left: the standard has its receive posted by now, or never.
static bool is_quiet(void)
{
    VB_EACH_ENDPOINT (endpoint) {
        if (!vb_list_is_empty(&endpoint->backlogged) || !vb_inbox_is_empty(endpoint->index))
            return false;
        VB_LIST_EACH (link, &endpoint->transfers)
            if (VB_CONTAINER(link, struct vb_transfer, in_flight)->stage != VB_STAGE_REQUESTED)
                return false;
    }
    return !vb_has_exclusive_work(VB_EXCLUSIVE_CALLS) && are_transports_drained();
}

void vb_p2p_quiesce(void)
{
    vb_transports_enter_phase(VB_PHASE_CLOSING);
    vb_progress_everywhere();
    VB_WAIT_EVERYWHERE_UNTIL(is_quiet());
}

void vb_p2p_stop(void)
{
    vb_p2p_quiesce();
    vb_transports_enter_phase(VB_PHASE_FINALIZED);
    VB_WAIT_EVERYWHERE_UNTIL(are_transports_drained());
    vb_transports_enter_phase(VB_PHASE_IDLE);
    pthread_setspecific(has_finalized, &has_finalized);
}

// A forked child must not touch the parent's connections, and a process that exits while MPI is in
// use may hold the lock.
__attribute__((destructor)) static void stop(void)
{
    if (starter != getpid() || !(vb_slow_flags() & VB_SLOW_CLOSED))
        return;
    vb_progress_thread_stop();
    vb_lock();
    VB_EACH_OPEN_TRANSPORT (transport)
        if (transport->close)
            transport->close();
    vb_unlock();
}
