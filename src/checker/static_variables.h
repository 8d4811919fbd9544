// The variables of the program and its libraries, from the symbols in their files.
#pragma once

#include "checker/allocations.h"

bool vb_static_variable_find(uintptr_t address, struct vb_allocation *found);
