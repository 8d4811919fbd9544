// summary.c prints the job's figures, and advice.c what they point to.
#pragma once

#include "mpit/figures.h"
#include <stdio.h>

void vb_summary_print(FILE *out, const struct vb_stats *stats, const char *ending);
void vb_advice_print(FILE *out, const struct vb_stats *stats);

// "1.50 s", "12.0 ms": use as `vb_time_text(nanoseconds).text` within one expression.
struct vb_time_text {
    char text[24];
} vb_time_text(double nanoseconds);
