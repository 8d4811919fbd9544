// What an agent needs in order to start its part of a job.
#pragma once

#include "boot/wire.h"

struct binding {
    const char *bind_to,
        *map_by;    // In hwloc's words; "" for the default, and bind_to may be "none".
    int per_object; // Consecutive ranks on each map_by object; 0 deals them out.
    int width;      // How many bind_to objects each rank gets; 0 if not said.
    bool report;
};

struct program {
    char **argv, **environment; // The second overrides the job's.
    const char *directory, *path;
    bool needs_directory; // Else a host that lacks it uses the home directory.
};

enum input { INPUT_NONE, INPUT_INHERITED, INPUT_RELAYED };

struct planned_rank {
    int rank, program;
    enum input input;
};

struct plan {
    uint64_t id;
    int size, universe_size;
    bool fault_tolerant;
    bool eager_output; // Someone is watching: an unfinished line may be a prompt.
    const char *host_name, *host_map, *port, *abi;
    char **environment;
    struct binding binding;
    int program_count, rank_count;
    struct program *programs;
    struct planned_rank *ranks;
};

void plan_put(struct vb_bytes *message, const struct plan *plan);

// The plan's strings lie in the message; plan_free() releases the rest.
void plan_get(struct vb_reader *message, struct plan *plan);
void plan_free(struct plan *plan);

// Appends to a list that ends with NULL, or starts one.
void append_text(char ***texts, char *text);
