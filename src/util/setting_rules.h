// A choice that depends on ranges: rules of the form CHOICE[:BYTES][@RANKS][/HOSTS], with commas
// between them, of which the first that fits applies. See docs/site-defaults.md.
#pragma once

#include "util/setting.h"

#define VB_RULES_MAX 256

enum vb_measure { VB_BY_BYTES, VB_BY_RANKS, VB_BY_HOSTS, VB_MEASURES };

struct vb_rule {
    int64_t choice;
    struct vb_rule_range {
        int64_t first, last;
    } ranges[VB_MEASURES];
};

struct vb_rules {
    int count;
    struct vb_rule list[];
};

// Whether the text is more than one choice's name.
bool vb_has_rules(const char *text);

// NULL with vb_failure(). The caller frees the results of both.
struct vb_rules *vb_rules_parse(const struct vb_setting *setting, const char *text);
char *vb_rules_text(const struct vb_setting *setting, const struct vb_rules *rules);

// 0 if no rule fits.
int64_t vb_rules_choice(const struct vb_rules *rules, const int64_t measures[VB_MEASURES]);
