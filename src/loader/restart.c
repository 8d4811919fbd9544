#include "loader/restart.h"
#include "loader/elf.h"
#include "loader/environment.h"
#include "loader/loader.h"
#include "loader/redirect.h"
#include "loader/system.h"
#include "loader/text.h"

enum {
    TLS_FOR_AUDITOR = 288, // What glibc sets aside for an auditor's libraries, which we lack.
    LEAST_SPARE_TLS = 1664,
    MOST_TLS_MODULES = 14, // glibc's DTV_SURPLUS.
    LONGEST_VARIABLE = 128 * VB_KIB,
    LONGEST_COMMAND = 6 * VB_MIB,
};

#if defined(__x86_64__)
enum { TLS_ALIGNMENT = 64, OLD_GLIBC_LOSES_REGISTERS = false };
#else
enum { TLS_ALIGNMENT = 16, OLD_GLIBC_LOSES_REGISTERS = true };
#endif

static uint64_t tls_bytes, static_tls_bytes, tls_modules;
static bool has_recursive_malloc;

// The program's own arguments lack those that ld.so took, if it was run as a command.
static char **read_command(void)
{
    char *text = allocate(LONGEST_COMMAND);
    long fd = open_to_read("/proc/self/cmdline"), size = 0, got = -1;
    while (text && (got = SYSTEM(read, fd, text + size, LONGEST_COMMAND - size)) > 0)
        size += got;
    SYSTEM(close, fd);
    char **words = got == 0 ? allocate((size_t)(size + 1) * sizeof *words) : NULL;
    for (long at = 0, count = 0; words && at < size; at += (long)length_of(text + at) + 1)
        words[count++] = text + at;
    return words;
}

static bool sets_same_variable(const char *one, const char *other)
{
    for (; *one && *one == *other; one++, other++)
        if (*one == '=')
            return true;
    return false;
}

static void restart_with(char **changes, size_t count)
{
    static char program[PATH_MAX];
    size_t most = count + 1;
    for (char **entry = initial_environment; *entry; entry++)
        most++;
    char **command = read_command(), **environment = allocate(most * sizeof(char *));
    if (!command || !environment ||
        SYSTEM(readlinkat, AT_FDCWD, "/proc/self/exe", program, sizeof program - 1) < 0)
        return;
    char **next = environment;
    for (char **entry = initial_environment; *entry; entry++) {
        bool is_changed = false;
        for (size_t index = 0; index < count; index++)
            is_changed |= sets_same_variable(*entry, changes[index]);
        if (!is_changed)
            *next++ = *entry;
    }
    for (size_t index = 0; index < count; index++)
        *next++ = changes[index];
    SYSTEM(execve, program, command, environment);
}

// valgrind would not follow.
static bool may_restart(void)
{
    return !after_first(value_of("LD_PRELOAD"), "/vgpreload_");
}

static char *begin_list(const char *name)
{
    char *list = allocate(LONGEST_VARIABLE);
    if (list)
        APPEND(list, LONGEST_VARIABLE, name, "=");
    return list;
}

static void extend_list(char *list, const char *item, const char *ending)
{
    if (*item)
        APPEND(list, LONGEST_VARIABLE, *after_first(list, "=") ? ":" : "", item, ending);
}

static void restart_with_tls(uint64_t spare)
{
    char *tunables = begin_list("GLIBC_TUNABLES"), digits[24];
    if (!tunables)
        return;
    extend_list(tunables, value_of("GLIBC_TUNABLES"), "");
    extend_list(tunables, VB_LOADER_TLS_TUNABLE, number_text(digits, spare));
    if (length_of(tunables) < LONGEST_VARIABLE - 1) // Cut short, it would restart for ever.
        restart_with(&tunables, 1);
}

// Only preloading outranks an RPATH. Profiling libraries are preloaded too, to keep their place.
static void preload_against_rpath(char *preload, const struct link_map *first)
{
    struct elf_facts file;
    bool has_rpath = false;
    const struct link_map *last_ours = NULL;
    for (const struct link_map *map = first; map; map = map->l_next) {
        elf_read(map == first ? "/proc/self/exe" : map->l_name, &file);
        has_rpath |= file.has_rpath;
        last_ours = abi_at(map->l_name) ? map : last_ours;
    }
    for (const struct link_map *map = first; has_rpath && last_ours && map != last_ours;) {
        map = map->l_next;
        if (abi_at(map->l_name) || elf_has_symbol(map->l_name, "PMPI_") ||
            elf_has_symbol(map->l_name, "pmpi_"))
            extend_list(preload, map->l_name, "");
    }
}

static bool uses_mpi(const struct link_map *program)
{
    for (const struct link_map *map = program; map; map = map->l_next)
        if (abi_at(map->l_name))
            return true;
    return false;
}

static void restart_unaudited(const struct link_map *map)
{
    char *path = begin_list("LD_LIBRARY_PATH"), *preload = begin_list("LD_PRELOAD");
    char *old_preload = begin_list(VB_LOADER_SAVED "LD_PRELOAD");
    char *old_audit = begin_list(VB_LOADER_SAVED "LD_AUDIT");
    if (!path || !preload || !old_preload || !old_audit)
        return;
    // The standard ABI's own folder may hold any other library, so this one has a link.
    for (const struct abi *abi = abis; abi < abis + ABI_COUNT; abi++)
        extend_list(path, library_folder(), *abi->folder ? abi->folder : "/verbatim/standard");
    extend_list(old_preload, value_of("LD_PRELOAD"), "");
    extend_list(old_audit, value_of("LD_AUDIT"), "");
    extend_list(path, value_of("LD_LIBRARY_PATH"), "");
    extend_list(preload, value_of("LD_PRELOAD"), "");
    while (map->l_prev)
        map = map->l_prev;
    preload_against_rpath(preload, map);
    leave_ld_audit();
    restart_with((char *[]){path, preload, old_preload, old_audit}, uses_mpi(map) ? 4 : 2);
}

// The last setting counts.
static uint64_t spare_tls(void)
{
    uint64_t bytes = VB_LOADER_DEFAULT_TLS;
    for (const char *rest = value_of("GLIBC_TUNABLES");
         (rest = after_first(rest, VB_LOADER_TLS_TUNABLE));)
        bytes = number_at(rest);
    return bytes;
}

// All TLS counts, as it would without an auditor: others may reach a library's as static TLS.
void restart_check_library(const struct link_map *library, bool is_glibc_old)
{
    struct elf_facts file;
    if (!after_first(library->l_name, "/") || !elf_read(library->l_name, &file) || !file.tls_size ||
        !may_restart())
        return;
    tls_modules++;
    tls_bytes += file.tls_size + file.tls_alignment;
    static_tls_bytes += file.needs_static_tls ? file.tls_size : 0;
    bool may_lack_tunable = is_glibc_old && static_tls_bytes > LEAST_SPARE_TLS;
    // Dynamic TLS comes from malloc. libc's is static, but not every linker says so.
    has_recursive_malloc |=
        file.has_malloc_and_tls && !file.needs_static_tls && !after(file.soname, "libc.so.");
    if (may_lack_tunable || (file.needs_static_tls && file.tls_alignment > TLS_ALIGNMENT))
        restart_unaudited(library);
    else if (tls_bytes + VB_LOADER_DEFAULT_TLS > spare_tls() + TLS_FOR_AUDITOR)
        restart_with_tls(tls_bytes + VB_LOADER_DEFAULT_TLS + VB_LOADER_TLS_ROOM);
}

// It splits its options at spaces, and gives up if the file is missing.
static void restart_valgrind(void)
{
    static char file[PATH_MAX];
    const char *given = value_of("VALGRIND_OPTS");
    JOIN(file, library_folder(), "/verbatim/loader.supp");
    char *options = begin_list("VALGRIND_OPTS");
    if (options && !after_first(given, file) && !after_first(file, " ") &&
        SYSTEM(faccessat, AT_FDCWD, file, R_OK) == 0 &&
        APPEND(options, LONGEST_VARIABLE, given, " --suppressions=", file))
        restart_with(&options, 1);
}

void restart_check_program(const struct link_map *program, bool is_glibc_old)
{
    if (same(base_name(program_path()), "valgrind"))
        restart_valgrind();
    if (may_restart() && (tls_modules > MOST_TLS_MODULES || has_recursive_malloc ||
                          (is_glibc_old && (uses_mpi(program) || OLD_GLIBC_LOSES_REGISTERS))))
        restart_unaudited(program);
}
