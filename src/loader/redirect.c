#include "loader/redirect.h"
#include "loader/elf.h"
#include "loader/environment.h"
#include "loader/loader.h"
#include "loader/system.h"
#include "loader/text.h"

const struct abi abis[ABI_COUNT] = {
    [MPICH] = {"mpich", "/verbatim/mpich", "libmpi.so.12", "libmpi"},
    [OPENMPI] = {"openmpi", "/verbatim/openmpi", "libmpi.so.40", "libmpi"},
    // It may share /usr/lib with another MPI.
    [STANDARD] = {"standard", "", "libmpi_abi.so.1", "libmpi_abi.so."},
};

static char folder[PATH_MAX];
static const struct abi *chosen;

bool redirect_start(void)
{
    size_t length;
    const char *entry = find_own_entry(&length);
    if (!entry || length >= sizeof folder)
        return false;
    APPEND(folder, length - length_of(VB_LOADER_FILE) + 1, entry);
    for (const struct abi *abi = abis; abi < abis + ABI_COUNT; abi++)
        if (same(value_of(VB_LOADER_ABI_VARIABLE), abi->name))
            chosen = abi;
    return true;
}

const char *library_folder(void)
{
    return folder;
}

const struct abi *abi_at(const char *path)
{
    const char *below = after(path, folder);
    for (const struct abi *abi = abis; below && abi < abis + ABI_COUNT; abi++) {
        const char *slash = after(below, abi->folder);
        if (slash && slash + 1 == base_name(path) && after(slash + 1, abi->start))
            return abi;
    }
    return NULL;
}

// A name without a version does not tell the ABI.
static const char *find_ours(const char *name)
{
    static char path[PATH_MAX];
    for (const struct abi *abi = abis; abi < abis + ABI_COUNT; abi++)
        if (after(name, abi->start) && after_first(name, ".so.") &&
            JOIN(path, folder, abi->folder, "/", name) &&
            SYSTEM(faccessat, AT_FDCWD, path, F_OK) == 0)
            return path;
    return NULL;
}

// Not libmpir, libmpiP or libmpi_java. An MPI's other libraries all need its C library.
static bool is_c_library(const char *soname)
{
    return after(soname, "libmpi.so.") || after(soname, "libmpich.so.") ||
           after(soname, "libmpi_abi.so.");
}

const char *without_unused_cxx(const char *name, const struct link_map *requester)
{
    if (!after(name, "libmpicxx.so.") && !after(name, "libmpichcxx.so."))
        return name;
    for (const struct link_map *map = requester; map; map = map->l_next) {
        const char *file = *map->l_name ? map->l_name : "/proc/self/exe";
        if (elf_has_symbol(file, "_ZN3MPI") || elf_has_symbol(file, "_ZNK3MPI"))
            return name;
    }
    return abis[MPICH].library;
}

const char *redirect(const char *name, bool is_candidate, const char **lacking)
{
    static struct elf_facts file;
    const char *wanted = base_name(name);
    *lacking = NULL;
    if (!after(wanted, "libmpi"))
        return NULL;
    bool is_there = wanted != name && elf_read(name, &file);
    if (chosen && same(wanted, "libmpi.so"))
        wanted = chosen->library;
    else if (is_there && *file.soname)
        wanted = file.soname;
    else if (is_candidate)
        return NULL;
    const char *ours = find_ours(wanted);
    if (!ours && is_there && is_c_library(wanted))
        *lacking = wanted;
    return ours;
}
