// Rules with ranges, however they are spelled, choose as a plain model does, and print as text that
// means the same. A bad one is refused with its cause, and changes nothing.
//
// build: unit
// run: on=host
#include "support/check.h"
#include "support/random.h"
#include "util/diagnostic.h"
#include "util/setting_rules.h"
#include <ctype.h>

enum { MOST_RULES = 5, STEPS = 6 };

static const char *const names[] = {"auto", "ring", "two_level", "bruck", NULL};
static int64_t choice;
static struct vb_rules *rules;
static struct vb_setting setting = {.name = "TOY",
                                    .type = VB_CHOICE,
                                    .variable = &choice,
                                    .choices = names,
                                    .rules = &rules,
                                    .default_text = "auto"};

// Bounds are few, so that ranges often touch and overlap. -1 is an open end.
static const int64_t bounds[VB_MEASURES][STEPS] = {
    {0, 1, 1000, 4096, 3 << 20, 5L << 30}, {1, 2, 3, 16, 1024, 100000}, {1, 2, 4, 9, 64, 2048}};
static struct model_rule {
    int choice;
    int64_t low[VB_MEASURES], high[VB_MEASURES];
} model[MOST_RULES];
static struct rng rng;

static bool fits(const struct model_rule *rule, const int64_t *point)
{
    int inside = 0;
    for (int at = 0; at < VB_MEASURES; at++)
        inside += point[at] >= rule->low[at] && (rule->high[at] < 0 || point[at] <= rule->high[at]);
    return inside == VB_MEASURES;
}

static int model_choice(int count, const int64_t *point)
{
    for (int at = 0; at < count; at++)
        if (fits(&model[at], point))
            return model[at].choice;
    return 0;
}

static bool has_hidden_rule(int count)
{
    for (int late = 1; late < count; late++) {
        int64_t nearest[VB_MEASURES], farthest[VB_MEASURES];
        for (int at = 0; at < VB_MEASURES; at++) {
            nearest[at] = vb_max(model[late].low[at], bounds[at][0]);
            farthest[at] = model[late].high[at] < 0 ? INT64_MAX : model[late].high[at];
        }
        for (int early = 0; early < late; early++)
            if (fits(&model[early], nearest) && fits(&model[early], farthest))
                return true;
    }
    return false;
}

static const char *blank(void)
{
    return rng_one_in(&rng, 6) ? " " : "";
}

static char *spell_bound(char *to, int measure, int64_t bound)
{
    static const char *const kibibytes[] = {"K", "k", "KiB", " KB"};
    if (bound < 0)
        return to;
    if (measure == VB_BY_BYTES && bound % 1024 == 0 && rng_one_in(&rng, 2))
        return to + sprintf(to, "%ld%s", (long)bound / 1024, kibibytes[rng_below(&rng, 4)]);
    return to + sprintf(to, "%s%ld%s", blank(), (long)bound, blank());
}

static char *make_rule(char *to, struct model_rule *rule)
{
    rule->choice = (int)rng_below(&rng, 4);
    for (const char *letter = names[rule->choice]; *letter; letter++)
        *to++ = (char)(rng_one_in(&rng, 8) ? toupper(*letter) : *letter);
    for (int at = 0; at < VB_MEASURES; at++) {
        int64_t low = rng_below(&rng, STEPS), high = rng_between(&rng, low, STEPS - 1);
        rule->low[at] = rng_one_in(&rng, 2) ? -1 : bounds[at][low];
        rule->high[at] = rng_one_in(&rng, 2) ? -1 : bounds[at][high];
        if (rule->low[at] < 0 && rule->high[at] < 0)
            continue;
        to = spell_bound(to + sprintf(to, "%s%c", blank(), ":@/"[at]), at, rule->low[at]);
        if (rule->low[at] != rule->high[at] || rng_one_in(&rng, 2))
            to = spell_bound(stpcpy(to, "-"), at, rule->high[at]);
    }
    *to = '\0';
    return to;
}

static void compare_with_model(int count)
{
    for (int trial = 0; trial < 100; trial++) {
        int64_t point[VB_MEASURES];
        for (int at = 0; at < VB_MEASURES; at++)
            point[at] = vb_max(bounds[at][0],
                               bounds[at][rng_below(&rng, STEPS)] + rng_between(&rng, -1, 1));
        CHECK_EQ(rules ? vb_rules_choice(rules, point) : choice, model_choice(count, point));
    }
}

static bool try_random_rules(void)
{
    char text[1024], *end = text;
    int count = (int)rng_between(&rng, 1, MOST_RULES);
    for (int at = 0; at < count; at++) {
        if (at)
            end += sprintf(end, "%s%c%s", blank(), ",;"[rng_below(&rng, 2)], blank());
        end = make_rule(end, &model[at]);
    }
    test_case("%s", text);
    CHECK_EQ(vb_setting_parse(&setting, text), !has_hidden_rule(count));
    if (has_hidden_rule(count))
        return false;
    compare_with_model(count);
    char *printed = vb_setting_text(&setting);
    CHECK(vb_setting_parse(&setting, printed));
    free(printed);
    compare_with_model(count);

    text[rng_below(&rng, end - text)] = ":@/-,; 0Kx"[rng_below(&rng, 10)];
    if (!vb_setting_parse(&setting, text))
        compare_with_model(count);
    return true;
}

static void check_refused(const char *text, const char *cause)
{
    test_case("%.100s", text);
    CHECK(!vb_setting_parse(&setting, text));
    CHECK_CONTAINS(vb_failure(), cause);
}

int main(void)
{
    rng = rng_stream(0);
    int accepted = 0;
    for (int64_t trial = 0; trial < quick_or_full(2000, 200000); trial++)
        accepted += try_random_rules();
    CHECK_GT(accepted, 1000);

    check_refused("ring:1K-,rung:-8", "rule \"rung:-8\", in which \"rung\" is not auto, ring, two");
    check_refused("ring:8K-4K", "ends before it starts");
    check_refused("ring:1.5K-", "\"1.5K\" is not a size");
    check_refused("ring:1--2", "\"-2\" is not a size");
    check_refused("ring:99999999999G", "is not a size");
    check_refused("ring@4K", "\"4K\" is not a number of ranks");
    check_refused("ring/0", "\"0\" is not a number of hosts");
    check_refused("ring@8:4K", "\"8:4K\" is not a number of ranks. Rules are written NAME[:BYTES]");
    check_refused("ring:", "no number follows \":\"");
    check_refused(",", "\"\" is not auto");
    check_refused("bruck,ring:4K-", "rule 1 does not take first");
    char many[8 * (VB_RULES_MAX + 2) * 2], *end = many;
    for (int rule = 0; rule <= VB_RULES_MAX; rule++)
        end += sprintf(end, "ring:%d,", rule);
    check_refused(many, "limit of 256 rules");
    setting.has_no_size = true;
    check_refused("ring:4K-", "no range of sizes");
    CHECK(vb_setting_parse(&setting, "ring@4-,") && rules->count == 1);
    CHECK(vb_setting_parse(&setting, "bruck") && choice == 3 && !rules);
    return 0;
}
