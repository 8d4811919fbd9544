// Opening the programs and libraries whose unwinding tables and debug information are to be read.
#pragma once

#include <elfutils/libdwfl.h>
#include <sys/types.h>

// All that the thread's process has mapped. NULL if it has gone, or is another user's.
Dwfl *modules_of_process(pid_t thread);

// One file, at the addresses that it was linked for. NULL if it cannot be read.
Dwfl_Module *module_of_file(const char *path);

const char *module_path(Dwfl_Module *module);
