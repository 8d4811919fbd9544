#include "checker/summary.h"
#include "boot/boot.h"
#include "checker/channel.h"
#include "checker/findings.h"
#include "p2p/explain.h"
#include "p2p/wait.h"
#include <inttypes.h>

static struct vb_map merged;    // Counts by key.
static uint32_t children_heard; // A bit for each.

static void merge(struct vb_finding_count more)
{
    struct vb_finding_count *count = vb_map_get(&merged, more.key);
    if (!count)
        return vb_map_put(&merged, more.key, vb_duplicate(&more, sizeof more));
    count->times += more.times;
    count->ranks += more.ranks;
}

static void merge_own(void)
{
    size_t position = 0;
    for (struct vb_finding_count *count; (count = vb_map_next(&vb_finding_counts, &position));
         count->times = 0)
        if (count->times)
            merge(*count);
}

static void hear_summary(struct vb_peer *from, struct vb_reader *message)
{
    while (vb_wire_has_more(message)) {
        struct vb_finding_count count = {.key.high = (uint64_t)vb_wire_get(message)};
        count.key.low = (uint64_t)vb_wire_get(message);
        count.kind = vb_wire_get_below(message, VB_FINDING_KINDS);
        count.site = vb_site_get(message);
        count.times = vb_wire_get(message);
        count.ranks = vb_wire_get(message);
        merge(count);
    }
    children_heard |= 1U << (unsigned)(from->id - 1) % VB_CHECKER_FANOUT;
}

void vb_summary_listen(void)
{
    vb_channel_listen(VB_TOPIC_SUMMARY, hear_summary);
}

static void send_to_parent(void)
{
    struct vb_bytes message = vb_wire_begin(VB_TOPIC_SUMMARY);
    size_t position = 0;
    for (const struct vb_finding_count *count; (count = vb_map_next(&merged, &position));) {
        vb_wire_put(&message, (int64_t)count->key.high);
        vb_wire_put(&message, (int64_t)count->key.low);
        vb_wire_put(&message, count->kind);
        vb_site_put(&message, count->site);
        vb_wire_put(&message, count->times);
        vb_wire_put(&message, count->ranks);
    }
    vb_channel_send(vb_checker_parent(), &message);
}

static void list_repeats(struct vb_bytes *text, enum vb_finding_kind kind)
{
    size_t position = 0;
    for (const struct vb_finding_count *count; (count = vb_map_next(&merged, &position));)
        if (count->kind == kind && count->times > 1)
            vb_bytes_print(text, "    %" PRId64 " times, found on %" PRId64 " rank%s: %s, in %s\n",
                           count->times, count->ranks, count->ranks == 1 ? "" : "s",
                           vb_catalogue[kind].title, vb_site_text(count->site).text);
}

static void print(void)
{
    int totals[2] = {0}; // Errors and warnings.
    size_t position = 0;
    for (const struct vb_finding_count *count; (count = vb_map_next(&merged, &position));)
        totals[vb_catalogue[count->kind].is_warning]++;
    struct vb_bytes text = {0};
    vb_bytes_print(&text, "verbatim check: %s", merged.count ? "" : "nothing found");
    if (totals[0])
        vb_bytes_print(&text, "%d error%s%s", totals[0], totals[0] > 1 ? "s" : "",
                       totals[1] ? " and " : "");
    if (totals[1])
        vb_bytes_print(&text, "%d warning%s", totals[1], totals[1] > 1 ? "s" : "");
    vb_bytes_print(&text, ".\n");
    for (int kind = 0; kind < VB_FINDING_KINDS; kind++)
        list_repeats(&text, kind);
    vb_checker_print(&text);
}

void vb_summary_gather(void)
{
    int64_t first = (int64_t)VB_CHECKER_FANOUT * vb_boot.rank + 1;
    for (int at = 0; at < VB_CHECKER_FANOUT && first + at < vb_boot.size; at++) {
        struct vb_peer *child = vb_peer_get((int)first + at);
        VB_WAIT_UNTIL(&vb_main_endpoint, children_heard & 1U << at || child->failure,
                      .peer = child);
    }
    merge_own();
    if (vb_boot.rank)
        send_to_parent();
    else
        print();
    vb_map_free_values(&merged);
}

void vb_summary_print_own(void)
{
    merge_own();
    if (merged.count)
        print();
    vb_map_free_values(&merged);
}
