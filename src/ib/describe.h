// What verbatim-info says about verbs.
#pragma once

#include <stdbool.h>
#include <stdio.h>

// Prints each device and port, the chosen ones with their GID and why, and the locked-memory limit;
// each problem comes with its fix. It needs loaded settings, but no open transport. False if no
// port can be used.
bool vb_ib_describe(FILE *out);
