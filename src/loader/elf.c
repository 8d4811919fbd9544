#include "loader/elf.h"
#include "loader/system.h"
#include "loader/text.h"
#include <link.h>

struct image {
    const char *bytes;
    uint64_t size;
};

// NULL unless the file holds it all.
static const void *part(const struct image *image, uint64_t offset, uint64_t size)
{
    return offset <= image->size && size <= image->size - offset ? image->bytes + offset : NULL;
}

// The first of its type that does not end before `address`.
static const ElfW(Phdr) * find_segment(const struct image *image, uint32_t type, uint64_t address)
{
    const ElfW(Ehdr) *header = part(image, 0, sizeof *header);
    if (!header || !after(image->bytes, ELFMAG) || header->e_phentsize != sizeof(ElfW(Phdr)))
        return NULL;
    const ElfW(Phdr) *segments = part(image, header->e_phoff, header->e_phnum * sizeof *segments);
    for (int index = 0; segments && index < header->e_phnum; index++)
        if (segments[index].p_type == type &&
            address < segments[index].p_vaddr + segments[index].p_memsz)
            return &segments[index];
    return NULL;
}

// Of an entry of the dynamic section, or 0.
static uint64_t dynamic_value(const struct image *image, int64_t tag)
{
    const ElfW(Phdr) *segment = find_segment(image, PT_DYNAMIC, 0);
    const ElfW(Dyn) *entries = segment ? part(image, segment->p_offset, segment->p_filesz) : NULL;
    size_t count = entries ? segment->p_filesz / sizeof *entries : 0;
    for (size_t index = 0; index < count && entries[index].d_tag != DT_NULL; index++)
        if (entries[index].d_tag == tag)
            return entries[index].d_un.d_val;
    return 0;
}

// By its address in memory.
static const void *loaded_part(const struct image *image, uint64_t address, uint64_t size)
{
    const ElfW(Phdr) *segment = find_segment(image, PT_LOAD, address);
    return segment ? part(image, segment->p_offset + address - segment->p_vaddr, size) : NULL;
}

// NULL beyond the table of strings.
static const char *string_at(const struct image *image, uint64_t offset)
{
    uint64_t size = dynamic_value(image, DT_STRSZ);
    const char *table = loaded_part(image, dynamic_value(image, DT_STRTAB), size);
    return table && offset < size && !table[size - 1] ? table + offset : NULL;
}

// By GNU's hash table, which lists the symbols that the file defines. After its header and a filter
// come buckets, each with its first symbol, and then each symbol's hash: odd for a bucket's last.
static bool defines(const struct image *image, const char *name)
{
    uint32_t hash = 5381;
    for (const char *next = name; *next; next++)
        hash = hash * 33 + (unsigned char)*next;
    uint64_t table = dynamic_value(image, DT_GNU_HASH), symbols = dynamic_value(image, DT_SYMTAB);
    const struct {
        uint32_t buckets, first_symbol, filter_words, shift;
    } *header = table ? loaded_part(image, table, sizeof *header) : NULL;
    if (!header || !header->buckets)
        return false;
    uint64_t buckets = table + sizeof *header + header->filter_words * sizeof(ElfW(Addr));
    uint64_t hashes = buckets + ((uint64_t)header->buckets - header->first_symbol) * sizeof hash;
    const uint32_t *first =
        loaded_part(image, buckets + hash % header->buckets * sizeof hash, sizeof hash);
    for (uint64_t index = first ? *first : 0; index; index++) {
        const ElfW(Sym) *symbol =
            loaded_part(image, symbols + index * sizeof *symbol, sizeof *symbol);
        const char *found = symbol ? string_at(image, symbol->st_name) : NULL;
        if (found && same(found, name))
            return true;
        const uint32_t *its_hash = loaded_part(image, hashes + index * sizeof hash, sizeof hash);
        if (!its_hash || *its_hash & 1)
            break;
    }
    return false;
}

// Empty if it cannot be read.
static struct image map_file(const char *path)
{
    long fd = open_to_read(path);
    if (fd < 0)
        return (struct image){NULL, 0};
    long size = SYSTEM(lseek, fd, 0, SEEK_END);
    long address = SYSTEM(mmap, NULL, size, PROT_READ, MAP_PRIVATE, fd);
    SYSTEM(close, fd);
    return (struct image){(const char *)address, address < 0 ? 0 : (uint64_t)size};
}

static void unmap_file(const struct image *image)
{
    if (image->size)
        SYSTEM(munmap, image->bytes, image->size);
}

bool elf_read(const char *path, struct elf_facts *facts)
{
    struct image image = map_file(path);
    const char *soname = string_at(&image, dynamic_value(&image, DT_SONAME));
    JOIN(facts->soname, soname ? soname : "");
    const ElfW(Phdr) *tls = find_segment(&image, PT_TLS, 0);
    facts->tls_size = tls ? tls->p_memsz : 0;
    facts->tls_alignment = tls ? tls->p_align : 0;
    facts->needs_static_tls = dynamic_value(&image, DT_FLAGS) & DF_STATIC_TLS;
    facts->has_malloc_and_tls = tls && defines(&image, "malloc");
    facts->has_rpath = dynamic_value(&image, DT_RPATH) && !dynamic_value(&image, DT_RUNPATH);
    unmap_file(&image);
    return soname;
}

bool elf_has_symbol(const char *path, const char *start)
{
    struct image image = map_file(path);
    const char *table = string_at(&image, 0);
    uint64_t size = table ? dynamic_value(&image, DT_STRSZ) : 0, offset = 0;
    while (offset < size && !after(table + offset, start))
        offset += length_of(table + offset) + 1;
    unmap_file(&image);
    return offset < size;
}
