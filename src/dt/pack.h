#pragma once

#include "dt/program.h"

// Packs or unpacks at least one byte of a program's data, from `position` on, in the host's memory.
void vb_program_move(const struct vb_program *program, char *base, int64_t position, char *packed,
                     int64_t bytes, bool packing);
