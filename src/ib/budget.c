#include "ib/budget.h"
#include "boot/boot.h"
#include "boot/directory.h"
#include "ib/buffers.h"
#include "ib/cache.h"
#include "util/setting.h"

#define DATAGRAM_QPS 2          // Of each rail.
#define SEND_RING (16 * VB_KIB) // What the driver pins for a queue pair.

// An adapter caches the state of only so many. Where datagrams are needed anyway, more gain little.
static int64_t connections_max = 256;
VB_SETTING(connections_max, "IB_MAX_CONNECTIONS", VB_INTEGER, .max = 1 << 24,
           .help = "The most reliable queue pairs of a rank. In a job with more peers, the busiest "
                   "get them and the others use datagrams. The default is the rank's share of the "
                   "adapter's queue pairs and of the locked-memory limit; if the job does not fit "
                   "that, at most 256.");

struct vb_ib_budget vb_ib_budget;
static int own_places;
static bool job_fits;

// An eighth of the device is left to the kernel and to other libraries. A quarter of the
// locked-memory limit is left to the program, the completion queues and datagrams.
static int64_t share_of(const struct vb_ib_rail *rail)
{
    const struct ibv_device_attr *device = &rail->port.device;
    int64_t ranks = vb_max(vb_boot.local_size, 1); // verbatim-info has no job.
    int64_t of_device = (int64_t)device->max_qp / 8 * 7 / ranks - DATAGRAM_QPS;
    int64_t memory = vb_ib_locked_memory_limit() / 4 * 3 - (int64_t)vb_ib_pinned_bytes.level;
    if (device->max_srq)
        return vb_min(of_device, memory / SEND_RING);
    return vb_min(vb_min(of_device, vb_ib_first_rail->receives.capacity / VB_IB_OWN_BUFFERS),
                  memory / (SEND_RING + VB_IB_OWN_BUFFERS * (int64_t)VB_IB_MESSAGE_MAX));
}

static bool are_neighbours_peers(void)
{
    const struct vb_transport *within_host = vb_transport_for(true);
    return !within_host || !within_host->is_local;
}

void vb_ib_budget_open(void)
{
    int64_t share = 1 << 24;
    for (int index = 0; index < vb_ib.rail_count; index++)
        share = vb_max(0, vb_min(share, share_of(&vb_ib.rails[index])));
    int needed = vb_boot.size - (are_neighbours_peers() ? 0 : vb_boot.local_size - 1);
    vb_setting_adapt_default(&connections_max_own_setting,
                             needed <= share ? share : vb_min(share, connections_max));
    job_fits = needed <= connections_max;
    // A single one is better spent on a peer.
    own_places = job_fits ? needed
                          : connections_max > 1 &&
                                vb_ib_first_rail->port.device.atomic_cap != IBV_ATOMIC_NONE;
    vb_ib_budget.spare = vb_ib_budget.spare_max = (int)connections_max - own_places;
}

enum vb_ib_place vb_ib_budget_take_spare(void)
{
    if (vb_ib_budget.spare == 0)
        return VB_IB_NO_PLACE;
    vb_ib_budget.spare--;
    return VB_IB_SPARE_PLACE;
}

// A first queue pair gains more than a further one.
enum vb_ib_place vb_ib_budget_take_for_striping(void)
{
    return job_fits || vb_ib_budget.spare > (vb_ib_budget.spare_max + 1) / 2
               ? vb_ib_budget_take_spare()
               : VB_IB_NO_PLACE;
}

enum vb_ib_place vb_ib_budget_admit(const struct vb_peer *peer)
{
    if (peer->id == vb_boot.rank)
        return own_places ? VB_IB_OWN_PLACE : VB_IB_NO_PLACE;
    if (!job_fits)
        return VB_IB_NO_PLACE;
    if (peer->id < vb_boot.size)
        return are_neighbours_peers() || !vb_directory_is_local(peer->id)
                   ? VB_IB_OWN_PLACE
                   : vb_ib_budget_take_spare();
    // Another job fits if all its ranks would, after those of the jobs that we met before it.
    struct vb_name name = vb_directory_name(peer->id);
    int others = peer->id - name.rank + name.job_size - vb_boot.size;
    return others <= vb_ib_budget.spare_max ? vb_ib_budget_take_spare() : VB_IB_NO_PLACE;
}

void vb_ib_budget_give_back(uint8_t *place)
{
    vb_ib_budget.spare += *place == VB_IB_SPARE_PLACE;
    *place = VB_IB_NO_PLACE;
}
