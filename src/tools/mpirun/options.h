// mpirun's command line.
#pragma once

#include "tools/mpirun/host_list.h"
#include "tools/mpirun/mapping.h"
#include "tools/mpirun/plan.h"

// One program, as between colons.
struct command {
    struct program program;
    int count;              // 0 if not said.
    struct host_list hosts; // Empty for the job's.
    bool has_hostfile;
    struct mapping mapping;
    int placed; // How many ranks it has got.
};

extern struct options {
    struct command *commands;
    int command_count;
    char **environment;             // For all programs, on top of mpirun's own.
    struct host_list hosts;         // For the programs that name none.
    const char *against_allocation; // A flag that asks to ignore the scheduler's hosts, or NULL.
    const char *launcher, *ssh, *abi;
    int64_t timeout;         // In nanoseconds; 0 for none.
    const char *input_ranks; // As in "0,2-4".
    int last_input_rank;     // The highest that was typed.
    int gdb_rank;            // Or -1.
    bool reports_bindings, fault_tolerant;
} options;

// Exits after --help, --version or a mistake.
void options_parse(char **arguments);

// `path`, seen from `directory` or else from ours. The caller frees it.
char *absolute_path(const char *directory, const char *path);
