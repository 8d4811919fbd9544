// The diagnosis of verbatim-info --check on made-up measurements of the sizes that adapters give.
//
// build: unit src/tools/info/diagnosis.c src/tools/info/check_report.c
// run: on=host
#include "support/random.h"
#include "tools/info/check_report.h"

enum { MOST_HOSTS = 40 };

struct model {
    const char *name;
    double gigabits;
    int pcie_lanes;
    double pcie_gigatransfers;
    double microseconds, megabytes; // Of bare verbs.
    double loopback_megabytes;      // Of a software device.
};

static const struct model fdr = {"FDR", 56, 8, 8, 1.2, 6200, 0},
                          edr = {"EDR", 100, 16, 8, 0.95, 11900, 0},
                          ndr = {"NDR", 400, 16, 32, 1.3, 48500, 0},
                          roce = {"100 GbE at MTU 1024", 100, 8, 16, 2.9, 10800, 0},
                          virtual_function = {"25 GbE, virtual", 25, 0, 0, 14, 2750, 0},
                          soft = {"soft-RoCE, busy", 2.5, 0, 0, 400, 20, 50},
                          soft_gigabit = {"soft-RoCE on 1 GbE", 2.5, 0, 0, 60, 115, 2000};

static struct checked_host hosts[MOST_HOSTS];
static struct link links[MOST_HOSTS * MOST_HOSTS / 2];
static struct fabric fabric;
static struct diagnosis diagnosis;
static char text[1 << 16];

static void make_host(const struct model *model, int index, int rails)
{
    struct checked_host *host = &hosts[index];
    *host = (struct checked_host){
        .rank = index,
        .is_known = true,
        .ib = {.locked_memory = INT64_MAX, .rail_count = rails, .stripe_count = rails}};
    snprintf(host->name, sizeof host->name, "n%d", index);
    for (int rail = 0; rail < rails; rail++) {
        struct vb_ib_port_facts *port = &host->ib.rails[rail];
        *port = (struct vb_ib_port_facts){.mtu = 4096,
                                          .rate = model->gigabits * 1e9 / 8,
                                          .is_software = model->loopback_megabytes > 0,
                                          .pcie_lanes = model->pcie_lanes,
                                          .pcie_gigatransfers = model->pcie_gigatransfers};
        snprintf(port->name, sizeof port->name, "port%d", rail);
        host->loopback[rail] = model->loopback_megabytes * 1e6;
    }
}

// Sound, with figures that scatter by some percent.
static void make_fabric(const struct model *model, int host_count, int rails)
{
    static struct rng rng;
    rng = rng.state ? rng : rng_stream(0);
    test_case("%s, %d hosts, %d rails", model->name, host_count, rails);
    fabric = (struct fabric){.hosts = hosts, .host_count = host_count, .links = links};
    for (int low = 0; low < host_count; low++) {
        make_host(model, low, rails);
        for (int high = low + 1; high < host_count; high++) {
            struct link *link = &links[fabric.link_count++];
            struct speed bare = {model->microseconds * 1e-8 * (double)rng_between(&rng, 100, 150),
                                 model->megabytes * 1e4 * (double)rng_between(&rng, 92, 100)};
            *link = (struct link){.hosts = {low, high},
                                  .ours = {bare.latency + 0.2e-6, bare.bandwidth * 0.95},
                                  .rail_count = rails};
            for (int rail = 0; rail < rails; rail++)
                link->rails[rail] = (struct rail){.ports = {rail, rail}, .bare = bare};
            memset(link->outcomes, VERIFIED, sizeof link->outcomes);
        }
    }
}

#define EACH_LINK(link) for (struct link *link = links; link < links + fabric.link_count; link++)

static void scale(struct link *link, double bandwidth)
{
    link->ours.bandwidth *= bandwidth;
    for (int rail = 0; rail < link->rail_count; rail++)
        link->rails[rail].bare.bandwidth *= bandwidth;
}

// `rules` names those that apply, each once, in the order of their first findings.
static void expect(int exit_code, const char *rules)
{
    free(diagnosis.findings);
    diagnosis = diagnose(&fabric);
    FILE *out = fmemopen(text, sizeof text, "w");
    report_text(out, &fabric, &diagnosis);
    fclose(out);
    char found[256] = "";
    for (int at = 0; at < diagnosis.finding_count; at++) {
        const struct rule *rule = diagnosis.findings[at].rule;
        CHECK_CONTAINS(text, rule->remedy);
        if (!strstr(found, rule->name))
            sprintf(found + strlen(found), "%s%s", *found ? " " : "", rule->name);
    }
    CHECK_TEXT(found, rules);
    CHECK_EQ((int)diagnosis.grade, exit_code);
}

static void check_adapter(const struct model *model, int host_count, int rails)
{
    make_fabric(model, host_count, rails);
    expect(0, "");
    CHECK(!diagnosis_is_slow(&fabric, &links[0]));

    EACH_LINK (link)
        scale(link, 0.5);
    expect(1, "slow_rail");
    CHECK_EQ(diagnosis.slow, fabric.link_count);
    CHECK(diagnosis_is_slow(&fabric, &links[0]));

    make_fabric(model, host_count, rails);
    int faulty = host_count / 2;
    EACH_LINK (link)
        scale(link, link->hosts[0] == faulty || link->hosts[1] == faulty ? 0.5 : 1);
    expect(1, host_count > 2 ? "slow_rail suspect_host" : "slow_rail");
    CHECK_EQ(diagnosis.slow, host_count - 1);
    for (int at = 0; at < diagnosis.finding_count; at++)
        if (diagnosis.findings[at].hosts[1] < 0)
            CHECK_EQ(diagnosis.findings[at].hosts[0], faulty);

    make_fabric(model, host_count, rails);
    EACH_LINK (link)
        link->ours.bandwidth *= 0.4;
    expect(1, "behind_verbs");
}

static void check_latencies(void)
{
    make_fabric(&edr, 4, 1);
    links[3].ours.latency = 9e-6;
    expect(1, "behind_verbs");
    links[3].rails[0].bare.latency = 8.8e-6;
    expect(1, "behind_others");
    CHECK_CONTAINS(text, "SLOW n1 (rank 1) - n2 (rank 2): Verbatim's latency of 9.00 us is over 3");
    CHECK_CONTAINS(text, "4 hosts, 6 links tested: 1 slow, 0 dead");
    EACH_LINK (link)
        link->ours.latency = link->rails[0].bare.latency = 51e-6;
    expect(1, "high_latency");
    fabric.most_latency = 52e-6;
    expect(0, "");
}

static void check_rails(void)
{
    make_fabric(&ndr, 2, 2);
    links[0].rails[1].bare.bandwidth /= 4;
    expect(1, "slow_rail");
    CHECK_CONTAINS(text, "from port1 to port1, bare verbs move");
    CHECK_CONTAINS(text, "under 60% of the port's 50000.00.");
    links[0].rails[1] = (struct rail){.ports = {1, 1}, .is_dead = true};
    strcpy(links[0].cause, "no answer.");
    expect(1, "dead_rail");
    CHECK_CONTAINS(text, "bare verbs fail: no answer.");
    CHECK(!diagnosis_is_slow(&fabric, &links[0]));
    links[0].rail_count = 1;
    expect(1, "unpaired_rail");
    hosts[1].ib.rail_count = hosts[1].ib.stripe_count = 1;
    expect(3, "fewer_rails");
}

static void check_dead_host(void)
{
    make_fabric(&edr, 3, 1);
    hosts[2] = (struct checked_host){.name = "n2", .rank = 2};
    EACH_LINK (link)
        if (link->hosts[1] == 2)
            *link = (struct link){.hosts = {link->hosts[0], 2}, .is_dead = true, .cause = "silent"};
    expect(1, "dead_link suspect_host");
    CHECK_CONTAINS(text, "DEAD n0 (rank 0) - n2 (rank 2): silent");
    CHECK_CONTAINS(text, "Suspect n2 (rank 2): 2 of its 2 links are bad.");

    // Seen from the dead host, there are no other links.
    links[0] = (struct link){.hosts = {0, 1}, .is_dead = true};
    fabric.link_count = 2;
    expect(1, "dead_link suspect_host");
    CHECK_CONTAINS(text, "Suspect n0");
    CHECK_CONTAINS(text, "1 link between hosts that the first cannot reach went unreported");
}

static void check_protocols(void)
{
    for (int protocol = 0; protocol < PROTOCOL_COUNT; protocol++) {
        make_fabric(&edr, 2, 1);
        links[0].outcomes[protocol] = WRONG;
        expect(1, "wrong_bytes");
        links[0].outcomes[protocol] = BYPASSED;
        expect(3, "bypassed_protocol");
        links[0].outcomes[protocol] = UNTRIED;
        expect(3, "untried_protocol");
    }
    make_fabric(&edr, 2, 1);
    links[0].outcomes[ATOMICS] = ABSENT;
    expect(0, "");
    CHECK_CONTAINS(text, "absent on 1 link: an adapter has none");
    links[0].rails[0].has_wrong_bytes = true;
    expect(1, "wrong_bytes");
}

static void check_set_up(void)
{
    make_fabric(&edr, 2, 1);
    hosts[0].ib.locked_memory = 8 * VB_MIB;
    hosts[1].ib.rails[0].mtu = 1024;
    expect(3, "locked_memory unequal_mtu");
    CHECK_CONTAINS(text, "WARN n1 (rank 1): port0 has an MTU of 1024, and other ports of 4096.");

    make_fabric(&edr, 2, 1);
    hosts[1].ib.rails[0].rate /= 4;
    scale(&links[0], 0.25);
    expect(3, "unequal_rate");

    make_fabric(&edr, 2, 1);
    hosts[1].ib.rails[0].pcie_lanes = 8;
    expect(0, ""); // The adapter is faster than sysfs allows.
    scale(&links[0], 0.55);
    expect(1, "slow_rail narrow_pcie");
    CHECK_CONTAINS(text, "its PCIe link of 8 lanes at 8 GT/s carries 63.");
}

static void check_software(const struct model *model)
{
    make_fabric(model, 3, 1);
    expect(0, "");
    fabric.most_latency = 50e-6;
    expect(1, "high_latency");
    fabric.most_latency = 0;
    EACH_LINK (link)
        scale(link, 0.1);
    expect(1, "slow_rail");
}

static void check_long_report(void)
{
    make_fabric(&ndr, MOST_HOSTS, 1);
    EACH_LINK (link)
        scale(link, link == &links[700] ? 0.01 : 0.3);
    expect(1, "slow_rail");
    CHECK_EQ(diagnosis.finding_count + diagnosis.left_out, fabric.link_count);
    CHECK_LT(strlen(text), (size_t)8192);
    CHECK_CONTAINS(text, "n0 (rank 0) and 39 more");
    char slowest[64];
    snprintf(slowest, sizeof slowest, "port MB/s\n  n%d (rank", links[700].hosts[0]);
    CHECK_CONTAINS(text, slowest);
}

int main(void)
{
    const struct model *adapters[] = {&fdr, &edr, &ndr, &roce, &virtual_function};
    for (size_t model = 0; model < VB_LENGTH(adapters); model++)
        for (int host_count = 2; host_count <= 9; host_count++)
            check_adapter(adapters[model], host_count, 1 + host_count % VB_RDMA_RAILS_MAX);
    check_latencies();
    check_rails();
    check_dead_host();
    check_protocols();
    check_set_up();
    check_software(&soft);
    check_software(&soft_gigabit);
    check_long_report();
    return 0;
}
