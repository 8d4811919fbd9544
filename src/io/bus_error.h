// A store to a mapped file raises SIGBUS where a write would return an error: the disk is full or
// has failed, or someone has cut the file short. No check beforehand rules that out.
#pragma once

#include "util/compiler.h"

// Runs `work`, and returns false if an access to that mapping has raised the signal. Its stores
// from then on went nowhere. The program's own action is back in place afterwards, and gets any
// other such signal meanwhile.
bool vb_catch_bus_error(char *memory, int64_t bytes, void (*work)(void *), void *argument);
