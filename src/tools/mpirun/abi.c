// This runs between fork and exec, so it frees nothing.
#include "tools/mpirun/abi.h"
#include "loader/loader.h"
#include "tools/mpirun/loop.h"
#include "util/memory.h"
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#ifndef LIBDIR // The build gives it.
#define LIBDIR "/usr/local/lib"
#endif

const char *own_path(void)
{
    static char *path;
    if (!path && !(path = realpath("/proc/self/exe", NULL)))
        quit(1, "cannot find its own path in /proc: %s.", strerror(errno));
    return path;
}

// An installation may have been moved since it was configured. NULL if LD_AUDIT cannot name it.
static const char *find_loader(void)
{
    const char *prefix = dirname(dirname(vb_format("%s", own_path())));
    const char *folders[] = {vb_format("%s/lib", prefix), vb_format("%s/lib64", prefix), LIBDIR};
    for (size_t index = 0; index < VB_LENGTH(folders); index++) {
        const char *path = vb_format("%s" VB_LOADER_FILE, folders[index]);
        if (access(path, R_OK) == 0)
            return strchr(path, ':') || strlen(path) >= NAME_MAX ? NULL : path;
    }
    return NULL;
}

static char *extended(const char *list, const char *item)
{
    return vb_format("%s%s%s", list, *list ? ":" : "", item);
}

// The user's own, without the loader of any Verbatim.
static const char *other_auditors(void)
{
    const char *kept = "";
    char *rest = vb_format("%s", getenv("LD_AUDIT") ?: "");
    for (const char *entry; (entry = strsep(&rest, ":"));) {
        size_t start = (size_t)vb_max((int64_t)strlen(entry) - (int64_t)strlen(VB_LOADER_FILE), 0);
        if (*entry && strcmp(entry + start, VB_LOADER_FILE) != 0)
            kept = extended(kept, entry);
    }
    return kept;
}

void abi_use_loader(const char *abi)
{
    const char *loader = find_loader(), *tunables = getenv("GLIBC_TUNABLES") ?: "";
    if (!loader)
        return;
    setenv("LD_AUDIT", extended(other_auditors(), loader), true);
    if (*abi)
        setenv(VB_LOADER_ABI_VARIABLE, abi, true);
    // The loader would get this room by starting the program again, which takes longer.
    const char *room =
        vb_format(VB_LOADER_TLS_TUNABLE "%d", VB_LOADER_DEFAULT_TLS + VB_LOADER_TLS_ROOM);
    if (!strstr(tunables, VB_LOADER_TLS_TUNABLE))
        setenv("GLIBC_TUNABLES", extended(tunables, room), true);
}

// Open MPI quotes the name of a component that it cannot find, up to a comma. Versions 4 and 5 look
// for this one before they look for a launcher.
void abi_stop_open_mpi(void)
{
    setenv(OPEN_MPI_STOPPER,
           "(Verbatim's mpirun cannot run Open MPI's own library. Link the program dynamically and "
           "let LD_AUDIT reach it; or compile it again with Verbatim's mpicc.)",
           true);
}
