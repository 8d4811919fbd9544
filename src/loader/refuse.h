// Telling the user why a library is not loaded.
#pragma once

#include "util/compiler.h"

// The parts make up the cause and the remedy, without a last full stop. Only the first cause in a
// process is shown. If it is fatal, the process ends, and under mpirun the job, with one message.
void refuse_with(bool is_fatal, const char *const *parts);
#define REFUSE(is_fatal, ...) refuse_with(is_fatal, (const char *const[]){__VA_ARGS__, NULL})
