// The heaviest of many things, such as call sites, in a bounded size. Entries with one key add up,
// so one that has been dropped and comes again is too light. Zeroed, a ranking is empty.
#pragma once

#include "boot/wire.h"

#define VB_RANKING_MAX 128

struct vb_entry {
    // The key.
    char *name;
    int numbers[2];

    double weight, amounts[2];
};

struct vb_ranking {
    struct vb_entry *entries; // The heaviest first.
    int count;
};

// Takes over the entry's name.
void vb_ranking_add(struct vb_ranking *ranking, struct vb_entry entry);
// Leaves the other empty.
void vb_ranking_merge(struct vb_ranking *ranking, struct vb_ranking *other);
void vb_ranking_clear(struct vb_ranking *ranking);

void vb_ranking_put(struct vb_bytes *bytes, const struct vb_ranking *ranking);
void vb_ranking_get(struct vb_reader *reader, struct vb_ranking *ranking);

void vb_put_real(struct vb_bytes *bytes, double real);
double vb_get_real(struct vb_reader *reader);
