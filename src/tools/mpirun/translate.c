#include "tools/mpirun/translate.h"
#include "tools/mpirun/loop.h"
#include "tools/mpirun/plan.h"
#include "util/memory.h"
#include <stdio.h>
#include <string.h>

#define FIRST_PORT 1024 // Open MPI's default.
#define LAST_PORT 65535

enum origin { NOWHERE, ENVIRONMENT, COMMAND_LINE };

struct value {
    const char *text; // "" if there is none.
    enum origin origin;
};

static char **noted, **added;
static char *const *exported;

void translate_note(const char *prefix, const char *name, const char *value)
{
    append_text(&noted, vb_format("%s%s=%s", prefix, name, value));
}

static const char *last_in(char *const *list, const char *name)
{
    const char *found = NULL;
    for (size_t length = strlen(name); list && *list; list++)
        if (strncmp(*list, name, length) == 0 && (*list)[length] == '=')
            found = *list + length + 1;
    return found;
}

static struct value value_of(const char *name)
{
    const char *text = last_in(noted, name) ?: last_in(exported, name);
    if (text)
        return (struct value){text, COMMAND_LINE};
    text = getenv(name);
    return text && *text ? (struct value){text, ENVIRONMENT} : (struct value){"", NOWHERE};
}

// One from the command line overrides an earlier translation.
static void set(const char *name, enum origin origin, const char *text)
{
    if (origin > value_of(name).origin && (origin == COMMAND_LINE || !last_in(added, name)))
        append_text(&added, vb_format("%s=%s", name, text));
}

static void translate_interfaces(void)
{
    static const char *const lists[] = {"HYDRA_IFACE", "I_MPI_HYDRA_IFACE",
                                        "OMPI_MCA_btl_tcp_if_include"};
    enum origin included = NOWHERE;
    for (size_t at = 0; at < VB_LENGTH(lists); at++) {
        struct value list = value_of(lists[at]);
        set("VERBATIM_TCP_INTERFACES", list.origin, list.text);
        included = vb_max(included, list.origin);
    }

    struct value excluded = value_of("OMPI_MCA_btl_tcp_if_exclude");
    char *list = vb_alloc_zeroed(2 * strlen(excluded.text) + 2, 1), *end = list;
    for (const char *name = excluded.text; *(name += strspn(name, ",")); name += strcspn(name, ","))
        end += sprintf(end, "%s^%.*s", *list ? "," : "", (int)strcspn(name, ","), name);
    if (excluded.origin > included)
        set("VERBATIM_TCP_INTERFACES", excluded.origin, list);
    free(list);
}

// The number that `text` starts with, which `after` must follow.
static long port_in(const char *name, const char *text, const char *after, char **end)
{
    long number = strtol(text, end, 10);
    if (*end == text || number < 0 || number > LAST_PORT ||
        !(*after ? strspn(*end, after) : !**end))
        quit(2, "%s is \"%s\", but must be %s up to %d.", name, value_of(name).text,
             strstr(name, "_v4") ? "a number" : "LOW:HIGH, with ports", LAST_PORT);
    return number;
}

static void set_ports(enum origin origin, long first, long last)
{
    char range[48];
    snprintf(range, sizeof range, "%ld-%ld", first, last);
    if (first > 0) // 0 leaves the port to the kernel.
        set("VERBATIM_TCP_PORTS", origin, range);
}

static long number_or(const char *name, long otherwise)
{
    return *value_of(name).text ? port_in(name, value_of(name).text, "", &(char *){0}) : otherwise;
}

static void translate_ports(void)
{
    const char *least = "OMPI_MCA_btl_tcp_port_min_v4", *count = "OMPI_MCA_btl_tcp_port_range_v4";
    long first = number_or(least, FIRST_PORT);
    set_ports(vb_max(value_of(least).origin, value_of(count).origin), first,
              vb_min(first + number_or(count, LAST_PORT) - 1, LAST_PORT));

    static const char *const ranges[] = {"MPIR_CVAR_CH3_PORT_RANGE", "MPIR_CVAR_PORT_RANGE",
                                         "MPICH_PORT_RANGE", "MPIEXEC_PORT_RANGE"};
    for (size_t at = 0; at < VB_LENGTH(ranges); at++) {
        struct value range = value_of(ranges[at]);
        if (!*range.text)
            continue;
        char *end;
        first = port_in(ranges[at], range.text, ":", &end);
        set_ports(range.origin, first, port_in(ranges[at], end + 1, "", &end));
    }
}

// Whether one of Open MPI's lists of components leaves any of these in. A ^ negates all of it.
static bool allows(const char *list, const char *const *components)
{
    bool excludes = *list == '^', is_named = false;
    for (list += excludes; *(list += strspn(list, ",")); list += strcspn(list, ","))
        for (const char *const *name = components; *name; name++)
            is_named |= strcspn(list, ",") == strlen(*name) && !strncmp(list, *name, strlen(*name));
    return is_named != excludes;
}

#define ALLOWS(list, ...) allows(list, (const char *const[]){__VA_ARGS__, NULL})

// Only what plainly asks for TCP gets it. Open MPI's messages bypass its BTLs where UCX carries
// them, so that "--mca btl ^openib" alone is a common way to ask for verbs.
static void translate_transport(void)
{
    struct value btl = value_of("OMPI_MCA_btl"), pml = value_of("OMPI_MCA_pml");
    bool may_bypass = *pml.text
                          ? ALLOWS(pml.text, "ucx") || (*pml.text != '^' && ALLOWS(pml.text, "cm"))
                          : *btl.text == '^';
    if (*btl.text && !may_bypass && ALLOWS(btl.text, "tcp") && !ALLOWS(btl.text, "openib"))
        set("VERBATIM_TRANSPORT", btl.origin, ALLOWS(btl.text, "vader", "sm") ? "shm,tcp" : "tcp");
}

char **translate_variables(char *const *given)
{
    exported = given;
    translate_interfaces();
    translate_ports();
    translate_transport();
    return added;
}
