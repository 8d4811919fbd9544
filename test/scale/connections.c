// Ranks that all send to, put to and add at each other stay within their limit of connections, by
// the kernel's count too, while their busiest peers get one.
//
// run: ranks=12 on=ib device=real,mlx5 VERBATIM_IB_MAX_CONNECTIONS=3 limit=200 split=no
#include "scale/exchange.h"
#include "support/settings.h"
#include <unistd.h>

static bool has_thread(int process, long thread)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%ld", process, thread);
    return access(path, F_OK) == 0;
}

// The kernel names the thread that made each.
static void count_in_kernel(const int *processes, int *counts)
{
    FILE *listing = popen("rdma resource show qp", "r"); // NOLINT(cert-env33-c)
    CHECK(listing);
    for (char line[512], *thread; fgets(line, sizeof line, listing);)
        if (strstr(line, " type RC ") && (thread = strstr(line, " pid ")))
            for (int at = 0; at < size; at++)
                counts[at] += has_thread(processes[at], strtol(thread + 5, NULL, 10));
    CHECK_EQ(pclose(listing), 0);
}

// Returns the job's reliable queue pairs.
static int check_bound(void)
{
    int *processes = test_alloc(2 * sizeof(int) * size), *counts = processes + size;
    int process = getpid(), count = (int)counter_level("ib_queue_pairs");
    CHECK_LE(count, setting_read("IB_MAX_CONNECTIONS"));
    if (test_device_is("real")) {
        memset(counts, 0, size * sizeof *counts);
        CHECK_OK(MPI_Gather(&process, 1, MPI_INT, processes, 1, MPI_INT, 0, MPI_COMM_WORLD));
        if (rank == 0)
            count_in_kernel(processes, counts);
        CHECK_OK(MPI_Scatter(counts, 1, MPI_INT, &count, 1, MPI_INT, 0, MPI_COMM_WORLD));
        CHECK_LE(count, setting_read("IB_MAX_CONNECTIONS"));
    }
    free(processes);
    CHECK_OK(MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
    return count;
}

int main(void)
{
    start();
    struct slots slots = slots_open(size - 1);
    int64_t tickets = 0;
    int rounds = (int)quick_or_full(2, 20), queue_pairs = 0;
    int longest = test_is_emulated() && !test_is_full() ? 2000 : 20000;
    for (int round = 0; round < rounds; round++) {
        test_case("round %d", round);
        exchange_messages(size - 1, round, longest);
        tickets += put_and_add(&slots);
        for (int burst = 0; burst < 40; burst++)
            exchange_messages(1, burst, longest);
        queue_pairs = check_bound();
    }
    slots_close(&slots, tickets);
    if (rank == 0)
        printf("%d ranks have %d reliable queue pairs\n", size, queue_pairs);
    CHECK_GT(queue_pairs, size); // More than those that lead back to their own ranks.
    return MPI_Finalize();
}
