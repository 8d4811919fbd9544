#include "boot/directory.h"
#include "boot/boot.h"
#include "boot/crowding.h"
#include "boot/launcher.h"
#include "boot/mpirun.h"
#include "util/map.h"
#include "util/memory.h"
#include "util/message.h"
#include "util/setting.h"
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static int64_t pretend_hosts = 1;
VB_SETTING(pretend_hosts, "PRETEND_HOSTS", VB_INTEGER, .min = 1, .max = 65536, .uniform = true,
           .help = "For testing: treats each host's ranks as this many hosts, in blocks.");

struct vb_peer_address vb_own_address;

static int *host_of_rank;
static struct vb_map cards; // By id.

// In order of their ids, which follow our own job's.
static struct other_job {
    uint64_t job;
    int first_id, size;
} * *other_jobs;
static size_t other_job_count;
static struct vb_map jobs_by_number;

struct host_tally {
    int ranks, seen;
};

// Renumbers the hosts from 0 in order of their first ranks, and returns how many there are.
static int number_hosts(void)
{
    struct vb_map first_ranks = {0};
    int count = 0;
    for (int *host = host_of_rank; host < host_of_rank + vb_boot.size; host++) {
        int *first = vb_map_get_or_put(&first_ranks, vb_key((uint64_t)*host), host);
        *host = first == host ? count++ : *first;
    }
    vb_map_clear(&first_ranks);
    return count;
}

// Returns which part of its real host this rank is in.
static int split_hosts(void)
{
    struct host_tally *hosts = vb_alloc_zeroed((size_t)vb_boot.host_count, sizeof *hosts);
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

static void count_hosts_and_neighbours(void)
{
    vb_boot.host_count = number_hosts();
    vb_boot.local_rank = vb_boot.local_size = 0;
    for (int rank = 0; rank < vb_boot.size; rank++) {
        vb_boot.local_size += vb_directory_is_local(rank);
        vb_boot.local_rank += vb_directory_is_local(rank) && rank < vb_boot.rank;
    }
}

// One running kernel, seen from one network namespace: containers may share the one without the
// other.
static uint64_t host_identity(void)
{
    char boot_id[64] = "";
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    bool known = fd >= 0 && read(fd, boot_id, sizeof boot_id - 1) > 0;
    if (fd >= 0)
        close(fd);
    struct stat network = {0};
    stat("/proc/self/ns/net", &network);
    return vb_hash_text(known ? boot_id : vb_host_name()) + (network.st_ino << 20);
}

// A launcher may treat one machine as several hosts, and the cards must agree with its map.
static uint64_t alias_identity(void)
{
    const char *name = vb_welcome.host_name ? vb_welcome.host_name : getenv("SLURMD_NODENAME");
    return name && !vb_is_this_host(name) ? vb_hash_text(name) : 0;
}

bool vb_directory_start(void)
{
    host_of_rank = vb_alloc_zeroed((size_t)vb_boot.size, sizeof *host_of_rank);
    vb_own_address.host = host_identity() + alias_identity();
    if (vb_launcher && !vb_launcher->map_hosts(host_of_rank))
        return false;
    count_hosts_and_neighbours();
    vb_crowding_claim();
    if (pretend_hosts > 1) {
        vb_own_address.host += (uint64_t)split_hosts();
        count_hosts_and_neighbours();
    }
    vb_own_address.secret = vb_random_word();
    vb_own_address.key = vb_secret_new();
    snprintf(vb_own_address.host_name, sizeof vb_own_address.host_name, "%s", vb_host_name());
    return true;
}

struct vb_name vb_directory_name(int id)
{
    if (id < vb_boot.size)
        return (struct vb_name){vb_boot.job, id, vb_boot.size};
    size_t low = 0;
    for (size_t high = other_job_count; high - low > 1;) {
        size_t middle = (low + high) / 2;
        *(other_jobs[middle]->first_id <= id ? &low : &high) = middle;
    }
    const struct other_job *job = other_jobs[low];
    return (struct vb_name){job->job, id - job->first_id, job->size};
}

static struct other_job *add_job(struct vb_name name)
{
    static int ids_given;
    if (name.job_size > INT_MAX / 2 - vb_boot.size - ids_given)
        vb_die("this process has met %d processes of other jobs, and can meet no more. Restart it "
               "from time to time.",
               ids_given);
    struct other_job *job = VB_NEW(struct other_job);
    *job = (struct other_job){name.job, vb_boot.size + ids_given, name.job_size};
    ids_given += name.job_size;
    if ((other_job_count & (other_job_count - 1)) == 0)
        other_jobs = vb_realloc(other_jobs, 2 * other_job_count + 1, sizeof(void *));
    vb_map_put(&jobs_by_number, vb_key(name.job), job);
    return other_jobs[other_job_count++] = job;
}

int vb_directory_id(struct vb_name name)
{
    if (name.job == vb_boot.job)
        return name.rank;
    const struct other_job *job = vb_map_get(&jobs_by_number, vb_key(name.job));
    return (job ? job : add_job(name))->first_id + name.rank;
}

void vb_directory_set_address(int id, const struct vb_peer_address *card)
{
    struct vb_peer_address *kept = vb_map_get(&cards, vb_key((uint64_t)id));
    if (!kept)
        vb_map_put(&cards, vb_key((uint64_t)id), kept = VB_NEW(struct vb_peer_address));
    *kept = *card;
    kept->host_name[sizeof kept->host_name - 1] = '\0';
}

const struct vb_peer_address *vb_directory_known_address(int id)
{
    return id == vb_boot.rank ? &vb_own_address : vb_map_get(&cards, vb_key((uint64_t)id));
}

const struct vb_peer_address *vb_directory_address(int id)
{
    const struct vb_peer_address *known = vb_directory_known_address(id);
    if (known)
        return known;
    if (id >= vb_boot.size)
        return vb_fail(NULL, "the address of rank %d of another job is not known here.",
                       vb_directory_name(id).rank);
    struct vb_peer_address card;
    if (!vb_launcher->fetch(id, &card))
        return NULL;
    vb_directory_set_address(id, &card);
    return vb_directory_known_address(id);
}

bool vb_directory_is_local(int id)
{
    if (id < vb_boot.size)
        return host_of_rank[id] == host_of_rank[vb_boot.rank];
    const struct vb_peer_address *card = vb_directory_known_address(id);
    return card && card->host == vb_own_address.host;
}

int vb_directory_host_index(int id)
{
    return host_of_rank[id];
}
