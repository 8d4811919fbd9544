// The calls that ld.so makes of an auditor, one at a time.
#include "loader/elf.h"
#include "loader/environment.h"
#include "loader/loader.h"
#include "loader/redirect.h"
#include "loader/refuse.h"
#include "loader/restart.h"
#include "loader/system.h"
#include "loader/text.h"
#include <linux/limits.h>

#define EXPORT __attribute__((visibility("default")))

enum { VERSION_SINCE_2_35 = 2 };

// An object's cookie is its link_map, unless its name was corrected: then this, plus one.
struct renamed {
    struct link_map *map;
    char *name_found;
    char name[PATH_MAX];
};

static const struct link_map *program;
static bool is_glibc_old;
static bool is_starting;              // The program has yet to run, and will: this is not ldd.
static bool is_adding;                // What is asked for now is a dependency.
static const struct abi *program_abi; // Its symbols outrank those of any later library.
static const char *substitute;        // For the candidate that ld.so is about to open.

// An image may lack our path, and ld.so would complain in each of its processes.
static bool starts_containers(const char *name)
{
    static const char *const runtimes[] = {"apptainer", "singularity", "run-singularity", "bwrap",
                                           "ch-run",    "shifter",     "chroot"};
    for (size_t index = 0; index < VB_LENGTH(runtimes); index++)
        if (same(name, runtimes[index]))
            return true;
    return same(after_first(name, ".sif") ?: name, "");
}

// Behind "env -i" neither we nor mpirun can reach another MPI. Verbatim's own library warns itself.
static void warn_of_empty_environment(void)
{
    char **word = initial_arguments + 1;
    if (!same(base_name(program_path()), "env") || !*word || !same(value_of("PMI_RANK"), "0") ||
        number_at(value_of("PMI_SIZE")) < 2 ||
        !(same(*word, "-i") || same(*word, "-") || same(*word, "--ignore-environment")))
        return;
    for (; *word && !after(*word, "LD_AUDIT="); word++)
        if ((elf_has_symbol(*word, "MPI_Init") || elf_has_symbol(*word, "mpi_init")) &&
            !elf_has_symbol(*word, "libmpi_abi"))
            REFUSE(false, "behind \"env -i\", ", *word,
                   " keeps its own MPI, and each rank runs as a job of one. Leave out the \"-i\"");
}

EXPORT unsigned la_version(unsigned version)
{
    if (!redirect_start()) {
        REFUSE(true, "LD_AUDIT must name the loader by a path that ends in ", VB_LOADER_FILE);
        return 0;
    }
    is_glibc_old = version < VERSION_SINCE_2_35;
    is_starting = !*value_of("LD_TRACE_LOADED_OBJECTS");
    return is_glibc_old ? version : VERSION_SINCE_2_35;
}

static struct renamed *renamed_in(uintptr_t cookie)
{
    return cookie & 1 ? (struct renamed *)(cookie - 1) : NULL;
}

static bool clashes(const char *ours, const struct link_map *map)
{
    if (!is_adding || !program_abi || abi_at(ours) == program_abi || abi_at(map->l_name))
        return false;
    REFUSE(is_starting, *map->l_name ? map->l_name : "the program", " needs the ",
           abi_at(ours)->name, " ABI (", base_name(ours), "), but the process has the ",
           program_abi->name, " ABI already. Build all its parts with one MPI");
    return true;
}

EXPORT char *la_objsearch(const char *name, uintptr_t *cookie, unsigned flag)
{
    const struct link_map *requester =
        renamed_in(*cookie) ? renamed_in(*cookie)->map : (struct link_map *)*cookie;
    const char *wanted = flag == LA_SER_ORIG ? without_unused_cxx(name, requester) : name;
    const char *lacking, *ours = redirect(wanted, flag != LA_SER_ORIG, &lacking);
    substitute = NULL;
    if (lacking)
        REFUSE(is_starting, "the program needs ", lacking,
               ", an MPI library that this Verbatim cannot stand in for. Compile the program "
               "again with Verbatim's mpicc");
    if (lacking || (ours && clashes(ours, requester)))
        return NULL;
    substitute = flag == LA_SER_ORIG ? NULL : ours;
    return (char *)(ours ? ours : name);
}

// ld.so opens our library in place of a candidate, but records the candidate's path. Debuggers
// would read the wrong file, and the library would not find its installation.
static void correct_name(struct link_map *map, uintptr_t *cookie)
{
    struct renamed *renamed = allocate(sizeof *renamed);
    if (!renamed)
        return;
    renamed->map = map;
    renamed->name_found = map->l_name;
    JOIN(renamed->name, substitute);
    map->l_name = renamed->name;
    *cookie = (uintptr_t)renamed + 1;
}

EXPORT unsigned la_objopen(struct link_map *map, Lmid_t lmid, uintptr_t *cookie)
{
    if (substitute)
        correct_name(map, cookie);
    substitute = NULL;
    if (lmid != LM_ID_BASE) // Such as another auditor.
        return 0;
    if (!program) {
        program = map;
        warn_of_empty_environment();
        if (!*value_of(VB_LOADER_ABI_VARIABLE) && starts_containers(base_name(program_path())))
            leave_ld_audit();
    } else if (is_starting) {
        program_abi = program_abi ? program_abi : abi_at(map->l_name);
        restart_check_library(map, is_glibc_old);
    }
    return 0;
}

// ld.so is about to free the name.
EXPORT unsigned la_objclose(uintptr_t *cookie)
{
    const struct renamed *renamed = renamed_in(*cookie);
    if (renamed)
        renamed->map->l_name = renamed->name_found;
    return 0;
}

EXPORT void la_activity(VB_UNUSED uintptr_t *cookie, unsigned flag)
{
    is_adding = flag == LA_ACT_ADD;
    if (flag != LA_ACT_CONSISTENT || !is_starting || !program)
        return;
    is_starting = false;
    restart_check_program(program, is_glibc_old);
}
