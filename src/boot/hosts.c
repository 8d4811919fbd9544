// Which host each rank of our job is on.
#include "boot/boot.h"
#include "boot/containers.h"
#include "boot/host_map.h"
#include "boot/host_sockets.h"
#include "boot/launcher.h"
#include "boot/mpirun.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include "util/setting.h"
#include <stdio.h>

static int64_t pretend_hosts = 1;
VB_SETTING(pretend_hosts, "PRETEND_HOSTS", VB_INTEGER, .min = 1, .max = 65536, .uniform = true,
           .help = "For testing: treats each host's ranks as this many hosts, in blocks.");

static struct vb_host_map host_map;

int vb_directory_host_index(int id)
{
    return vb_host_map_find(&host_map, id);
}

bool vb_directory_is_local(int id)
{
    if (id < vb_boot.size)
        return vb_directory_host_index(id) == vb_directory_host_index(vb_boot.rank);
    const struct vb_peer_address *address = vb_directory_known_address(id);
    return address && address->host == vb_own_address.host;
}

// Numbers the hosts from 0, in order of their first ranks, and counts them and our neighbours. Each
// becomes so many hosts, which needs it numbered already unless that is 1. Returns which part of
// its former host this rank is in.
static int number_hosts(int parts)
{
    struct host_tally {
        int ranks, seen;
    } *tallies = parts > 1 ? vb_alloc_zeroed((size_t)vb_boot.host_count, sizeof *tallies) : NULL;
    for (int rank = 0; tallies && rank < vb_boot.size; rank++)
        tallies[vb_directory_host_index(rank)].ranks++;
    struct vb_host_map numbered = {0};
    struct vb_map met = {0};
    int own_part = 0;
    for (int rank = 0; rank < vb_boot.size; rank++) {
        int host = vb_directory_host_index(rank), part = 0;
        if (tallies)
            part = (int)(tallies[host].seen++ * vb_min(parts, tallies[host].ranks) /
                         tallies[host].ranks);
        vb_host_map_append(&numbered, vb_host_number(&met, (struct vb_key){part, host}));
        if (rank == vb_boot.rank)
            own_part = part;
    }
    vb_host_map_compress(&numbered);
    vb_host_map_free(&host_map);
    host_map = numbered;
    vb_boot.host_count = (int)met.count;
    vb_map_clear(&met);
    free(tallies);

    vb_boot.local_rank = vb_boot.local_size = 0;
    for (int rank = 0, own = vb_directory_host_index(vb_boot.rank); rank < vb_boot.size; rank++) {
        if (rank == vb_boot.rank)
            vb_boot.local_rank = vb_boot.local_size;
        vb_boot.local_size += vb_directory_host_index(rank) == own;
    }
    return own_part;
}

bool vb_directory_start(void)
{
    if (!vb_mpirun_is_open()) // Its agent has told us.
        vb_own_address.host = vb_host_identity(getenv("SLURMD_NODENAME"));
    if (!vb_launcher)
        vb_host_map_append(&host_map, 0);
    else if (!vb_launcher->map_hosts(&host_map))
        return false;
    number_hosts(1);
    if (!vb_containers_begin(vb_directory_host_index(vb_boot.rank)))
        return false;
    vb_oversubscription_begin();
    if (pretend_hosts > 1)
        vb_own_address.host += (uint64_t)number_hosts((int)pretend_hosts);
    vb_own_address.secret = vb_random_word();
    vb_own_address.key = vb_secret_new();
    snprintf(vb_own_address.host_name, sizeof vb_own_address.host_name, "%s", vb_host_name());
    return true;
}
