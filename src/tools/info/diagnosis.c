#include "tools/info/diagnosis.h"
#include "util/memory.h"
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#define FINDINGS_PER_RULE 20
#define AMPLE_LOCKED_MEMORY VB_GIB

struct margins {
    double yardstick_share; // That bare verbs must reach.
    // Against bare verbs, and against the usual link.
    double bandwidth_share, latency_factor;
    double most_latency;
};

// Headers cost up to 15% of a port's rate, and a link that has lost half its lanes must fail.
static const struct margins adapter_margins = {0.6, 0.5, 3, 50e-6};
// The bandwidth of a software device, or of TCP, follows the processors' other work, so only an
// order of magnitude counts. Its latency is the scheduler's.
static const struct margins software_margins = {0.1, 0.1, INFINITY, INFINITY};

const struct protocol_facts protocols[PROTOCOL_COUNT] = {
    [EAGER] = {"eager", {"p2p_ib_eager_messages"}, NULL},
    [RENDEZVOUS] = {"rendezvous", {"p2p_ib_read_messages"}, NULL},
    [SCATTER_GATHER] = {"scatter-gather",
                        {"p2p_ib_written_messages", "p2p_ib_read_messages"},
                        "VERBATIM_IB_ZERO_COPY_BLOCK turns it off"},
    [PUT] = {"put", {"osc_rdma_write_bytes"}, NULL},
    [GET] = {"get", {"osc_rdma_read_bytes"}, NULL},
    [ATOMICS] = {"atomics",
                 {"osc_nic_atomics"},
                 "an adapter has none, the first rails are apart, or a setting rules them out"},
    [STRIPING] = {"striping", {"ib_striped_bytes"}, "there is no second rail to use"},
    [CACHE] = {"registration-cache",
               {"ib_registration_hits", "ib_registration_invalidations"},
               "a host cannot watch its memory, or VERBATIM_IB_CACHE_SIZE is 0"},
};

enum rule_id {
    DEAD_LINK,
    DEAD_RAIL,
    UNPAIRED_RAIL,
    WRONG_BYTES,
    SLOW_RAIL,
    HIGH_LATENCY,
    BEHIND_VERBS,
    BEHIND_OTHERS,
    SUSPECT_HOST,
    BYPASSED_PROTOCOL,
    UNTRIED_PROTOCOL,
    LOCKED_MEMORY,
    FEWER_RAILS,
    UNEQUAL_RATE,
    UNEQUAL_MTU,
    NARROW_PCIE,
    RULE_COUNT
};

static const struct rule rules[RULE_COUNT] = {
    [DEAD_LINK] = {"dead_link", "DEAD",
                   "Run verbatim-info on both hosts, and check their cables, switch ports and "
                   "routes."},
    [DEAD_RAIL] = {"dead_rail", "DEAD",
                   "Check these ports' cables, switch ports and routes, or leave them out of "
                   "VERBATIM_IB_DEVICES."},
    [UNPAIRED_RAIL] = {"unpaired_rail", "DEAD",
                       "Compare the ports' subnets and partitions in verbatim-info on both hosts, "
                       "or list ports that reach each other in VERBATIM_IB_DEVICES."},
    [WRONG_BYTES] = {"wrong_bytes", "WRONG",
                     "Trust no results from these hosts. Look in \"dmesg\" for errors of memory "
                     "and PCIe, and send this report to Verbatim's bug tracker."},
    [SLOW_RAIL] = {"slow_rail", "SLOW",
                   "The cause is below MPI. Look for errors in the ports' counters, a rate limit, "
                   "congestion or other work; on RoCE, for pause frames that are off."},
    [HIGH_LATENCY] = {"high_latency", "SLOW",
                      "Look for congestion, and for other work on the two hosts. On a long link, "
                      "raise --max-latency."},
    [BEHIND_VERBS] = {"behind_verbs", "SLOW",
                      "Try again on idle hosts, with the registration cache, no warnings and no "
                      "changed settings. If it stays, send this report to Verbatim's bug tracker."},
    [BEHIND_OTHERS] = {"behind_others", "SLOW",
                       "Look for errors in the ports' counters, and compare the hosts' rates "
                       "(ibstat) and PCIe widths (lspci -vv)."},
    [SUSPECT_HOST] = {"suspect_host", "Suspect", "Check its adapter, cable and switch port."},
    [BYPASSED_PROTOCOL] = {"bypassed_protocol", "WARN",
                           "Usually memory cannot be pinned. If the locked-memory limit is "
                           "unlimited, send this report to Verbatim's bug tracker."},
    [UNTRIED_PROTOCOL] = {"untried_protocol", "WARN",
                          "Try again on a faster link, or on idle hosts."},
    [LOCKED_MEMORY] = {"locked_memory", "WARN",
                       "Run \"ulimit -l unlimited\" in the job script, or ask the administrator "
                       "to set memlock in limits.conf and LimitMEMLOCK for slurmd."},
    [FEWER_RAILS] = {"fewer_rails", "WARN",
                     "Run verbatim-info there, to see whether a port is down or slower."},
    [UNEQUAL_RATE] = {"unequal_rate", "WARN",
                      "Reseat or replace its cable, and check its switch port's speed."},
    [UNEQUAL_MTU] = {"unequal_mtu", "WARN",
                     "Give all interfaces one MTU (ip link), or on InfiniBand all ports (the "
                     "subnet manager)."},
    [NARROW_PCIE] = {"narrow_pcie", "WARN",
                     "Compare LnkCap with LnkSta in \"lspci -vv\", and reseat the adapter or move "
                     "it to a wider slot."},
};

struct judge {
    const struct fabric *fabric;
    struct diagnosis diagnosis;
    int counts[RULE_COUNT];
};

// Returns true.
VB_PRINTF(5, 6)
static bool find(struct judge *judge, enum rule_id rule, int host, int other, const char *format,
                 ...)
{
    struct diagnosis *diagnosis = &judge->diagnosis;
    if (!diagnosis->findings || ++judge->counts[rule] > FINDINGS_PER_RULE) {
        diagnosis->left_out++;
        return true;
    }
    struct finding *finding = &diagnosis->findings[diagnosis->finding_count++];
    *finding = (struct finding){.rule = &rules[rule], .hosts = {host, other}};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(finding->text, sizeof finding->text, format, arguments);
    va_end(arguments);
    return true;
}

#define FIND_ON_LINK(judge, rule, link, ...)                                                       \
    find(judge, rule, (link)->hosts[0], (link)->hosts[1], __VA_ARGS__)
#define FIND_ON_RAIL(judge, rule, link, rail, format, ...)                                         \
    FIND_ON_LINK(judge, rule, link, "from %s to %s, " format,                                      \
                 port_of((judge)->fabric, link, rail, 0)->name,                                    \
                 port_of((judge)->fabric, link, rail, 1)->name, __VA_ARGS__)
#define EACH_RAIL(rail, link)                                                                      \
    for (const struct rail *(rail) = (link)->rails; (rail) < (link)->rails + (link)->rail_count;   \
         (rail)++)

// 0 stands for a figure that is not known.
static double least_known(double a, double b)
{
    return a > 0 && b > 0 ? fmin(a, b) : fmax(a, b);
}

double diagnosis_port_rate(const struct fabric *fabric, const struct link *link,
                           const struct rail *rail)
{
    return least_known(port_of(fabric, link, rail, 0)->rate, port_of(fabric, link, rail, 1)->rate);
}

double diagnosis_yardstick(const struct fabric *fabric, const struct link *link,
                           const struct rail *rail)
{
    double baseline = diagnosis_port_rate(fabric, link, rail);
    for (int end = 0; end < 2; end++)
        baseline =
            least_known(baseline, fabric->hosts[link->hosts[end]].loopback[rail->ports[end]]);
    return baseline;
}

static const struct margins *margins_of(const struct fabric *fabric, const struct link *link)
{
    EACH_RAIL (rail, link)
        if (port_of(fabric, link, rail, 0)->is_software ||
            port_of(fabric, link, rail, 1)->is_software)
            return &software_margins;
    return link->is_tcp ? &software_margins : &adapter_margins;
}

static bool judge_reach(struct judge *judge, const struct link *link)
{
    if (link->is_dead)
        return FIND_ON_LINK(judge, DEAD_LINK, link, "%s", link->cause);
    bool is_dead = false;
    EACH_RAIL (rail, link)
        if (rail->is_dead)
            is_dead = FIND_ON_RAIL(judge, DEAD_RAIL, link, rail, "bare verbs fail%s%s",
                                   is_dead ? " too." : ": ", is_dead ? "" : link->cause);
    const struct checked_host *hosts = judge->fabric->hosts;
    int rails =
        (int)vb_min(hosts[link->hosts[0]].ib.stripe_count, hosts[link->hosts[1]].ib.stripe_count);
    if (link->rail_count < rails)
        is_dead = FIND_ON_LINK(judge, UNPAIRED_RAIL, link,
                               "both would use %d rails, but only %d can reach the other's.", rails,
                               link->rail_count);
    return is_dead;
}

static bool judge_bytes(struct judge *judge, const struct link *link)
{
    bool is_wrong = false;
    int untried = 0;
    EACH_RAIL (rail, link)
        if (rail->has_wrong_bytes)
            is_wrong = FIND_ON_RAIL(judge, WRONG_BYTES, link, rail, "%s",
                                    "bare verbs delivered wrong bytes.");
    for (int at = 0; at < PROTOCOL_COUNT; at++) {
        if (link->outcomes[at] == WRONG)
            is_wrong = FIND_ON_LINK(judge, WRONG_BYTES, link, "%s delivered wrong bytes.",
                                    protocols[at].name);
        if (link->outcomes[at] == BYPASSED)
            FIND_ON_LINK(judge, BYPASSED_PROTOCOL, link, "the right bytes arrived, but not by %s.",
                         protocols[at].name);
        untried += link->outcomes[at] == UNTRIED;
    }
    if (untried && !link->is_dead)
        FIND_ON_LINK(judge, UNTRIED_PROTOCOL, link, "there was no time for %d of the protocols.",
                     untried);
    return is_wrong;
}

static bool judge_rails(struct judge *judge, const struct link *link, double share)
{
    bool is_slow = false;
    EACH_RAIL (rail, link) {
        double baseline = diagnosis_yardstick(judge->fabric, link, rail);
        if (!rail->is_dead && rail->bare.bandwidth < share * baseline)
            is_slow = FIND_ON_RAIL(
                judge, SLOW_RAIL, link, rail, "bare verbs move %.2f MB/s, under %.0f%% of %s %.2f.",
                rail->bare.bandwidth / 1e6, share * 100,
                baseline < diagnosis_port_rate(judge->fabric, link, rail) ? "their loopback's"
                                                                          : "the port's",
                baseline / 1e6);
    }
    return is_slow;
}

static bool judge_against(struct judge *judge, const struct link *link, enum rule_id rule,
                          struct speed other, const char *whose)
{
    const struct margins *margins = margins_of(judge->fabric, link);
    if (other.latency > 0 && link->ours.latency > margins->latency_factor * other.latency)
        return FIND_ON_LINK(
            judge, rule, link, "Verbatim's latency of %.2f us is over %g times %s %.2f.",
            link->ours.latency * 1e6, margins->latency_factor, whose, other.latency * 1e6);
    return link->ours.bandwidth < margins->bandwidth_share * other.bandwidth &&
           FIND_ON_LINK(judge, rule, link, "Verbatim moves %.2f MB/s, under %.0f%% of %s %.2f.",
                        link->ours.bandwidth / 1e6, margins->bandwidth_share * 100, whose,
                        other.bandwidth / 1e6);
}

// Each later rule would only repeat an earlier one that applies.
static bool judge_speed(struct judge *judge, const struct link *link)
{
    const struct fabric *fabric = judge->fabric;
    const struct margins *margins = margins_of(fabric, link);
    if (link->is_dead)
        return false;
    bool is_slow = judge_rails(judge, link, margins->yardstick_share);
    // The best rail and not their sum: the ports of one adapter share its PCIe link.
    struct speed bare = {.latency = link->rails[0].bare.latency};
    double latency = link->ours.latency;
    EACH_RAIL (rail, link) {
        bare.bandwidth = fmax(bare.bandwidth, rail->bare.bandwidth);
        latency = fmax(latency, rail->bare.latency);
    }
    double most = fabric->most_latency > 0 ? fabric->most_latency : margins->most_latency;
    if (latency > most)
        is_slow = FIND_ON_LINK(judge, HIGH_LATENCY, link,
                               "its latency of %.2f us is above --max-latency %g.", latency * 1e6,
                               most * 1e6);
    return is_slow || judge_against(judge, link, BEHIND_VERBS, bare, "bare verbs'") ||
           judge_against(judge, link, BEHIND_OTHERS, judge->diagnosis.usual, "the usual");
}

bool diagnosis_is_slow(const struct fabric *fabric, const struct link *link)
{
    return judge_speed(&(struct judge){.fabric = fabric}, link);
}

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// The better quartile: of four hosts, one slow one already spoils half of the links.
static struct speed usual_speed(const struct fabric *fabric)
{
    double *latencies = vb_alloc_zeroed((size_t)fabric->link_count, sizeof(double));
    double *bandwidths = vb_alloc_zeroed((size_t)fabric->link_count, sizeof(double));
    size_t alive = 0;
    for (const struct link *link = fabric->links; link < fabric->links + fabric->link_count; link++)
        if (!link->is_dead) {
            latencies[alive] = link->ours.latency;
            bandwidths[alive++] = link->ours.bandwidth;
        }
    qsort(latencies, alive, sizeof(double), by_value);
    qsort(bandwidths, alive, sizeof(double), by_value);
    struct speed usual = {0};
    if (alive)
        usual = (struct speed){latencies[alive / 4], bandwidths[alive - 1 - alive / 4]};
    free(latencies);
    free(bandwidths);
    return usual;
}

// What a host's links show of it.
struct tally {
    int bad_links;
    double fastest[VB_RDMA_RAILS_MAX];
};

static void judge_link(struct judge *judge, const struct link *link, struct tally *tallies)
{
    bool is_dead = judge_reach(judge, link), is_wrong = judge_bytes(judge, link);
    bool is_slow = judge_speed(judge, link);
    struct diagnosis *diagnosis = &judge->diagnosis;
    *(is_dead    ? &diagnosis->dead
      : is_wrong ? &diagnosis->wrong
                 : &diagnosis->slow) += is_dead || is_wrong || is_slow;
    for (int end = 0; end < 2; end++) {
        struct tally *tally = &tallies[link->hosts[end]];
        tally->bad_links += is_dead || is_wrong || is_slow;
        EACH_RAIL (rail, link)
            tally->fastest[rail->ports[end]] =
                fmax(tally->fastest[rail->ports[end]], rail->bare.bandwidth);
    }
}

// The most that any host has.
struct best {
    int rails, mtu;
    double rate;
};

static struct best best_of(const struct fabric *fabric)
{
    struct best best = {0};
    for (const struct checked_host *host = fabric->hosts; host < fabric->hosts + fabric->host_count;
         host++)
        for (int rail = 0; rail < host->ib.rail_count; rail++)
            best = (struct best){(int)vb_max(best.rails, rail + 1),
                                 (int)vb_max(best.mtu, host->ib.rails[rail].mtu),
                                 fmax(best.rate, host->ib.rails[rail].rate)};
    return best;
}

static void judge_port(struct judge *judge, int host, const struct vb_ib_port_facts *port,
                       struct best best, double fastest)
{
    if (port->rate > 0 && port->rate < best.rate)
        find(judge, UNEQUAL_RATE, host, -1, "%s runs at %g Gb/s, and other ports at %g.",
             port->name, port->rate * 8e-9, best.rate * 8e-9);
    if (port->mtu < best.mtu)
        find(judge, UNEQUAL_MTU, host, -1, "%s has an MTU of %d, and other ports of %d.",
             port->name, port->mtu, best.mtu);
    double coding = port->pcie_gigatransfers > 5 ? 128.0 / 130 : 8.0 / 10;
    double pcie = port->pcie_lanes * port->pcie_gigatransfers * coding * 1e9 / 8;
    // A virtual machine may make its PCIe link up, and then the adapter is faster than that.
    if (!port->is_software && pcie > 0 && pcie < port->rate && fastest <= pcie)
        find(judge, NARROW_PCIE, host, -1,
             "%s runs at %g Gb/s, but its PCIe link of %d lanes at %g GT/s carries %.0f.",
             port->name, port->rate * 8e-9, port->pcie_lanes, port->pcie_gigatransfers,
             pcie * 8e-9);
}

static void judge_host(struct judge *judge, int index, struct best best, const struct tally *tally)
{
    const struct fabric *fabric = judge->fabric;
    const struct diagnosis *diagnosis = &judge->diagnosis;
    const struct checked_host *host = &fabric->hosts[index];
    int bad = diagnosis->dead + diagnosis->wrong + diagnosis->slow, links = fabric->host_count - 1;
    // Where all links are bad, only a host that has them all stands out.
    if (tally->bad_links > 1 && 2 * tally->bad_links > links &&
        (bad < fabric->link_count || bad == tally->bad_links))
        find(judge, SUSPECT_HOST, index, -1, "%d of its %d links are bad.", tally->bad_links,
             links);
    if (!host->is_known)
        return;
    if (host->ib.rail_count && host->ib.locked_memory < AMPLE_LOCKED_MEMORY)
        find(judge, LOCKED_MEMORY, index, -1,
             "its locked-memory limit is %g MiB, so large buffers are copied.",
             (double)host->ib.locked_memory / VB_MIB);
    if (host->ib.rail_count < best.rails)
        find(judge, FEWER_RAILS, index, -1, "it has only %d of the %d rails that other hosts have.",
             host->ib.rail_count, best.rails);
    for (int rail = 0; rail < host->ib.rail_count; rail++)
        judge_port(judge, index, &host->ib.rails[rail], best, tally->fastest[rail]);
}

struct diagnosis diagnose(const struct fabric *fabric)
{
    struct judge judge = {.fabric = fabric, .diagnosis.usual = usual_speed(fabric)};
    struct diagnosis *diagnosis = &judge.diagnosis;
    diagnosis->findings =
        vb_alloc_zeroed((size_t)RULE_COUNT * FINDINGS_PER_RULE, sizeof(struct finding));
    struct tally *tallies = vb_alloc_zeroed((size_t)fabric->host_count, sizeof *tallies);
    for (int link = 0; link < fabric->link_count; link++)
        judge_link(&judge, &fabric->links[link], tallies);
    struct best best = best_of(fabric);
    for (int host = 0; host < fabric->host_count; host++)
        judge_host(&judge, host, best, &tallies[host]);
    free(tallies);
    diagnosis->grade = diagnosis->dead + diagnosis->wrong + diagnosis->slow ? FAILED
                       : diagnosis->finding_count                           ? WARNED
                                                                            : PASSED;
    return *diagnosis;
}
