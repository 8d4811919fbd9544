// The report of a check of the fabric, for people and for programs.
#pragma once

#include "tools/info/diagnosis.h"
#include <stdio.h>

void report_text(FILE *out, const struct fabric *fabric, const struct diagnosis *diagnosis);
void report_json(FILE *out, const struct fabric *fabric, const struct diagnosis *diagnosis);

extern const char *const outcome_names[OUTCOME_COUNT];

static inline const char *grade_name(enum grade grade)
{
    return grade == PASSED ? "PASS" : grade == WARNED ? "WARN" : "FAIL";
}
