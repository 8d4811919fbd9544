#include "util/setting_rules.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <stdio.h>
#include <string.h>

#define MARKS ":@/" // Before the range of each measure.
#define SEPARATORS ",;"

static const struct {
    enum vb_setting_type type;
    int64_t least;
    const char *noun;
} kinds[VB_MEASURES] = {{VB_SIZE, 0, "a size"},
                        {VB_INTEGER, 1, "a number of ranks"},
                        {VB_INTEGER, 1, "a number of hosts"}};

bool vb_has_rules(const char *text)
{
    return strpbrk(text, MARKS SEPARATORS);
}

static char *trim(char *text)
{
    text += strspn(text, " \t");
    for (char *end = text + strlen(text); end > text && strchr(" \t", end[-1]);)
        *--end = '\0';
    return text;
}

// An empty text leaves that end open.
static bool parse_bound(enum vb_measure measure, const char *text, int64_t *bound)
{
    return !*text ||
           (vb_number_parse(kinds[measure].type, text, bound) && *bound >= kinds[measure].least) ||
           vb_fail(false, "\"%.50s\" is not %s", text, kinds[measure].noun);
}

static bool parse_range(enum vb_measure measure, char *text, struct vb_rule_range *range)
{
    const char *first = trim(strsep(&text, "-")), *last = text ? trim(text) : first;
    if (!*first && !*last)
        return vb_fail(false, "no number follows \"%c\"", MARKS[measure]);
    return parse_bound(measure, first, &range->first) && parse_bound(measure, last, &range->last) &&
           (range->first <= range->last || vb_fail(false, "a range ends before it starts"));
}

static bool parse_choice(const struct vb_setting *setting, const char *name, int64_t *choice)
{
    if ((*choice = vb_word_index(setting->choices, name)) >= 0)
        return true;
    char *allowed = vb_setting_allowed(setting);
    vb_failure_set("\"%.50s\" is not %s", name, allowed);
    free(allowed);
    return false;
}

// From its end, cutting each range off the text.
static bool parse_rule(const struct vb_setting *setting, char *text, struct vb_rule *rule)
{
    for (int measure = VB_MEASURES - 1; measure >= 0; measure--) {
        rule->ranges[measure] = (struct vb_rule_range){kinds[measure].least, INT64_MAX};
        char *mark = strchr(text, MARKS[measure]);
        if (!mark)
            continue;
        if (measure == VB_BY_BYTES && setting->has_no_size)
            return vb_fail(false, "there can be no range of sizes, since the ranks of this "
                                  "collective have no size in common");
        *mark = '\0';
        if (!parse_range(measure, mark + 1, &rule->ranges[measure]))
            return false;
    }
    return parse_choice(setting, trim(text), &rule->choice);
}

static bool covers(const struct vb_rule *wide, const struct vb_rule *narrow)
{
    for (int measure = 0; measure < VB_MEASURES; measure++)
        if (narrow->ranges[measure].first < wide->ranges[measure].first ||
            narrow->ranges[measure].last > wide->ranges[measure].last)
            return false;
    return true;
}

static bool add_rule(const struct vb_setting *setting, char *text, struct vb_rules *rules)
{
    if (rules->count == VB_RULES_MAX)
        return vb_fail(false, "the limit of %d rules is passed", VB_RULES_MAX);
    struct vb_rule *rule = &rules->list[rules->count++];
    if (!parse_rule(setting, text, rule))
        return false;
    for (const struct vb_rule *earlier = rules->list; earlier < rule; earlier++)
        if (covers(earlier, rule))
            return vb_fail(false, "nothing is left that rule %d does not take first",
                           (int)(earlier - rules->list) + 1);
    return true;
}

struct vb_rules *vb_rules_parse(const struct vb_setting *setting, const char *text)
{
    struct vb_rules *rules = vb_alloc_zeroed(1, sizeof *rules + VB_RULES_MAX * sizeof *rules->list);
    char *copy = vb_format("%s", text), *rest = copy;
    bool is_good = true;
    while (is_good && rest) {
        char *rule = trim(strsep(&rest, SEPARATORS));
        int shown = (int)vb_min((int64_t)strlen(rule), 100);
        bool is_after_last_comma = !*rule && !rest && rules->count > 0;
        is_good = is_after_last_comma || add_rule(setting, rule, rules) ||
                  vb_fail(false,
                          VB_SETTING_PREFIX
                          "%s has the rule \"%.*s\", in which %s. Rules are "
                          "written NAME[:BYTES][@RANKS][/HOSTS], as in %s%s@16-64, and the first "
                          "that fits applies.",
                          setting->name, shown, text + (rule - copy), vb_failure(),
                          setting->choices[1], setting->has_no_size ? "" : ":4K-");
    }
    free(copy);
    if (is_good)
        return vb_realloc(rules, 1, sizeof *rules + rules->count * sizeof *rules->list);
    free(rules);
    return NULL;
}

static void print_bound(FILE *stream, enum vb_measure measure, int64_t bound)
{
    char *text = vb_number_text(kinds[measure].type, bound);
    fputs(text, stream);
    free(text);
}

static void print_range(FILE *stream, enum vb_measure measure, struct vb_rule_range range)
{
    if (range.first == kinds[measure].least && range.last == INT64_MAX)
        return;
    fputc(MARKS[measure], stream);
    print_bound(stream, measure, range.first);
    if (range.last != range.first)
        fputc('-', stream);
    if (range.last != range.first && range.last != INT64_MAX)
        print_bound(stream, measure, range.last);
}

char *vb_rules_text(const struct vb_setting *setting, const struct vb_rules *rules)
{
    char *text;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    vb_assert(stream);
    for (const struct vb_rule *rule = rules->list; rule < rules->list + rules->count; rule++) {
        fprintf(stream, "%s%s", rule == rules->list ? "" : ",", setting->choices[rule->choice]);
        for (int measure = 0; measure < VB_MEASURES; measure++)
            print_range(stream, measure, rule->ranges[measure]);
    }
    fclose(stream);
    return text;
}

int64_t vb_rules_choice(const struct vb_rules *rules, const int64_t measures[VB_MEASURES])
{
    struct vb_rule point;
    for (int measure = 0; measure < VB_MEASURES; measure++)
        point.ranges[measure] = (struct vb_rule_range){measures[measure], measures[measure]};
    for (const struct vb_rule *rule = rules->list; rule < rules->list + rules->count; rule++)
        if (covers(rule, &point))
            return rule->choice;
    return 0;
}
