#include "tools/info/tune_search.h"
#include "transport/transport.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include "util/setting_rules.h"
#include <math.h>
#include <string.h>

enum { SMALLEST_BLOCK = 8, STEP = 4, SIZES = 10 };
_Static_assert((int64_t)SMALLEST_BLOCK << 2 * (SIZES - 1) == TUNE_LARGEST_BLOCK, "in steps of 4");

static const struct collective {
    const char *name;
    enum vb_coll_kind kind;
} collectives[] = {
    {"COLL_ALLREDUCE", VB_ALLREDUCE},
    {"COLL_BCAST", VB_BCAST},
    {"COLL_BARRIER", VB_BARRIER},
    {"COLL_REDUCE", VB_REDUCE},
    {"COLL_ALLGATHER", VB_ALLGATHER},
    {"COLL_ALLGATHERV", VB_ALLGATHERV},
    {"COLL_ALLTOALL", VB_ALLTOALL},
    {"COLL_ALLTOALLV", VB_ALLTOALLV},
    {"COLL_GATHER", VB_GATHER},
    {"COLL_SCATTER", VB_SCATTER},
    {"COLL_SCAN", VB_SCAN},
    {"COLL_EXSCAN", VB_EXSCAN},
    {"COLL_REDUCE_SCATTER", VB_REDUCE_SCATTER},
};
#define COLLECTIVES ((int)VB_LENGTH(collectives))

static const struct threshold {
    const char *name;
    enum tune_way way;
    int works[2];
    int64_t lowest, highest;
    int64_t first_above; // How far above the value the method for large sizes begins.
} thresholds[] = {
    // clang-format off
    {"P2P_IB_EAGER_LIMIT", TUNE_BY_VERBS, {TUNE_PING_PONG, TUNE_BURSTS}, VB_KIB, VB_EAGER_MAX, 8},
    {"IB_ZERO_COPY_BLOCK", TUNE_BY_VERBS, {TUNE_BLOCKS_ON_BOTH_SIDES, TUNE_BLOCKS_ON_ONE_SIDE},
     64, 64 * VB_KIB, 0},
    {"IB_REGISTER_UNCACHED", TUNE_BY_VERBS, {TUNE_UNCACHED_PING_PONG, TUNE_UNCACHED_PING_PONG},
     16 * VB_KIB, 2 * TUNE_LARGEST_BLOCK, 0},
    {"P2P_SHM_EAGER_LIMIT", TUNE_BY_SHM, {TUNE_PING_PONG, TUNE_BURSTS}, VB_KIB, 32 * VB_KIB, 8},
    {"P2P_TCP_EAGER_LIMIT", TUNE_BY_TCP, {TUNE_PING_PONG, TUNE_BURSTS}, VB_KIB, VB_EAGER_MAX, 8},
    // clang-format on
};
#define THRESHOLDS ((int)VB_LENGTH(thresholds))

// The lesser gain of the two works, at the size that this step moves to the other method and that
// suits it least. -1 if time is over.
static double gain_of_step(const struct threshold *threshold, int peer, int64_t value)
{
    struct vb_setting *setting = vb_setting_find(threshold->name);
    int64_t values[] = {setting->default_value, value};
    int64_t bytes = value + threshold->first_above - (value > setting->default_value ? 8 : 0);
    double gain = INFINITY;
    for (int at = 0; at < 2 && gain > 0; at++) {
        struct tune_case what = {setting, threshold->works[at], .peer = peer, .bytes = bytes};
        struct tune_times times[2];
        if (!tune_has_time() || !tune_measure(&what, values, 2, times))
            return -1;
        gain = fmin(gain, tune_gain(&times[0], &times[1]));
    }
    return gain;
}

// Halves the default while that gains, or else doubles it.
static void search_threshold(const struct threshold *threshold, int peer, FILE *out)
{
    struct vb_setting *setting = vb_setting_find(threshold->name);
    int64_t best = setting->default_value;
    double least_gain = INFINITY, gain = 0;
    for (int rises = 0; rises < 2 && best == setting->default_value && gain >= 0; rises++) {
        for (int64_t value; (value = rises ? 2 * best : best / 2) >= threshold->lowest &&
                            value <= threshold->highest &&
                            (gain = gain_of_step(threshold, peer, value)) > 0;) {
            best = value;
            least_gain = fmin(least_gain, gain);
        }
    }
    fprintf(out, "\n# " VB_SETTING_PREFIX "%s, between ranks 0 and %d%s: ", setting->name, peer,
            gain < 0 ? " until its time ran out" : "");
    if (best == setting->default_value) {
        fprintf(out, "no gain over %s.\n", setting->default_text);
        return;
    }
    char *text = vb_number_text(VB_SIZE, best);
    fprintf(out,
            "at least %.1f times as fast as %s, where they differ.\n" VB_SETTING_PREFIX "%s=%s\n",
            floor(least_gain * 10) / 10, setting->default_text, setting->name, text);
    free(text);
    tune_apply(setting, best); // The collectives will run with it.
}

// The communicator sizes that share rules with `most`: down to over half, all on one host or none.
static int fewest_with(const struct tune_job *job, int most)
{
    int fewest = most / 2 + 1;
    while (job->hosts_of_first[fewest] == 1 && job->hosts_of_first[most] > 1)
        fewest++;
    return fewest;
}

static int count_groups(const struct tune_job *job)
{
    int groups = 0;
    for (int most = job->ranks; most > 1; most = fewest_with(job, most) - 1)
        groups++;
    return groups;
}

int tune_count_cases(const struct tune_job *job)
{
    return (THRESHOLDS + count_groups(job) * COLLECTIVES) * SIZES;
}

struct gains {
    double of[TUNE_VALUES_MAX]; // By choice.
};

static struct gains lesser(struct gains a, struct gains b)
{
    for (int choice = 0; choice < TUNE_VALUES_MAX; choice++)
        a.of[choice] = fmin(a.of[choice], b.of[choice]);
    return a;
}

// Lowers the gains to what the case shows, measuring only the choices that still have any.
static bool narrow(const struct tune_case *what, struct gains *gains)
{
    int64_t values[TUNE_VALUES_MAX] = {0};
    int count = 1;
    for (int choice = 1; choice < TUNE_VALUES_MAX; choice++)
        if (gains->of[choice] > 0)
            values[count++] = choice;
    struct tune_times times[TUNE_VALUES_MAX];
    if (count > 1 && !tune_measure(what, values, count, times))
        return false;
    for (int at = 1; at < count; at++)
        gains->of[values[at]] = fmin(gains->of[values[at]], tune_gain(&times[0], &times[at]));
    return true;
}

// What has been found for one collective.
struct findings {
    struct vb_setting *setting;
    struct vb_rules *rules;
    double gains[VB_RULES_MAX];
    int measured, wanted; // Sizes, over all groups.
};

// For the choice that gains most, if any does.
static void add_rule(struct findings *findings, struct vb_rule rule, struct gains gains)
{
    for (int choice = 1; choice < TUNE_VALUES_MAX; choice++)
        if (gains.of[choice] > gains.of[rule.choice])
            rule.choice = choice;
    if (!rule.choice)
        return;
    int last = findings->rules->count - 1;
    struct vb_rule *list = findings->rules->list;
    if (last >= 0 && list[last].choice == rule.choice &&
        list[last].ranges[VB_BY_RANKS].last == rule.ranges[VB_BY_RANKS].last &&
        list[last].ranges[VB_BY_BYTES].last == rule.ranges[VB_BY_BYTES].first) {
        list[last].ranges[VB_BY_BYTES].last = rule.ranges[VB_BY_BYTES].last;
        findings->gains[last] = fmin(findings->gains[last], gains.of[rule.choice]);
    } else if (last + 1 < VB_RULES_MAX) {
        list[findings->rules->count++] = rule;
        findings->gains[last + 1] = gains.of[rule.choice];
    }
}

static bool measure_both_ends(struct tune_case what, int fewest, struct gains *gains)
{
    *gains = (struct gains){0};
    for (int choice = 1; what.setting->choices[choice]; choice++) {
        vb_assert(choice < TUNE_VALUES_MAX);
        gains->of[choice] = INFINITY;
    }
    if (!tune_has_time() || !narrow(&what, gains))
        return false;
    bool has_two_ends = fewest < what.ranks;
    what.ranks = fewest;
    return !has_two_ends || narrow(&what, gains);
}

// A rule covers only what lies between cases in which its algorithm gained: two message sizes, each
// at the fewest and the most ranks.
static void search_group(const struct tune_job *job, enum vb_coll_kind kind, int most,
                         struct findings *findings)
{
    int fewest = fewest_with(job, most), sizes = 0, done = 0;
    int64_t largest = kind == VB_BARRIER ? SMALLEST_BLOCK : TUNE_LARGEST_BLOCK;
    bool has_one_block = kind == VB_BCAST || (kind >= VB_REDUCE && kind != VB_REDUCE_SCATTER);
    for (int64_t bytes = SMALLEST_BLOCK; bytes <= largest; bytes *= STEP)
        sizes += has_one_block || bytes * most <= TUNE_BUFFER;
    struct vb_rule rule = {.ranges = {{0, INT64_MAX},
                                      {fewest, most},
                                      {job->hosts_of_first[fewest], job->hosts_of_first[most]}}};
    struct tune_case what = {findings->setting, kind, most, .bytes = SMALLEST_BLOCK};
    struct gains here, before = {0};
    for (; done < sizes && measure_both_ends(what, fewest, &here); done++, what.bytes *= STEP) {
        struct gains both = done ? lesser(before, here) : here;
        before = findings->setting->has_no_size ? both : here;
        if (findings->setting->has_no_size || !done)
            continue;
        rule.ranges[VB_BY_BYTES] = (struct vb_rule_range){what.bytes / STEP, what.bytes};
        add_rule(findings, rule, both);
    }
    if (findings->setting->has_no_size && done == sizes)
        add_rule(findings, rule, before);
    findings->measured += done;
    findings->wanted += sizes;
}

static void print_findings(const struct findings *findings, FILE *out)
{
    const struct vb_setting *setting = findings->setting;
    fprintf(out, "\n# " VB_SETTING_PREFIX "%s, at %d of %d sizes%s\n", setting->name,
            findings->measured, findings->wanted,
            findings->rules->count ? ":"
            : findings->measured   ? ": no gain over the default."
                                   : ": give it more --seconds.");
    struct vb_rules *one = vb_alloc_zeroed(1, sizeof *one + sizeof *one->list);
    one->count = 1;
    for (int at = 0; at < findings->rules->count; at++) {
        one->list[0] = findings->rules->list[at];
        char *text = vb_rules_text(setting, one);
        fprintf(out, "#   %s is at least %.1f times as fast as the default.\n", text,
                floor(findings->gains[at] * 10) / 10);
        free(text);
    }
    free(one);
    char *text = vb_rules_text(setting, findings->rules);
    if (*text)
        fprintf(out, VB_SETTING_PREFIX "%s=%s\n", setting->name, text);
    free(text);
}

bool tune_decides(const struct vb_setting *setting)
{
    for (int at = 0; at < THRESHOLDS; at++)
        if (strcmp(thresholds[at].name, setting->name) == 0)
            return true;
    return setting->rules;
}

void tune_search(const struct tune_job *job, FILE *out)
{
    static const char *const ways[TUNE_WAYS] = {"verbs", "shared memory", "TCP"};
    int parts = THRESHOLDS + count_groups(job) * COLLECTIVES;
    for (const struct threshold *next = thresholds; next < thresholds + THRESHOLDS; next++) {
        int peer = job->peers[next->way];
        tune_share_time(vb_min(parts--, 3 * THRESHOLDS)); // They bear on all that follows.
        if (peer)
            search_threshold(next, peer, out);
        else
            fprintf(out,
                    "\n# " VB_SETTING_PREFIX "%s: not measured, since rank 0 reaches none by %s.\n",
                    next->name, ways[next->way]);
    }
    struct findings *findings = vb_alloc_zeroed(COLLECTIVES, sizeof *findings);
    for (int at = 0; at < COLLECTIVES; at++) {
        findings[at].setting = vb_setting_find(collectives[at].name);
        findings[at].rules =
            vb_alloc_zeroed(1, sizeof(struct vb_rules) + VB_RULES_MAX * sizeof(struct vb_rule));
    }
    for (int most = job->ranks; most > 1; most = fewest_with(job, most) - 1) {
        for (int at = 0; at < COLLECTIVES; at++) {
            tune_share_time(parts--);
            search_group(job, collectives[at].kind, most, &findings[at]);
        }
    }
    for (int at = 0; at < COLLECTIVES; at++) {
        print_findings(&findings[at], out);
        free(findings[at].rules);
    }
    free(findings);
}
