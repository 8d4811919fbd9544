// Open MPI's rankfiles: "rank 0=node1 slot=0:1-2".
#pragma once

#include "tools/mpirun/core_list.h"

struct rankfile {
    const char *path;
    int size; // One more than its highest rank.
    struct rankfile_line {
        char *host; // NULL for "+nINDEX", which counts in the job's list of hosts.
        int host_index;
        struct core_list *cores; // NULL if the file lacks this rank.
    } * ranks;
};

// NULL with vb_failure().
struct rankfile *rankfile_read(const char *path);
