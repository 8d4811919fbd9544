// Gives the children of a program that the loader has restarted their usual environment. They may
// have another ABI than the library that was preloaded for this one.
#include "loader/loader.h"
#include <stdlib.h>

static void restore(const char *name, const char *saved_name)
{
    const char *saved = getenv(saved_name);
    if (!saved)
        return;
    if (*saved)
        setenv(name, saved, 1);
    else
        unsetenv(name);
    unsetenv(saved_name);
}

// Such a program loads the library at its start, before it has threads.
__attribute__((constructor)) static void restore_environment(void)
{
    restore("LD_AUDIT", VB_LOADER_SAVED "LD_AUDIT");
    restore("LD_PRELOAD", VB_LOADER_SAVED "LD_PRELOAD");
}
