// Prints what a rank has learnt at start-up: its place on its host, a checksum of all ranks' hosts,
// and how many requests that took. With an argument, rank 0 also says what PMI-2 answers when asked
// for the launcher's map.
//
// build: unit
#include "boot/boot.h"
#include "boot/launcher.h"
#include "support/check.h"
#include "util/diagnostic.h"
#include <slurm/pmi2.h>

static void print_answer_for_map(void)
{
    char map[PMI2_MAX_VALLEN];
    int found = 0;
    printf("asking for the map gives error %d\n",
           PMI2_Info_GetJobAttr("PMI_process_mapping", map, sizeof map, &found));
}

int main(int count, VB_UNUSED char **arguments)
{
    CHECKF(vb_boot_start() && vb_boot_await_job(), "%s", vb_failure());
    uint64_t requests = vb_launcher_requests;
    int64_t checksum = 0, first = -1;
    for (int rank = 0; rank < vb_boot.size; rank++) {
        checksum += (int64_t)(rank + 1) * vb_directory_host_index(rank);
        if (first < 0 && vb_directory_is_local(rank))
            first = rank;
    }
    const struct vb_peer_address *address = vb_directory_address((int)first);
    CHECK(address && address->host == vb_own_address.host);
    if (count > 1 && vb_boot.rank == 0)
        print_answer_for_map();
    printf("rank %d is %d of %d on host %d of %d, checksum %lld, %d requests\n", vb_boot.rank,
           vb_boot.local_rank, vb_boot.local_size, vb_directory_host_index(vb_boot.rank),
           vb_boot.host_count, (long long)checksum, (int)requests);
    return 0;
}
