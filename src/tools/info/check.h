// verbatim-info --check: an acceptance test for the fabric between the job's hosts.
#pragma once

#include <stdbool.h>

struct check_options {
    double most_latency; // In seconds; 0 if the user gave none.
    bool prints_json;
};

// Starts and ends MPI, and returns the exit code.
int check_fabric(const struct check_options *options);
