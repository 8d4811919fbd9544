// From an address in code to functions, files and lines.
#pragma once

#include <elfutils/libdwfl.h>

// A line for the function there, such as "solve at main.c:12", and one more for each function into
// which that was inlined. The text stays. `module` may be NULL.
const char *symbols_at(Dwfl_Module *module, Dwarf_Addr address);

// Closes a process's modules, unless some are kept for the lookups of other processes.
void symbols_close(Dwfl *modules);
