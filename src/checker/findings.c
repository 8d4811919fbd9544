// The rank that finds something claims it up the tree. The first claim to reach rank 0 is granted,
// and that rank prints, on the host that has its files. The others wait until it has.
#include "checker/findings.h"
#include "boot/boot.h"
#include "boot/directory.h"
#include "checker/call.h"
#include "checker/channel.h"
#include "comm/session.h"
#include "p2p/explain.h"
#include "p2p/wait.h"
#include "util/clock.h"
#include "util/watch.h"
#include <stdio.h>
#include <unistd.h>

#define TIME_FOR_GRANT (5 * VB_SECOND)
#define EXIT_CODE 1

struct report_claim {
    struct vb_key key;
    bool is_printed;
    struct vb_peer *claimants[VB_CHECKER_FANOUT + 1]; // In order; NULL stands for this rank.
    int claimant_count;

    // Of this rank's own finding, until it is printed.
    struct vb_bytes text;
    bool is_error, is_fatal;
    struct vb_timer timer;
};

struct vb_map vb_finding_counts;

void (*vb_after_findings)(void);

static struct vb_map claims;
static int unprinted;

static uint64_t errors, warnings;
VB_COUNTER(errors, "check_errors", VB_EVENTS,
           "Errors that the correctness checker has found on this rank, repeats included.");
VB_COUNTER(warnings, "check_warnings", VB_EVENTS,
           "Warnings that the correctness checker has found on this rank, repeats included.");

struct vb_peer *vb_checker_parent(void)
{
    return vb_boot.rank ? vb_peer_get((vb_boot.rank - 1) / VB_CHECKER_FANOUT) : NULL;
}

void vb_checker_print(struct vb_bytes *text)
{
    char *resolved = vb_sites_resolve(vb_bytes_text(text));
    dprintf(STDERR_FILENO, "%s", resolved);
    free(resolved);
    vb_bytes_free(text);
}

static void tell(struct vb_peer *peer, enum vb_topic topic, const struct report_claim *claim)
{
    struct vb_bytes message = vb_wire_begin(topic);
    vb_wire_put(&message, (int64_t)claim->key.high);
    vb_wire_put(&message, (int64_t)claim->key.low);
    vb_channel_send(peer, &message);
}

// With only sessions, or after a failure, the parent may not be there.
static bool has_tree(void)
{
    return (vb_world.state == VB_WORLD_OPEN || vb_world.state == VB_WORLD_CLOSING) &&
           !vb_job_has_failure();
}

static void spread_printed(struct report_claim *claim, const struct vb_peer *from)
{
    if (claim->is_printed)
        return;
    claim->is_printed = true;
    if (vb_timer_is_set(&claim->timer))
        vb_timer_cancel(&claim->timer);
    unprinted -= claim->text.data != NULL;
    vb_bytes_free(&claim->text);
    if (!unprinted && vb_after_findings)
        vb_after_findings();
    for (int at = 0; at < claim->claimant_count; at++)
        if (claim->claimants[at] && claim->claimants[at] != from)
            tell(claim->claimants[at], VB_TOPIC_PRINTED, claim);
    if (claim->claimant_count && vb_boot.rank && vb_checker_parent() != from)
        tell(vb_checker_parent(), VB_TOPIC_PRINTED, claim);
}

static void print(struct report_claim *claim)
{
    static bool has_failed;
    struct vb_bytes text = {0};
    vb_bytes_print(&text, "%s", vb_bytes_text(&claim->text));
    vb_checker_print(&text);
    if (claim->is_fatal)
        vb_boot_abort(EXIT_CODE);
    if (claim->is_error && !has_failed)
        vb_boot_deny_success(EXIT_CODE);
    has_failed |= claim->is_error;
    spread_printed(claim, NULL);
}

static void print_ungranted(struct vb_timer *timer)
{
    print(VB_CONTAINER(timer, struct report_claim, timer));
}

static void grant(struct report_claim *claim)
{
    if (claim->is_printed || !claim->claimant_count)
        return;
    if (claim->claimants[0])
        tell(claim->claimants[0], VB_TOPIC_GRANT, claim);
    else
        print(claim);
}

static void add_claimant(struct report_claim *claim, struct vb_peer *claimant)
{
    claim->claimants[claim->claimant_count++] = claimant;
    if (claim->claimant_count == 1 && vb_boot.rank)
        tell(vb_checker_parent(), VB_TOPIC_CLAIM, claim);
    else if (claim->claimant_count == 1)
        grant(claim);
}

static struct report_claim *claim_for(struct vb_key key)
{
    struct report_claim *claim = vb_map_get(&claims, key);
    if (!claim) {
        vb_map_put(&claims, key, claim = VB_NEW(struct report_claim));
        claim->key = key;
        claim->timer.expired = print_ungranted;
    }
    return claim;
}

static struct report_claim *claim_in(struct vb_reader *message)
{
    struct vb_key key = {.high = (uint64_t)vb_wire_get(message)};
    key.low = (uint64_t)vb_wire_get(message);
    return claim_for(key);
}

static void hear_claim(struct vb_peer *from, struct vb_reader *message)
{
    struct report_claim *claim = claim_in(message);
    if (claim->is_printed || claim->claimant_count > VB_CHECKER_FANOUT)
        tell(from, VB_TOPIC_PRINTED, claim);
    else
        add_claimant(claim, from);
}

static void hear_grant(VB_UNUSED struct vb_peer *from, struct vb_reader *message)
{
    grant(claim_in(message));
}

static void hear_printed(struct vb_peer *from, struct vb_reader *message)
{
    spread_printed(claim_in(message), from);
}

void vb_findings_listen(void)
{
    vb_channel_listen(VB_TOPIC_CLAIM, hear_claim);
    vb_channel_listen(VB_TOPIC_GRANT, hear_grant);
    vb_channel_listen(VB_TOPIC_PRINTED, hear_printed);
}

#define EACH_PARTY(party, finding)                                                                 \
    for (const struct vb_party *party = (finding)->parties;                                        \
         (party) < (finding)->parties + VB_LENGTH((finding)->parties) && (party)->text; (party)++)

// The set of sites counts, not their order or how often each occurs.
static struct vb_key key_of(const struct vb_finding *finding)
{
    struct vb_key key = {finding->kind, 0};
    EACH_PARTY (party, finding) {
        const struct vb_party *first = finding->parties;
        while (first->site != party->site)
            first++;
        key.low += first == party && party->site ? party->site->hash : 0;
    }
    return key;
}

static void compose(struct vb_bytes *text, const struct vb_finding *finding)
{
    const struct vb_catalogue_entry *entry = &vb_catalogue[finding->kind];
    vb_bytes_print(text, "verbatim check: %s: %s\n", entry->is_warning ? "warning" : "error",
                   entry->title);
    EACH_PARTY (party, finding)
        vb_bytes_print(text, "    rank %d%s: %s%s%s.\n", vb_directory_name(party->id).rank,
                       party->id < vb_boot.size ? "" : " of another job",
                       party->site ? vb_site_text(party->site).text : "", party->site ? " " : "",
                       party->text);
    vb_bytes_print(text, "    %s\n", finding->advice ?: entry->advice);
}

static void claim_finding(struct report_claim *claim, const struct vb_finding *finding)
{
    compose(&claim->text, finding);
    claim->is_error = !vb_catalogue[finding->kind].is_warning;
    claim->is_fatal = finding->is_fatal;
    unprinted++;
    if (!has_tree())
        return print(claim);
    vb_timer_set(&claim->timer, TIME_FOR_GRANT);
    add_claimant(claim, NULL);
}

void vb_finding_report(const struct vb_finding *finding)
{
    struct vb_key key = key_of(finding);
    key.high += finding->is_fatal ? VB_FINDING_KINDS : 0;
    struct vb_finding_count *count = vb_map_get(&vb_finding_counts, key);
    if (!count) {
        vb_map_put(&vb_finding_counts, key, count = VB_NEW(struct vb_finding_count));
        *count = (struct vb_finding_count){key, finding->kind, finding->parties[0].site, 0, 1};
        if (!claim_for(key)->is_printed)
            claim_finding(claim_for(key), finding);
    }
    count->times++;
    ++*(vb_catalogue[finding->kind].is_warning ? &warnings : &errors);
    EACH_PARTY (party, finding)
        free(party->text);
}

bool vb_findings_are_printed(void)
{
    return !unprinted;
}

void vb_findings_await(void)
{
    if (unprinted)
        VB_WAIT_UNTIL(&vb_main_endpoint, !unprinted, .also = VB_ALL_ENDPOINTS,
                      .explain = vb_explain_by_text, .subject = "the checker's report");
}
