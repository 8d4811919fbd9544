// What agents need in order to start a job. It is the same for all, and each picks its own part.
#pragma once

#include "boot/host_map.h"
#include "boot/wire.h"

struct program {
    char **argv, **environment; // The second overrides the job's.
    const char *directory, *path;
    bool needs_directory; // Else a host that lacks it uses the home directory.
    int rank_count;
};

enum input { INPUT_NONE, INPUT_INHERITED, INPUT_RELAYED };

struct planned_rank {
    int rank, program;
    enum input input;
    const char *processors; // As in "0-3", or "" if it is not bound.
};

struct planned_output {
    bool is_terminal; // Someone is watching: an unfinished line may be a prompt.
    unsigned short rows, columns;
};

struct plan {
    uint64_t id;
    int size, universe_size;
    bool fault_tolerant;
    int64_t grace; // VERBATIM_LAUNCH_GRACE
    struct planned_output outputs[2];
    bool merges_errors;
    const char *host_map, *port, *abi;
    char **remote_environment; // What mpirun's own host has already.
    char **environment;        // On top of that.
    const char *input_ranks;   // As in "0,2-4".
    enum input input;
    bool shares_processors; // Each agent binds its ranks to equal shares.
    bool reports_bindings;
    bool holds_programs; // In MPI_Init, for a parallel debugger.
    int gdb_rank;        // Or -1.
    bool gdb_has_terminal;
    int program_count;
    struct program *programs;

    // An agent's own part, which does not travel.
    int number, host;
    const char *host_name;
    int rank_count;
    struct planned_rank *ranks;
};

void plan_put(struct vb_bytes *message, const struct plan *plan);

// The plan's strings lie in the message; plan_free() releases the rest.
void plan_get(struct vb_reader *message, struct plan *plan);
void plan_free(struct plan *plan);

// Fills `ranks` with those that the map puts on the plan's `host`.
void plan_pick_ranks(struct plan *plan, const struct vb_host_map *map);

bool plan_gives_input_to(const struct plan *plan, int rank);

// Appends to a list that ends with NULL, or starts one.
void append_text(char ***texts, char *text);
