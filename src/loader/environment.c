#include "loader/environment.h"
#include "loader/loader.h"
#include "loader/text.h"
#include <link.h>

char **initial_arguments, **initial_environment;

// glibc gives a constructor the arguments of main.
__attribute__((constructor)) static void remember(VB_UNUSED int count, char **arguments,
                                                  char **environment)
{
    initial_arguments = arguments;
    initial_environment = environment;
}

char *value_of(const char *name)
{
    for (char **entry = initial_environment; *entry; entry++) {
        const char *rest = after(*entry, name);
        if (rest && *rest == '=')
            return (char *)rest + 1;
    }
    return "";
}

// The kernel's auxiliary vector follows the environment.
const char *program_path(void)
{
    char **end = initial_environment;
    while (*end)
        end++;
    for (const ElfW(auxv_t) *entry = (void *)(end + 1); entry->a_type != AT_NULL; entry++)
        if (entry->a_type == AT_EXECFN)
            return (const char *)entry->a_un.a_val;
    return "";
}

char *find_own_entry(size_t *length)
{
    for (char *entry = value_of("LD_AUDIT"), *next = entry; *next; next++) {
        const char *end = after(next, VB_LOADER_FILE);
        if (end && (!*end || *end == ':')) {
            *length = (size_t)(end - entry);
            return entry;
        }
        if (*next == ':')
            entry = next + 1;
    }
    return NULL;
}

// The value shrinks in place, since the list of variables must keep its length.
void leave_ld_audit(void)
{
    size_t length;
    for (char *entry; (entry = find_own_entry(&length));) {
        const char *rest = entry + length + (entry[length] == ':');
        while (*entry)
            *entry++ = *rest ? *rest++ : '\0';
    }
    // An old glibc takes even an empty value for an auditor, so the name becomes NO_AUDIT.
    for (char **entry = initial_environment; *entry; entry++)
        if (same(*entry, "LD_AUDIT=")) {
            (*entry)[0] = 'N';
            (*entry)[1] = 'O';
        }
}
