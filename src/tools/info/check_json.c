#include "tools/info/check_report.h"
#include "util/setting.h"

// The length of the UTF-8 character that starts here, or 0 if it is malformed.
static int character_length(const uint8_t *text)
{
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    int length = __builtin_clz(~((uint32_t)*text << 24));
    if (length < 2 || length > 4)
        return length == 0;
    uint32_t code = *text & (0x7f >> length);
    for (int at = 1; at < length; at++) {
        if ((text[at] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[at] & 0x3f);
    }
    bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= least[length] && code <= 0x10ffff && !is_surrogate ? length : 0;
}

static void print_string(FILE *out, const char *text)
{
    fputc('"', out);
    for (const uint8_t *at = (const uint8_t *)text; *at;) {
        int length = character_length(at);
        if (length == 0 || *at < ' ' || *at == '"' || *at == '\\')
            fprintf(out, "\\u%04x", length ? *at : 0xfffd);
        else
            fwrite(at, 1, length, out);
        at += length ? length : 1;
    }
    fputc('"', out);
}

// These follow another member.

static void add_text(FILE *out, const char *name, const char *text)
{
    fprintf(out, ", \"%s\": ", name);
    print_string(out, text);
}

// One that is not known is null.
static void add_figure(FILE *out, const char *name, double figure)
{
    fprintf(out, figure > 0 ? ", \"%s\": %.6g" : ", \"%s\": null", name, figure);
}

static void add_flag(FILE *out, const char *name, bool flag)
{
    fprintf(out, ", \"%s\": %s", name, flag ? "true" : "false");
}

static void add_speed(FILE *out, struct speed speed)
{
    add_figure(out, "latency_us", speed.latency * 1e6);
    add_figure(out, "bandwidth_MBps", speed.bandwidth / 1e6);
}

static void print_port(FILE *out, const struct vb_ib_port_facts *port, double loopback)
{
    fputs("{\"name\": ", out);
    print_string(out, port->name);
    add_text(out, "kind", port->kind);
    add_figure(out, "rate_Gbps", port->rate * 8e-9);
    fprintf(out, ", \"mtu\": %d, \"vendor\": %u, \"part\": %u", port->mtu, port->vendor,
            port->part);
    add_text(out, "firmware", port->firmware);
    add_text(out, "board", port->board);
    add_text(out, "driver", port->driver);
    add_figure(out, "pcie_lanes", port->pcie_lanes);
    add_figure(out, "pcie_GTps", port->pcie_gigatransfers);
    add_flag(out, "software", port->is_software);
    add_figure(out, "loopback_MBps", loopback / 1e6);
    fputc('}', out);
}

static void print_host(FILE *out, const struct checked_host *host)
{
    fprintf(out, "{\"rank\": %d", host->rank);
    add_text(out, "name", host->name);
    add_flag(out, "answered", host->is_known);
    add_text(out, "kernel", host->kernel);
    bool has_limit = host->ib.rail_count && host->ib.locked_memory != INT64_MAX;
    fprintf(out, has_limit ? ", \"locked_memory\": %lld" : ", \"locked_memory\": null",
            (long long)host->ib.locked_memory);
    fputs(", \"build\": {", out);
    EACH_PROPERTY(fact, host->build)
    {
        fprintf(out, "%s\"%s\": ", fact.name == host->build ? "" : ", ", fact.name);
        print_string(out, fact.value);
    }
    fputs("}, \"settings\": [", out);
    EACH_PROPERTY(setting, host->settings)
    {
        fprintf(out, "%s{\"name\": \"" VB_SETTING_PREFIX "%s\"",
                setting.name == host->settings ? "" : ", ", setting.name);
        add_text(out, "value", setting.value);
        add_text(out, "origin", setting.origin);
        fputc('}', out);
    }
    fputs("], \"ports\": [", out);
    for (int rail = 0; rail < host->ib.rail_count; rail++) {
        fputs(rail ? ", " : "", out);
        print_port(out, &host->ib.rails[rail], host->loopback[rail]);
    }
    fputs("]}", out);
}

static void print_link(FILE *out, const struct fabric *fabric, const struct link *link)
{
    fprintf(out, "{\"hosts\": [%d, %d], \"round\": %d", link->hosts[0], link->hosts[1],
            link->round);
    add_flag(out, "dead", link->is_dead);
    add_flag(out, "tcp", link->is_tcp);
    add_speed(out, link->ours);
    fputs(", \"rails\": [", out);
    for (const struct rail *rail = link->rails; rail < link->rails + link->rail_count; rail++) {
        fprintf(out, "%s{\"ports\": [%d, %d]", rail == link->rails ? "" : ", ", rail->ports[0],
                rail->ports[1]);
        add_flag(out, "dead", rail->is_dead);
        add_flag(out, "wrong_bytes", rail->has_wrong_bytes);
        add_speed(out, rail->bare);
        add_figure(out, "port_MBps", diagnosis_port_rate(fabric, link, rail) / 1e6);
        add_figure(out, "yardstick_MBps", diagnosis_yardstick(fabric, link, rail) / 1e6);
        fputc('}', out);
    }
    fputs("], \"protocols\": {", out);
    for (int at = 0; at < PROTOCOL_COUNT; at++)
        fprintf(out, "%s\"%s\": \"%s\"", at ? ", " : "", protocols[at].name,
                outcome_names[link->outcomes[at]]);
    fputs("}}", out);
}

static void print_finding(FILE *out, const struct finding *finding)
{
    fprintf(out, finding->hosts[1] < 0 ? "{\"hosts\": [%d]" : "{\"hosts\": [%d, %d]",
            finding->hosts[0], finding->hosts[1]);
    add_text(out, "rule", finding->rule->name);
    add_text(out, "label", finding->rule->label);
    add_text(out, "text", finding->text);
    add_text(out, "remedy", finding->rule->remedy);
    fputc('}', out);
}

static void start_item(FILE *out, int index)
{
    fputs(index ? ",\n  " : "\n  ", out);
}

void report_json(FILE *out, const struct fabric *fabric, const struct diagnosis *diagnosis)
{
    fprintf(out, "{\"exit_code\": %d", diagnosis->grade);
    add_text(out, "verdict", grade_name(diagnosis->grade));
    add_figure(out, "seconds", fabric->seconds);
    add_flag(out, "one_host", fabric->is_one_host);
    fprintf(out, ",\n \"summary\": {\"slow\": %d, \"dead\": %d, \"wrong\": %d", diagnosis->slow,
            diagnosis->dead, diagnosis->wrong);
    add_speed(out, diagnosis->usual);
    fprintf(out, "},\n \"findings_left_out\": %d, \"findings\": [", diagnosis->left_out);
    for (int at = 0; at < diagnosis->finding_count; at++) {
        start_item(out, at);
        print_finding(out, &diagnosis->findings[at]);
    }
    fputs("],\n \"hosts\": [", out);
    for (int at = 0; at < fabric->host_count; at++) {
        start_item(out, at);
        print_host(out, &fabric->hosts[at]);
    }
    fputs("],\n \"links\": [", out);
    for (int at = 0; at < fabric->link_count; at++) {
        start_item(out, at);
        print_link(out, fabric, &fabric->links[at]);
    }
    fputs("]}\n", out);
}
