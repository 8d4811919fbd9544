// What is wrong with a fabric: a function of its measurements, and of nothing else.
#pragma once

#include "tools/info/check_results.h"

enum grade { PASSED = 0, FAILED = 1, WARNED = 3 }; // As exit codes.

struct rule {
    const char *name;
    const char *label; // DEAD, WRONG, SLOW, Suspect or WARN.
    const char *remedy;
};

struct finding {
    const struct rule *rule;
    int hosts[2]; // The second is -1 for a finding about one host.
    char text[600];
};

struct diagnosis {
    enum grade grade;
    int dead, wrong, slow; // Links. Each counts as the first of these that it is.
    struct speed usual;
    struct finding *findings; // The caller frees them.
    int finding_count;
    int left_out; // Each rule gives only its first findings.
};

struct diagnosis diagnose(const struct fabric *fabric);

// By the rules that need no other link.
bool diagnosis_is_slow(const struct fabric *fabric, const struct link *link);

// In bytes a second; 0 if unknown. The slower port's rate; and what bare verbs are held to.
double diagnosis_port_rate(const struct fabric *fabric, const struct link *link,
                           const struct rail *rail);
double diagnosis_yardstick(const struct fabric *fabric, const struct link *link,
                           const struct rail *rail);
