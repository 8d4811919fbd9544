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

// NULL if the ranks go round the hosts in equal blocks, as they mostly do.
static int *host_of_rank, block_size;

int vb_directory_host_index(int id)
{
    return host_of_rank ? host_of_rank[id] : id / block_size % vb_boot.host_count;
}

bool vb_directory_is_local(int id)
{
    if (id < vb_boot.size)
        return vb_directory_host_index(id) == vb_directory_host_index(vb_boot.rank);
    const struct vb_peer_address *address = vb_directory_known_address(id);
    return address && address->host == vb_own_address.host;
}

static void drop_table_if_regular(void)
{
    while (block_size < vb_boot.size && host_of_rank[block_size] == 0)
        block_size++;
    for (int rank = 0; rank < vb_boot.size; rank++)
        if (host_of_rank[rank] != rank / block_size % vb_boot.host_count)
            return;
    free(host_of_rank);
    host_of_rank = NULL;
}

// Returns which part of its real host this rank is in.
static int split_hosts(void)
{
    struct host_tally {
        int ranks, seen;
    } *hosts = vb_alloc_zeroed((size_t)vb_boot.host_count, sizeof *hosts);
    for (int rank = 0; rank < vb_boot.size; rank++)
        hosts[host_of_rank[rank]].ranks++;
    int own_part = 0;
    for (int rank = 0; rank < vb_boot.size; rank++) {
        struct host_tally *host = &hosts[host_of_rank[rank]];
        int part = (int)(host->seen++ * vb_min(pretend_hosts, host->ranks) / host->ranks);
        host_of_rank[rank] += part * vb_boot.host_count;
        if (rank == vb_boot.rank)
            own_part = part;
    }
    free(hosts);
    return own_part;
}

// Also renumbers the hosts from 0, in order of their first ranks.
static void count_hosts_and_neighbours(void)
{
    struct vb_map hosts = {0};
    for (int rank = 0; rank < vb_boot.size; rank++)
        host_of_rank[rank] = vb_host_number(&hosts, vb_key((uint64_t)host_of_rank[rank]));
    vb_boot.host_count = (int)hosts.count;
    vb_map_clear(&hosts);
    vb_boot.local_rank = vb_boot.local_size = 0;
    for (int rank = 0; rank < vb_boot.size; rank++) {
        vb_boot.local_size += vb_directory_is_local(rank);
        vb_boot.local_rank += vb_directory_is_local(rank) && rank < vb_boot.rank;
    }
}

bool vb_directory_start(void)
{
    host_of_rank = vb_alloc_zeroed((size_t)vb_boot.size, sizeof *host_of_rank);
    if (!vb_mpirun_is_open()) // Its agent has told us.
        vb_own_address.host = vb_host_identity(getenv("SLURMD_NODENAME"));
    if (vb_launcher && !vb_launcher->map_hosts(host_of_rank))
        return false;
    count_hosts_and_neighbours();
    if (!vb_containers_begin(vb_directory_host_index(vb_boot.rank)))
        return false;
    vb_oversubscription_begin();
    if (pretend_hosts > 1) {
        vb_own_address.host += (uint64_t)split_hosts();
        count_hosts_and_neighbours();
    }
    drop_table_if_regular();
    vb_own_address.secret = vb_random_word();
    vb_own_address.key = vb_secret_new();
    snprintf(vb_own_address.host_name, sizeof vb_own_address.host_name, "%s", vb_host_name());
    return true;
}
