// verbatim-info --tune: measures the job's hosts, and prints a file of defaults for them.
#include "boot/boot.h"
#include "boot/directory.h"
#include "config.h"
#include "ib/rail.h"
#include "mpi.h"
#include "tools/info/info.h"
#include "tools/info/tune_search.h"
#include "transport/peer.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <string.h>
#include <time.h>

// Takes the ranks host by host, fills `hosts_of_first`, and returns this rank's place.
static int order_by_host(int *hosts_of_first)
{
    int *ranks_on = vb_alloc_zeroed(vb_boot.host_count, sizeof *ranks_on), place = 0, taken = 0;
    for (int rank = 0; rank < vb_boot.size; rank++)
        ranks_on[vb_directory_host_index(rank)]++;
    for (int host = 0; host < vb_boot.host_count; host++) {
        if (host == vb_directory_host_index(vb_boot.rank))
            place = taken + vb_boot.local_rank;
        for (int local = 0; local < ranks_on[host]; local++)
            hosts_of_first[++taken] = host + 1;
    }
    free(ranks_on);
    return place;
}

// The first other rank on rank 0's host, or off it; or 0.
static int peer_of_first(bool is_local)
{
    for (int rank = 1; rank < vb_boot.size; rank++)
        if ((vb_directory_host_index(rank) == 0) == is_local)
            return rank;
    return 0;
}

static enum tune_way way_to(int rank)
{
    vb_lock();
    vb_directory_address(rank); // It may have no verbs.
    const struct vb_transport *transport = vb_transport_to(rank);
    vb_unlock();
    return transport->is_local ? TUNE_BY_SHM : transport->has_rdma ? TUNE_BY_VERBS : TUNE_BY_TCP;
}

// Where one transport reaches both, the peer on another host counts.
static struct tune_job job_of(const int *hosts_of_first)
{
    struct tune_job job = {vb_boot.size, hosts_of_first, {0}};
    int peers[] = {peer_of_first(true), peer_of_first(false)};
    for (int at = 0; at < 2 && vb_boot.rank == 0; at++)
        if (peers[at])
            job.peers[way_to(peers[at])] = peers[at];
    MPI_Bcast(job.peers, TUNE_WAYS, MPI_INT, 0, MPI_COMM_WORLD);
    return job;
}

static void print_other_settings(void)
{
    for (size_t index = 0; index < vb_setting_count(); index++) {
        const struct vb_setting *setting = vb_setting_at(index);
        if (!setting->given || tune_decides(setting))
            continue;
        char *value = vb_setting_text(setting);
        printf("#   with " VB_SETTING_PREFIX "%s=%.*s\n", setting->name,
               (int)strcspn(value, "\r\n"), value);
        free(value);
    }
}

static void print_heading(const struct tune_job *job, double seconds, double allowed)
{
    char date[16];
    strftime(date, sizeof date, "%F", localtime(&(time_t){time(NULL)}));
    printf("# Measured by verbatim-info --tune of Verbatim " PACKAGE_VERSION
           " on %s, in %.0f of at most %g seconds,\n"
           "#   on %d ranks and %d host%s, rank 0 on %s\n",
           date, seconds, allowed, vb_boot.size, vb_boot.host_count,
           vb_boot.host_count > 1 ? "s" : "", vb_host_name());
    for (int rail = 0; rail < vb_ib.rail_count; rail++) {
        const struct vb_ib_port *port = &vb_ib.rails[rail].port;
        printf("#   over %s, %s at %g Gb/s\n", port->name,
               vb_ib_port_is_roce(port) ? "RoCE" : "InfiniBand", vb_ib_port_gigabits(port));
    }
    if (job->peers[TUNE_BY_TCP])
        puts("#   over TCP");
    print_other_settings();
    if (vb_boot.oversubscribed)
        puts("# Warning: there were more ranks than processors, so this suits only such jobs.");
}

// Gains count from the built-in defaults, whatever an earlier file says.
static void forget_earlier_tuning(void)
{
    vb_settings_load(); // MPI_Init reports a failure.
    for (size_t index = 0; index < vb_setting_count(); index++)
        if (tune_decides(vb_setting_at(index)))
            vb_setting_parse(vb_setting_at(index), "");
}

// All ranks must try the same values, though their ports may give them different defaults.
static void agree_on_eager_limit(void)
{
    struct vb_setting *setting = vb_setting_find("P2P_IB_EAGER_LIMIT");
    int64_t limit = setting->default_value;
    MPI_Bcast(&limit, 1, MPI_INT64_T, 0, MPI_COMM_WORLD);
    vb_setting_adapt_default(setting, limit);
    tune_apply(setting, limit);
}

static void measure_and_print(double seconds)
{
    double start = MPI_Wtime();
    agree_on_eager_limit();
    int *hosts_of_first = vb_alloc_zeroed(vb_boot.size + 1, sizeof *hosts_of_first);
    int place = order_by_host(hosts_of_first);
    struct tune_job job = job_of(hosts_of_first);
    char *lines;
    size_t length;
    FILE *out = open_memstream(&lines, &length);
    vb_assert(out);
    tune_measure_start(seconds, place, tune_count_cases(&job));
    tune_search(&job, out);
    tune_measure_stop();
    fclose(out);
    if (vb_boot.rank == 0) {
        print_heading(&job, MPI_Wtime() - start, seconds);
        fputs(lines, stdout);
    }
    free(lines);
    free(hosts_of_first);
}

int tune(double seconds)
{
    forget_earlier_tuning();
    MPI_Init(NULL, NULL);
    if (vb_boot.size > 1)
        measure_and_print(seconds);
    else
        fputs(
            "--tune needs two ranks or more, placed as in your jobs. Try \"mpirun --host A,B -ppn "
            "8 verbatim-info --tune\".\n",
            stderr);
    MPI_Finalize();
    return vb_boot.size > 1 ? 0 : 2;
}
