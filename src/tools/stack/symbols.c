#include "tools/stack/symbols.h"
#include "boot/common.h"
#include "boot/wire.h"
#include "tools/stack/modules.h"
#include "util/map.h"
#include "util/memory.h"
#include <dwarf.h>
#include <inttypes.h>
#include <string.h>

enum { MOST_INLINED = 32, LONGEST_NAME = 120 };

char *__cxa_demangle(const char *name, char *buffer, size_t *size, int *status); // libstdc++'s

// By path. A host's ranks map the same files, whose debug information can take seconds to read.
static struct vb_map first_modules;

// The functions at an address, the outermost first.
struct nesting {
    Dwarf_Die functions[MOST_INLINED];
    int count;
};

static void print_name(struct vb_bytes *text, const char *name)
{
    char *plain = strncmp(name, "_Z", 2) == 0 ? __cxa_demangle(name, NULL, NULL, NULL) : NULL;
    name = plain ?: name;
    size_t length = strcspn(name, "@"); // A symbol's version follows.
    vb_bytes_print(text, "%.*s%s", (int)vb_min(length, LONGEST_NAME), name,
                   length > LONGEST_NAME ? "..." : "");
    free(plain);
}

static const char *text_attribute(Dwarf_Die *entry, int name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(entry, name, &attribute));
}

static Dwarf_Word number_attribute(Dwarf_Die *entry, int name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    dwarf_formudata(dwarf_attr(entry, name, &attribute), &number);
    return number;
}

// Only C++'s linkage names say more than the plain ones.
static const char *name_of(Dwarf_Die *function)
{
    const char *linked = text_attribute(function, DW_AT_linkage_name);
    return linked && strncmp(linked, "_Z", 2) == 0 ? linked : text_attribute(function, DW_AT_name);
}

// dwarf_getscopes() does not look into namespaces, modules or a Fortran procedure's inner ones.
static bool find_functions(Dwarf_Die *parent, Dwarf_Addr address, struct nesting *nesting)
{
    Dwarf_Die child;
    for (int end = dwarf_child(parent, &child); !end; end = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);
        bool holds = dwarf_haspc(&child, address) == 1;
        if (holds && (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine) &&
            nesting->count < MOST_INLINED)
            nesting->functions[nesting->count++] = child;
        bool may_hold = tag == DW_TAG_namespace || tag == DW_TAG_module ||
                        tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block;
        if (((holds || may_hold) && find_functions(&child, address, nesting)) || holds)
            return true;
    }
    return false;
}

// clang writes no table of addresses, without which libdw before 0.191 finds no unit.
static Dwarf_Die *unit_at(Dwfl_Module *module, Dwarf_Addr address, Dwarf_Addr *bias)
{
    Dwarf_Die *unit = dwfl_module_addrdie(module, address, bias);
    if (unit && dwarf_haspc(unit, address - *bias) == 1)
        return unit;
    for (unit = NULL; (unit = dwfl_module_nextcu(module, unit, bias));)
        if (dwarf_haspc(unit, address - *bias) == 1)
            break;
    return unit;
}

// As the compiler was given it.
static const char *relative_path(const char *path, Dwarf_Die *unit)
{
    const char *folder = text_attribute(unit, DW_AT_comp_dir) ?: "";
    size_t length = strlen(folder);
    return length && strncmp(path, folder, length) == 0 && path[length] == '/' ? path + length + 1
                                                                               : path;
}

static bool print_sources(struct vb_bytes *text, Dwfl_Module *module, Dwarf_Addr address)
{
    Dwarf_Addr bias;
    Dwarf_Die *unit = unit_at(module, address, &bias);
    Dwarf_Line *row = unit ? dwarf_getsrc_die(unit, address - bias) : NULL;
    const char *file = dwarf_linesrc(row, NULL, NULL);
    Dwarf_Files *files;
    int line;
    if (!file || dwarf_lineno(row, &line) != 0 || dwarf_getsrcfiles(unit, &files, NULL) != 0)
        return false;
    struct nesting nesting = {.count = 0};
    find_functions(unit, address - bias, &nesting);
    int left = nesting.count;
    do {
        Dwarf_Die *function = left ? &nesting.functions[--left] : NULL;
        print_name(text, (function ? name_of(function) : NULL)
                             ?: dwfl_module_addrname(module, address) ?: "?");
        vb_bytes_print(text, " at %s:%d\n", relative_path(file, unit), line);
        if (left) {
            file = dwarf_filesrc(files, number_attribute(function, DW_AT_call_file), NULL, NULL)
                       ?: "?";
            line = (int)number_attribute(function, DW_AT_call_line);
        }
    } while (left);
    return true;
}

// With the address that addr2line takes.
static void print_symbol(struct vb_bytes *text, Dwfl_Module *module, Dwarf_Addr address)
{
    const char *name = dwfl_module_addrname(module, address);
    Dwarf_Addr bias = 0;
    dwfl_module_getelf(module, &bias);
    if (name)
        print_name(text, name);
    vb_bytes_print(text, "%s%s+%#" PRIx64 "\n", name ? " in " : "", basename(module_path(module)),
                   address - bias);
}

static Dwarf_Addr start_of(Dwfl_Module *module)
{
    Dwarf_Addr start;
    dwfl_module_info(module, NULL, &start, NULL, NULL, NULL, NULL, NULL);
    return start;
}

const char *symbols_at(Dwfl_Module *module, Dwarf_Addr address)
{
    static struct vb_map known;
    if (!module)
        return vb_format("address 0x%" PRIx64 ", in no program or library\n", address);
    Dwfl_Module *first =
        vb_map_get_or_put(&first_modules, vb_key(vb_hash_text(module_path(module))), module);
    address += start_of(first) - start_of(module);
    struct vb_key key = {(uintptr_t)first, address};
    if (!vb_map_get(&known, key)) {
        struct vb_bytes text = {0};
        if (!print_sources(&text, first, address))
            print_symbol(&text, first, address);
        vb_map_put(&known, key, (void *)vb_bytes_text(&text));
    }
    return vb_map_get(&known, key);
}

void symbols_close(Dwfl *modules)
{
    static size_t kept;
    if (first_modules.count == kept)
        dwfl_end(modules);
    kept = first_modules.count;
}
