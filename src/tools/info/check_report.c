#include "tools/info/check_report.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include "util/setting.h"

#define LINKS_SHOWN 10

const char *const outcome_names[OUTCOME_COUNT] = {
    [UNTRIED] = "untried", [VERIFIED] = "verified", [ABSENT] = "absent",
    [BY_TCP] = "tcp",      [BYPASSED] = "bypassed", [WRONG] = "wrong"};

static const char *plural(int count)
{
    return count == 1 ? "" : "s";
}

static void print_names(FILE *out, const struct fabric *fabric, const int hosts[2])
{
    for (int end = 0; end < 2 && hosts[end] >= 0; end++)
        fprintf(out, "%s%s (rank %d)", end ? " - " : "", fabric->hosts[hosts[end]].name,
                fabric->hosts[hosts[end]].rank);
}

static void describe_port(FILE *out, const struct vb_ib_port_facts *port)
{
    fprintf(out, "    %s: %s, %g Gb/s, MTU %d, %s %04x:%04x, firmware %s", port->name, port->kind,
            port->rate * 8e-9, port->mtu, port->is_software ? "software device" : "adapter",
            port->vendor, port->part, port->firmware);
    if (port->board[0])
        fprintf(out, ", board %s", port->board);
    if (port->driver[0])
        fprintf(out, ", driver %s", port->driver);
    if (port->pcie_lanes)
        fprintf(out, ", PCIe x%d at %g GT/s", port->pcie_lanes, port->pcie_gigatransfers);
    fputc('\n', out);
}

// The caller frees it.
static char *describe_host(const struct checked_host *host)
{
    char *text;
    FILE *out = host->is_known ? open_memstream(&text, &(size_t){0}) : NULL;
    if (!out)
        return vb_format("    nothing is known of it\n");
    EACH_PROPERTY(fact, host->build)
    fprintf(out, "    %s: %s\n", fact.name, fact.value);
    int64_t limit = host->ib.locked_memory;
    fprintf(out, "    kernel: %s\n", host->kernel);
    if (host->ib.rail_count)
        fprintf(out, "    locked memory: %s\n",
                limit == INT64_MAX ? "unlimited" : vb_size_text(limit).text);
    else
        fputs("    no verbs: it reaches other hosts by TCP\n", out);
    for (int rail = 0; rail < host->ib.rail_count; rail++)
        describe_port(out, &host->ib.rails[rail]);
    EACH_PROPERTY(setting, host->settings)
    fprintf(out, "    " VB_SETTING_PREFIX "%s=%s (%s)\n", setting.name, setting.value,
            setting.origin);
    fclose(out);
    return text;
}

// Hosts that are alike are described once.
static void print_hosts(FILE *out, const struct fabric *fabric)
{
    char **texts = vb_alloc_zeroed((size_t)fabric->host_count, sizeof *texts);
    for (int host = 0; host < fabric->host_count; host++)
        texts[host] = describe_host(&fabric->hosts[host]);
    fputs("Hosts\n", out);
    for (int host = 0; host < fabric->host_count; host++) {
        if (!texts[host])
            continue;
        int alike = 0;
        for (int other = host + 1; other < fabric->host_count; other++)
            if (texts[other] && strcmp(texts[other], texts[host]) == 0) {
                free(texts[other]);
                texts[other] = NULL;
                alike++;
            }
        fputs("  ", out);
        print_names(out, fabric, (int[]){host, -1});
        if (alike)
            fprintf(out, " and %d more", alike);
        fprintf(out, "\n%s", texts[host]);
        free(texts[host]);
    }
    free(texts);
}

static void print_speed(FILE *out, const char *name, struct speed speed)
{
    fprintf(out, "    %-34s", name);
    if (speed.latency > 0)
        fprintf(out, " %10.2f %10.2f", speed.latency * 1e6, speed.bandwidth / 1e6);
    else
        fprintf(out, " %10s %10s", "-", "-");
}

static void print_link(FILE *out, const struct fabric *fabric, const struct link *link)
{
    fputs("  ", out);
    print_names(out, fabric, link->hosts);
    fputc('\n', out);
    print_speed(out, link->is_tcp ? "Verbatim, over TCP" : "Verbatim", link->ours);
    fputc('\n', out);
    for (const struct rail *rail = link->rails; rail < link->rails + link->rail_count; rail++) {
        char *name = vb_format("bare verbs, %s - %s", port_of(fabric, link, rail, 0)->name,
                               port_of(fabric, link, rail, 1)->name);
        double rate = diagnosis_port_rate(fabric, link, rail);
        double baseline = diagnosis_yardstick(fabric, link, rail);
        print_speed(out, name, rail->bare);
        fprintf(out, " %10.2f", rate / 1e6);
        if (baseline != rate)
            fprintf(out, " (%.2f in loopback)", baseline / 1e6);
        fputc('\n', out);
        free(name);
    }
}

static int by_bandwidth(const void *a, const void *b, void *links)
{
    int first = *(const int *)a, second = *(const int *)b;
    const struct link *all = links;
    double difference = all[first].ours.bandwidth - all[second].ours.bandwidth;
    return difference < 0 ? -1 : difference > 0 ? 1 : first - second;
}

static void print_links(FILE *out, const struct fabric *fabric)
{
    int count = fabric->link_count;
    int *order = vb_alloc_zeroed((size_t)count, sizeof *order);
    for (int at = 0; at < count; at++)
        order[at] = at;
    qsort_r(order, (size_t)count, sizeof *order, by_bandwidth, fabric->links);
    fprintf(out, "\n%-38s %10s %10s %10s\n", count > LINKS_SHOWN ? "The slowest links" : "Links",
            "latency us", "MB/s", "port MB/s");
    for (int at = 0; at < count && at < LINKS_SHOWN; at++)
        print_link(out, fabric, &fabric->links[order[at]]);
    free(order);
}

static void print_protocol(FILE *out, const struct fabric *fabric, enum protocol protocol)
{
    const struct protocol_facts *facts = &protocols[protocol];
    int counts[OUTCOME_COUNT] = {0};
    for (int link = 0; link < fabric->link_count; link++)
        counts[fabric->links[link].outcomes[protocol]]++;
    fprintf(out, "  %-19s", facts->name);
    const char *separator = "";
    for (int outcome = 0; outcome < OUTCOME_COUNT; outcome++) {
        if (!counts[outcome])
            continue;
        fprintf(out, "%s %s on %d link%s", separator, outcome_names[outcome], counts[outcome],
                plural(counts[outcome]));
        for (int at = 0; outcome == VERIFIED && at < COUNTERS_MAX && facts->counters[at]; at++)
            fprintf(out, "%s%s", at ? " and " : ", by ", facts->counters[at]);
        if (outcome == ABSENT || outcome == UNTRIED)
            fprintf(out, ": %s", outcome == ABSENT ? facts->absence : "dead or too slow");
        if (outcome == BY_TCP)
            fputs(": the right bytes came, without verbs", out);
        separator = ";";
    }
    fputc('\n', out);
}

static void print_findings(FILE *out, const struct fabric *fabric,
                           const struct diagnosis *diagnosis)
{
    for (int at = 0; at < diagnosis->finding_count; at++) {
        const struct finding *finding = &diagnosis->findings[at];
        fprintf(out, "%s%s ", at ? "" : "\n", finding->rule->label);
        print_names(out, fabric, finding->hosts);
        fprintf(out, ": %s\n", finding->text);
        int first = 0;
        while (diagnosis->findings[first].rule != finding->rule)
            first++;
        if (first == at)
            fprintf(out, "    %s\n", finding->rule->remedy);
    }
    if (diagnosis->left_out)
        fprintf(out, "And %d more of these kinds.\n", diagnosis->left_out);
}

void report_text(FILE *out, const struct fabric *fabric, const struct diagnosis *diagnosis)
{
    print_hosts(out, fabric);
    print_links(out, fabric);
    fputs("\nProtocols\n", out);
    for (int protocol = 0; protocol < PROTOCOL_COUNT; protocol++)
        print_protocol(out, fabric, protocol);
    print_findings(out, fabric, diagnosis);
    fprintf(out, "\n%d %s, %d link%s tested: %d slow, %d dead, %d with wrong bytes.",
            fabric->host_count, fabric->is_one_host ? "ranks of one host" : "hosts",
            fabric->link_count, plural(fabric->link_count), diagnosis->slow, diagnosis->dead,
            diagnosis->wrong);
    if (diagnosis->usual.latency > 0)
        fprintf(out, " Usual: %.2f us, %.2f MB/s.", diagnosis->usual.latency * 1e6,
                diagnosis->usual.bandwidth / 1e6);
    int untested = fabric->host_count * (fabric->host_count - 1) / 2 - fabric->link_count;
    if (untested)
        fprintf(out,
                "\n%d link%s between hosts that the first cannot reach went unreported. Put "
                "another host first.",
                untested, plural(untested));
    fprintf(out, "\nVerdict after %.1f s: %s\n", fabric->seconds, grade_name(diagnosis->grade));
}
