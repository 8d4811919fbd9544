// Ranks know their hosts without any address, and fetch an address once, when it is first wanted.
//
// build: unit
// run: on=host
// run: ranks=1,5 on=host
// run: ranks=2,7 on=host VERBATIM_PRETEND_HOSTS=3
#include "boot/directory.h"
#include "boot/boot.h"
#include "boot/launcher.h"
#include "boot/spawn.h"
#include "support/check.h"
#include <sched.h>
#include <unistd.h>

static int host_count;

static int host_of(int rank)
{
    return rank * host_count / vb_boot.size;
}

static void check_hosts(void)
{
    int neighbours = 0, before = 0;
    for (int rank = 0; rank < vb_boot.size; rank++) {
        bool is_local = host_of(rank) == host_of(vb_boot.rank);
        CHECK_EQ(vb_directory_host_index(rank), host_of(rank));
        CHECK_EQ(vb_directory_is_local(rank), is_local);
        neighbours += is_local;
        before += is_local && rank < vb_boot.rank;
    }
    CHECK_EQ(vb_boot.host_count, host_count);
    CHECK_EQ(vb_boot.local_size, neighbours);
    CHECK_EQ(vb_boot.local_rank, before);
    cpu_set_t processors;
    CHECK_EQ(sched_getaffinity(getppid(), sizeof processors, &processors), 0);
    CHECK_EQ(vb_boot.oversubscribed, vb_boot.size > CPU_COUNT(&processors));
}

static void check_addresses(void)
{
    for (int rank = 0; rank < vb_boot.size; rank++) {
        uint64_t requests = vb_launcher_requests;
        CHECK_EQ(vb_directory_known_address(rank) != NULL, rank == vb_boot.rank);
        const struct vb_peer_address *address = vb_directory_address(rank);
        CHECK(address && vb_directory_address(rank) == address);
        CHECK_EQ(vb_launcher_requests - requests, rank != vb_boot.rank);
        CHECK_EQ(address->ib[LENGTH(address->ib) - 1], vb_boot.job + (uint64_t)rank);
        CHECK_EQ(address->host == vb_own_address.host, vb_directory_is_local(rank));
        CHECK_EQ(address->secret == vb_own_address.secret, rank == vb_boot.rank);
    }
}

static void check_other_jobs(void)
{
    struct vb_name first = {vb_boot.job + 1, 2, 3}, second = {vb_boot.job + 2, 0, 1};
    CHECK_EQ(vb_directory_id(first), vb_boot.size + 2);
    CHECK_EQ(vb_directory_id(second), vb_boot.size + 3);
    for (int id = 0; id < vb_boot.size + 4; id++)
        CHECK_EQ(vb_directory_id(vb_directory_name(id)), id);
    int id = vb_directory_id(first);
    CHECK(!vb_directory_address(id) && !vb_directory_is_local(id));
    vb_directory_set_address(id, &vb_own_address);
    CHECK(vb_directory_address(id) && vb_directory_is_local(id));
}

int main(void)
{
    CHECK(vb_boot_start());
    CHECK(!vb_boot_parent_port());
    host_count =
        (int)vb_min(strtol(test_variable("VERBATIM_PRETEND_HOSTS", "1"), NULL, 10), vb_boot.size);
    vb_own_address.ib[LENGTH(vb_own_address.ib) - 1] = vb_boot.job + (uint64_t)vb_boot.rank;
    CHECK(vb_boot_await_job());
    check_hosts();
    check_addresses();
    check_other_jobs();
    return 0;
}
