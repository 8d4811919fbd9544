#include "checker/static_variables.h"
#include "util/imports.h"
#include "util/memory.h"
#include <ctype.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct static_variable {
    uintptr_t start, end;
    const char *name;
};

// Its file is read when an address first falls in it.
struct loaded_object {
    struct vb_interval range;
    uintptr_t bias;
    size_t head_size; // Of its first segment.
    char *path;       // NULL once it has been read.
    char *file;
    size_t file_size, count;
    struct static_variable *variables; // In order, and apart.
};

static struct vb_intervals objects;
static struct vb_loads loads_seen;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static int add_object(struct dl_phdr_info *loaded, VB_UNUSED size_t size, VB_UNUSED void *unused)
{
    struct loaded_object *object = VB_NEW(struct loaded_object);
    for (int at = 0; at < loaded->dlpi_phnum; at++) {
        const Elf64_Phdr *segment = &loaded->dlpi_phdr[at];
        if (segment->p_type != PT_LOAD)
            continue;
        if (!object->range.end) {
            object->range.start = loaded->dlpi_addr + segment->p_vaddr;
            object->head_size = segment->p_flags & PF_R ? segment->p_filesz : 0;
        }
        object->range.end = loaded->dlpi_addr + segment->p_vaddr + segment->p_memsz;
    }
    object->bias = loaded->dlpi_addr;
    object->path = vb_format("%s", *loaded->dlpi_name ? loaded->dlpi_name : "/proc/self/exe");
    vb_intervals_add(&objects, &object->range);
    return 0;
}

static void list_objects(void)
{
    while (objects.root) {
        struct loaded_object *object = VB_CONTAINER(objects.root, struct loaded_object, range);
        vb_intervals_remove(&objects, &object->range);
        if (object->file)
            munmap(object->file, object->file_size);
        free(object->variables);
        free(object->path);
        free(object);
    }
    dl_iterate_phdr(add_object, NULL);
}

// The path may lead to another file by now. The head has the build's id and the segments' sizes.
__attribute__((no_sanitize_address)) static bool map_file(struct loaded_object *object)
{
    int fd = open(object->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    object->file_size = (size_t)vb_max(lseek(fd, 0, SEEK_END), 0);
    char *file = mmap(NULL, object->file_size, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    object->file = file == MAP_FAILED ? NULL : file;
    size_t head = (size_t)vb_min((int64_t)object->head_size, 64 * VB_KIB), same = 0;
    if (!object->file || head < sizeof(Elf64_Ehdr) || head > object->file_size)
        return false;
    // Not memcmp(), in which a sanitizer would object to the gaps between constants.
    while (same < head && file[same] == ((const char *)object->range.start)[same])
        same++;
    return same == head;
}

static bool is_in_file(const struct loaded_object *object, uint64_t offset, uint64_t size)
{
    return offset <= object->file_size && size <= object->file_size - offset;
}

// NULL if there is no such section in the file.
static const Elf64_Shdr *section_of(const struct loaded_object *object, size_t index)
{
    const Elf64_Ehdr *header = (const void *)object->file;
    if (index >= header->e_shnum ||
        !is_in_file(object, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr)))
        return NULL;
    const Elf64_Shdr *section = (const Elf64_Shdr *)(object->file + header->e_shoff) + index;
    return section->sh_type == SHT_NOBITS ||
                   is_in_file(object, section->sh_offset, section->sh_size)
               ? section
               : NULL;
}

static const char *text_at(const struct loaded_object *object, size_t table, size_t offset)
{
    const Elf64_Shdr *texts = section_of(object, table);
    if (!texts || texts->sh_type != SHT_STRTAB || offset >= texts->sh_size ||
        object->file[texts->sh_offset + texts->sh_size - 1])
        return "";
    return object->file + texts->sh_offset + offset;
}

// A section with a name of its own is how the linker is made to gather variables into an array.
static bool is_plain_section(const struct loaded_object *object, size_t index)
{
    static const char *const plain[] = {".bss",  ".data",  ".rodata", ".data.rel.ro",
                                        ".lbss", ".ldata", ".lrodata"};
    const Elf64_Shdr *section = section_of(object, index);
    size_t names = ((const Elf64_Ehdr *)object->file)->e_shstrndx;
    for (size_t at = 0; section && at < VB_LENGTH(plain); at++)
        if (strcmp(text_at(object, names, section->sh_name), plain[at]) == 0)
            return true;
    return false;
}

static void add_symbols(struct loaded_object *object, const Elf64_Shdr *table)
{
    const Elf64_Sym *symbols = (const void *)(object->file + table->sh_offset);
    size_t count = table->sh_size / sizeof *symbols;
    object->variables =
        vb_realloc(object->variables, object->count + count, sizeof *object->variables);
    for (const Elf64_Sym *symbol = symbols; symbol < symbols + count; symbol++) {
        int type = ELF64_ST_TYPE(symbol->st_info);
        if ((type != STT_OBJECT && type != STT_NOTYPE) ||
            !is_plain_section(object, symbol->st_shndx))
            continue;
        const char *name = text_at(object, table->sh_link, symbol->st_name);
        uintptr_t start = object->bias + symbol->st_value;
        // Arm's assemblers mark where data begins with "$d".
        if (*name && *name != '$')
            object->variables[object->count++] =
                (struct static_variable){start, start + symbol->st_size, name};
    }
}

// By start, and then the largest first.
static int compare(const void *one_, const void *other_)
{
    const struct static_variable *one = one_, *other = other_;
    if (one->start != other->start)
        return one->start < other->start ? -1 : 1;
    return (one->end < other->end) - (one->end > other->end);
}

// Symbols that overlap are one variable. One of no size may be where an array of variables begins,
// or a whole section, so the variable that it points into is left out.
static void merge(struct loaded_object *object)
{
    struct static_variable *all = object->variables;
    size_t kept = 0;
    qsort(all, object->count, sizeof *all, compare);
    for (size_t at = 0; at < object->count;) {
        struct static_variable whole = all[at];
        bool is_certain = true;
        do {
            is_certain &= all[at].end > all[at].start;
            whole.end = all[at].end > whole.end ? all[at].end : whole.end;
        } while (++at < object->count && all[at].start < whole.end);
        if (is_certain)
            all[kept++] = whole;
    }
    object->count = kept;
}

static void read_variables(struct loaded_object *object)
{
    const Elf64_Shdr *section;
    if (map_file(object))
        for (size_t at = 0; (section = section_of(object, at)); at++)
            if (section->sh_type == SHT_SYMTAB || section->sh_type == SHT_DYNSYM)
                add_symbols(object, section);
    if (object->count)
        merge(object);
    free(object->path);
    object->path = NULL;
}

static int compare_address(const void *address_, const void *variable_)
{
    const struct static_variable *variable = variable_;
    uintptr_t address = *(const uintptr_t *)address_;
    return (address >= variable->end) - (address < variable->start);
}

static const struct static_variable *variable_at(uintptr_t address)
{
    struct vb_loads loads = vb_loads();
    if (loads.added != loads_seen.added || loads.removed != loads_seen.removed)
        list_objects();
    loads_seen = loads;
    struct vb_interval *range = vb_intervals_holding(&objects, address, address + 1, NULL);
    if (!range)
        return NULL;
    struct loaded_object *object = VB_CONTAINER(range, struct loaded_object, range);
    if (object->path)
        read_variables(object);
    return object->count ? bsearch(&address, object->variables, object->count,
                                   sizeof *object->variables, compare_address)
                         : NULL;
}

// Compilers write x as x.1 or main.x in a function, __m_MOD_x in a module, and _ZL1x in C++.
static void describe(const struct static_variable *variable, struct vb_allocation *found)
{
    const char *name = variable->name, *dot = name + strcspn(name, ".@");
    const char *in_module = *name == '_' ? strstr(name, "_MOD_") : NULL;
    if (in_module)
        name = in_module + strlen("_MOD_");
    else if (strncmp(name, "_ZL", 3) == 0)
        name += 3 + strspn(name + 3, "0123456789");
    else if (*dot == '.' && isalpha((unsigned char)dot[1]) && !strstr(dot, ".lto_priv."))
        name = dot + 1;
    *found = (struct vb_allocation){variable->start, variable->end, .what = "the variable "};
    size_t room = sizeof found->what - strlen(found->what) - 1;
    strncat(found->what, name, (size_t)vb_min((int64_t)strcspn(name, ".@"), (int64_t)room));
}

bool vb_static_variable_find(uintptr_t address, struct vb_allocation *found)
{
    pthread_mutex_lock(&lock);
    const struct static_variable *variable = variable_at(address);
    if (variable)
        describe(variable, found);
    pthread_mutex_unlock(&lock);
    return variable;
}
