// Giving out one host's processors. A set of them has a flag for each, in the machine's order.
#pragma once

#include "tools/mpirun/machine.h"

struct binder {
    const struct machine *machine;
    int *load;   // How many ranks have claimed each processor,
    int *starts; // and for how many it is the first.
};

void binder_open(struct binder *binder, const struct machine *machine);
void binder_close(struct binder *binder);

// What a rank asks for: `width` objects of level `unit`, within one of level `home`.
struct claim {
    enum level home, unit;
    int width;
    int home_index;     // Among those that are usable; negative for the one with the fewest ranks.
    bool is_exclusive;  // No other rank may have them.
    const bool *usable; // NULL for all.
};

// Sets the least loaded ones in `chosen`. False if there are too few.
bool binder_choose(const struct binder *binder, struct claim claim, bool *chosen);

// Records a rank's claim, and returns its first processor.
int binder_take(struct binder *binder, const bool *chosen);

// How many objects of a level have a usable processor.
int binding_count(const struct machine *machine, enum level level, const bool *usable);

// Adds the rest of each object of a level that the set has a part of.
void binding_widen(const struct machine *machine, enum level level, const bool *usable,
                   bool *chosen);

// The kernel's numbers, as in "0-3,8". The caller frees it.
char *binding_text(const struct machine *machine, const bool *chosen);

// Equal shares of the usable processors, which suit a rank with threads as well as one without. The
// list ends with NULL; free it with vb_texts_free(). NULL if the ranks outnumber the processors.
char **binding_share_out(const struct machine *machine, const bool *usable, int ranks);
