// A store to a mapped file raises SIGBUS where a write would return an error: the disk is full or
// has failed, or someone has cut the file short. No check beforehand rules that out.
#pragma once

#include "util/compiler.h"

// Runs `work`, but breaks it off and returns false if an access to that memory raises the signal.
// The program's own action for it is back in place afterwards, and gets any other meanwhile.
bool vb_catch_bus_error(const char *memory, int64_t bytes, void (*work)(void *), void *argument);
