// Lists of cores or processors, as users write them. Failures return NULL or false with
// vb_failure().
#pragma once

#include "tools/mpirun/machine.h"

enum core_list_form {
    CORES_TOGETHER,  // Open MPI's "0-3,8" or "1:0-3", by hwloc's numbers of cores and sockets.
    CORES_ONE_EACH,  // The same, with an entry for each core.
    PROCESSOR_GROUPS // Hydra's "0+2,1+3", by the kernel's numbers. Commas part the entries.
};

struct core_list {
    enum core_list_form form;
    char *where;     // The option or the line that it comes from.
    int entry_count; // Each is for one rank.
    int range_count;
    struct core_range {
        int entry, socket; // The second is negative for the whole host.
        int first, last;   // The second is negative for all that there are.
    } * ranges;
};

struct core_list *core_list_parse(const char *text, enum core_list_form form, const char *where);
void core_list_free(struct core_list *list);

// Sets those of the machine's processors that an entry names. Cores are objects of level `unit`.
bool core_list_mark(const struct core_list *list, int entry, const struct machine *machine,
                    enum level unit, bool *chosen);
