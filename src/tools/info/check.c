// The first rank of each host tests its link to that of every other, and rank 0 reports. There is
// no collective over all hosts, which one dead link would stop.
#include "tools/info/check.h"
#include "boot/boot.h"
#include "boot/directory.h"
#include "core/endpoint.h"
#include "p2p/p2p.h"
#include "tools/info/check_peer.h"
#include "tools/info/check_report.h"
#include "tools/info/info.h"
#include "transport/choice.h"
#include "util/clock.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include "util/setting.h"
#include <sys/utsname.h>

#define NOTHING_TO_TEST 2
#define DEFAULT_TIMEOUT (10 * VB_SECOND)
// Other traffic can slow a good link for a moment, so a slow one is measured again.
#define MOST_MEASUREMENTS 3
#define TIME_FOR_MEASUREMENTS (10 * VB_SECOND)
#define TIME_FOR_A_LINK (40 * VB_SECOND) // No trial of a protocol begins later.

static struct fabric fabric;
static int own_host;           // -1 on a rank that takes no part.
static struct link *own_links; // To each host.
static int64_t timeout_ns;

// A long value is cut short, and a property that finds no room is left out.
static void add_property(char **end, const char *limit, struct property property)
{
    char packed[512];
    int size = 1 + snprintf(packed, sizeof packed, "%.64s%c%.256s%c%.160s", property.name, 0,
                            property.value, 0, property.origin);
    if (size < limit - *end)
        *end = mempcpy(*end, packed, size);
}

static void collect_properties(struct checked_host *host)
{
    char *end = host->build;
    const struct build_fact *fact;
    for (size_t index = 0; (fact = build_fact_at(index)); index++)
        add_property(&end, host->build + sizeof host->build,
                     (struct property){fact->name, fact->value, ""});
    end = host->settings;
    for (size_t index = 0; index < vb_setting_count(); index++) {
        const struct vb_setting *setting = vb_setting_at(index);
        if (!setting->given)
            continue;
        char *value = vb_setting_text(setting), *origin = vb_setting_origin(setting);
        add_property(&end, host->settings + sizeof host->settings,
                     (struct property){setting->name, value, origin});
        free(value);
        free(origin);
    }
}

// False if it has no port to use.
static bool describe_own_host(struct checked_host *host)
{
    struct utsname system;
    uname(&system);
    snprintf(host->kernel, sizeof host->kernel, "%s %s %s", system.sysname, system.release,
             system.machine);
    collect_properties(host);
    host->is_known = true;
    bool has_port =
        (fabric.is_one_host || vb_transport_for(false)->has_rdma) && vb_ib_bare_start(&host->ib);
    find_what_is_lacking(host);
    return has_port;
}

static void find_hosts(void)
{
    fabric.is_one_host = vb_boot.host_count == 1;
    fabric.host_count = fabric.is_one_host ? 2 : vb_boot.host_count;
    fabric.hosts = vb_alloc_zeroed((size_t)fabric.host_count, sizeof *fabric.hosts);
    for (int rank = fabric.is_one_host ? 1 : vb_boot.size - 1; rank >= 0; rank--)
        fabric.hosts[fabric.is_one_host ? rank : vb_directory_host_index(rank)].rank = rank;
    own_host = fabric.host_count - 1;
    while (own_host >= 0 && fabric.hosts[own_host].rank != vb_boot.rank)
        own_host--;
}

static void adapt_settings(void)
{
    struct vb_setting *timeouts[] = {vb_setting_find("IB_TIMEOUT"), vb_setting_find("TCP_TIMEOUT")};
    for (size_t at = 0; at < VB_LENGTH(timeouts); at++)
        if (!timeouts[at]->given)
            vb_setting_store(timeouts[at], DEFAULT_TIMEOUT);
    timeout_ns = *(const int64_t *)timeouts[0]->variable / 2;
    if (fabric.is_one_host)
        vb_setting_parse(vb_setting_find("TRANSPORT"), "ib");
}

static struct peer peer_on(int host)
{
    return (struct peer){&fabric, &own_links[host], own_host > host, fabric.hosts[host].rank};
}

// All at once, so that several dead links take no longer to find than one.
static void greet_all(void)
{
    struct checked_host *theirs = vb_alloc_zeroed((size_t)fabric.host_count, sizeof *theirs);
    MPI_Request(*requests)[2] = vb_alloc_zeroed((size_t)fabric.host_count, sizeof *requests);
    for (int host = 0; host < fabric.host_count; host++) {
        own_links[host].hosts[0] = (int)vb_min(host, own_host);
        own_links[host].hosts[1] = (int)vb_max(host, own_host);
        struct peer peer = peer_on(host);
        MPI_Request *pair = requests[host];
        pair[0] = pair[1] = MPI_REQUEST_NULL;
        peer_worked(&peer, MPI_Irecv(&theirs[host], sizeof *theirs, MPI_BYTE, peer.rank,
                                     GREETING_TAG, MPI_COMM_WORLD, &pair[0]));
        peer_worked(&peer, MPI_Isend(&fabric.hosts[own_host], sizeof *theirs, MPI_BYTE, peer.rank,
                                     GREETING_TAG, MPI_COMM_WORLD, &pair[1]));
    }
    for (int host = 0; host < fabric.host_count; host++) {
        struct peer peer = peer_on(host);
        peer_worked(&peer, MPI_Wait(&requests[host][0], MPI_STATUS_IGNORE));
        if (peer_worked(&peer, MPI_Wait(&requests[host][1], MPI_STATUS_IGNORE)))
            fabric.hosts[host] = theirs[host];
    }
    free(requests);
    free(theirs);
}

// From the launcher, which knows also those that do not answer.
static void name_hosts(void)
{
    vb_lock();
    for (struct checked_host *host = fabric.hosts; host < fabric.hosts + fabric.host_count;
         host++) {
        const struct vb_peer_address *address = vb_directory_address(host->rank);
        snprintf(host->name, sizeof host->name, "%s", address ? address->host_name : "?");
    }
    vb_unlock();
}

static void test_link(int host, int round)
{
    struct peer peer = peer_on(host);
    struct link *link = peer.link;
    link->round = round;
    if (link->is_dead)
        return;
    int pairs[VB_RDMA_RAILS_MAX][2];
    const struct vb_ib_facts *lower = &fabric.hosts[link->hosts[0]].ib;
    const struct vb_ib_facts *higher = &fabric.hosts[link->hosts[1]].ib;
    link->is_tcp = !lower->rail_count || !higher->rail_count;
    link->rail_count = link->is_tcp ? 0 : vb_ib_bare_pair_rails(lower, higher, pairs);
    for (int rail = 0; rail < link->rail_count; rail++)
        memcpy(link->rails[rail].ports, pairs[rail], sizeof pairs[rail]);
    peer_agrees(&peer, true); // The peer may still be in its last round.
    int64_t start = vb_now(), deadline = start + TIME_FOR_MEASUREMENTS;
    int measurements = 0;
    do
        time_link(&peer, timeout_ns);
    while (peer_agrees(&peer, ++measurements < MOST_MEASUREMENTS && vb_now() < deadline &&
                                  diagnosis_is_slow(&fabric, link)));
    try_protocols(&peer, start + TIME_FOR_A_LINK);
}

static void test_own_links(void)
{
    struct checked_host *own = &fabric.hosts[own_host];
    for (int rail = 0; rail < own->ib.rail_count; rail++)
        if (own->ib.rails[rail].is_software)
            own->loopback[rail] = time_loopback(&own->ib, rail, timeout_ns);
    own_links = vb_alloc_zeroed((size_t)fabric.host_count, sizeof *own_links);
    name_hosts();
    greet_all();
    // In round r, hosts a and b with a + b = r (modulo their number) meet, so all pairs work at
    // once.
    for (int round = 0; round < fabric.host_count; round++) {
        int host = (round - own_host + fabric.host_count) % fabric.host_count;
        if (host != own_host)
            test_link(host, round);
    }
}

// Both ends know a link. The lower reports it, unless that one cannot be heard.
static void gather_links(void)
{
    int count = fabric.host_count;
    struct link *theirs = vb_alloc_zeroed((size_t)count, sizeof *theirs);
    fabric.links = vb_alloc_zeroed((size_t)count * (count - 1) / 2, sizeof *fabric.links);
    fabric.link_count = count - 1;
    for (int host = 1; host < count; host++) {
        struct peer peer = peer_on(host);
        if (peer.link->is_dead ||
            !peer_worked(&peer, MPI_Recv(theirs, count * (int)sizeof *theirs, MPI_BYTE, peer.rank,
                                         RESULTS_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE)))
            continue;
        for (int other = 1; other < count; other++)
            if (other > host || (other < host && own_links[other].is_dead))
                fabric.links[fabric.link_count++] = theirs[other];
    }
    memcpy(fabric.links, own_links + 1, (count - 1) * sizeof *own_links);
    free(theirs);
}

static int report(bool prints_json)
{
    struct diagnosis diagnosis = diagnose(&fabric);
    (prints_json ? report_json : report_text)(stdout, &fabric, &diagnosis);
    fflush(stdout);
    free(diagnosis.findings);
    for (int link = 0; link < fabric.link_count; link++)
        if (fabric.links[link].is_dead) // No orderly end is possible over it.
            MPI_Abort(MPI_COMM_WORLD, diagnosis.grade);
    return diagnosis.grade;
}

static int test_and_report(const struct check_options *options, int64_t start)
{
    test_own_links();
    if (own_host != 0) {
        if (!own_links[0].is_dead)
            MPI_Send(own_links, fabric.host_count * (int)sizeof *own_links, MPI_BYTE, 0,
                     RESULTS_TAG, MPI_COMM_WORLD);
        return 0;
    }
    gather_links();
    fabric.seconds = (double)(vb_now() - start) / VB_SECOND;
    return report(options->prints_json);
}

// Between hosts, it is MPI_Init that tells of a missing port.
static bool prepare(void)
{
    struct checked_host spare = {0};
    bool has_port = (own_host < 0 && !fabric.is_one_host) ||
                    describe_own_host(own_host < 0 ? &spare : &fabric.hosts[own_host]);
    if (!fabric.is_one_host || (has_port && vb_boot.size > 1)) {
        adapt_settings();
        return true;
    }
    if (vb_boot.rank == 0)
        fprintf(stderr,
                "There is no link to test: %s\nTry \"mpirun --host A,B verbatim-info --check\".\n",
                has_port ? "that takes two ranks." : vb_failure());
    return false;
}

int check_fabric(const struct check_options *options)
{
    int64_t start = vb_now();
    if (!vb_boot_start())
        vb_die("%s", vb_failure());
    fabric.most_latency = options->most_latency;
    vb_p2p_list_transports();
    find_hosts();
    bool can_test = prepare();
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    int code = !can_test && vb_boot.rank == 0 ? NOTHING_TO_TEST : 0;
    if (can_test && own_host >= 0)
        code = test_and_report(options, start);
    vb_ib_bare_stop();
    MPI_Finalize();
    return code;
}
