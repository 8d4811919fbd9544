// This runs between fork and exec, so it frees nothing. A library is preloaded only where nothing
// else would do: that puts it ahead of a PMPI tool linked to the program.
#include "tools/mpirun/abi.h"
#include "tools/mpirun/elf.h"
#include "tools/mpirun/loop.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <errno.h>
#include <libgen.h>
#include <string.h>
#include <unistd.h>

#ifndef LIBDIR // The build gives it.
#define LIBDIR "/usr/local/lib"
#endif

#define STANDARD_LIBRARY "libmpi_abi.so.1"

static const char *const mpich_libraries[] = {"libmpi.so.12", "libmpich.so.12", "libmpifort.so.12",
                                              "libmpichfort.so.12"};

const char *own_path(void)
{
    static char *path;
    if (!path && !(path = realpath("/proc/self/exe", NULL)))
        quit(1, "cannot find its own path in /proc: %s.", strerror(errno));
    return path;
}

static char *existing(const char *folder, const char *name)
{
    return realpath(vb_format("%s/%s", folder, name), NULL);
}

// An installation may have been moved since it was configured.
static const char *library_folder(void)
{
    const char *prefix = dirname(dirname(vb_format("%s", own_path())));
    const char *folders[] = {vb_format("%s/lib", prefix), vb_format("%s/lib64", prefix)};
    for (size_t index = 0; index < VB_LENGTH(folders); index++)
        if (existing(folders[index], STANDARD_LIBRARY))
            return folders[index];
    return LIBDIR;
}

static void set_list(const char *variable, const char *first, const char *second)
{
    first = first ? first : "";
    second = second ? second : "";
    setenv(variable, vb_format("%s%s%s", first, *first && *second ? ":" : "", second), true);
}

// After the user's own, which may be a PMPI tool.
static bool preload(const char *folder, const char *name)
{
    if (strpbrk(folder, " :"))
        return vb_fail(false,
                       "the loader cannot preload from \"%s\". Install Verbatim under a path "
                       "without spaces or colons",
                       folder);
    set_list("LD_PRELOAD", getenv("LD_PRELOAD"), vb_format("%s/%s", folder, name));
    return true;
}

static bool names(const struct needs *needs, const char *library)
{
    for (char **name = needs->libraries; name && *name; name++)
        if (strcmp(*name, library) == 0)
            return true;
    return false;
}

static bool use_mpich_abi(const struct needs *needs, bool is_forced)
{
    const char *folder = vb_format("%s/verbatim/mpich", library_folder());
    set_list("LD_LIBRARY_PATH", folder, getenv("LD_LIBRARY_PATH"));
    for (size_t index = 0; index < VB_LENGTH(mpich_libraries); index++) {
        const char *name = mpich_libraries[index];
        bool is_there = existing(folder, name), is_named = names(needs, name);
        if (!is_there && (is_named || index == 0))
            return vb_fail(false,
                           "the program needs MPICH's %s, and Verbatim's is not in %s. Its "
                           "Fortran libraries are built only where there is a compiler",
                           name, folder);
        if (is_there && (is_forced || (is_named && needs->is_rpath)) && !preload(folder, name))
            return false;
    }
    return true;
}

static bool finds_our_library(const struct needs *needs)
{
    const char *ours = existing(library_folder(), STANDARD_LIBRARY), *found = NULL;
    char *rest = needs->search_path;
    for (const char *folder; !found && (folder = strsep(&rest, ":"));)
        found = existing(folder, STANDARD_LIBRARY);
    return !ours || (found && strcmp(found, ours) == 0);
}

// Its C library has been libmpi.so.40 since version 3, and libmpi.so.20 in version 2.
static const char *open_mpi_library(const struct needs *needs)
{
    static const char *const starts[] = {"libmpi.so.20", "libmpi.so.40", "libmpi.so.80",
                                         "libmpi_mpifh.so", "libmpi_usempi"};
    for (char **name = needs->libraries; name && *name; name++)
        for (size_t index = 0; index < VB_LENGTH(starts); index++)
            if (strncmp(*name, starts[index], strlen(starts[index])) == 0)
                return *name;
    return NULL;
}

static bool names_mpich(const struct needs *needs)
{
    for (size_t index = 0; index < VB_LENGTH(mpich_libraries); index++)
        if (names(needs, mpich_libraries[index]))
            return true;
    return false;
}

bool abi_prepare(const char *file, const char *abi)
{
    struct needs needs = {0};
    if (elf_read_needs(file, &needs) && !names(&needs, STANDARD_LIBRARY) && !names_mpich(&needs)) {
        elf_ask_loader(file, &needs);
        needs.is_rpath = true; // The library that needs MPI may have one.
    }
    if (open_mpi_library(&needs))
        return vb_fail(false,
                       "%s is linked to Open MPI's own ABI (%s), which Verbatim does not "
                       "have. Compile it again with Verbatim's mpicc, or use a build for "
                       "MPICH",
                       file, open_mpi_library(&needs));
    if (names_mpich(&needs) || strcmp(abi, "mpich") == 0)
        return use_mpich_abi(&needs, !names_mpich(&needs));
    if (names(&needs, STANDARD_LIBRARY) || strcmp(abi, "standard") == 0)
        return finds_our_library(&needs) || preload(library_folder(), STANDARD_LIBRARY);
    return true;
}
