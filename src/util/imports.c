#include "util/imports.h"
#include "util/diagnostic.h"
#include <link.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

struct walk {
    const struct vb_import *imports, *end;
    void (*see)(const char *name);
    enum vb_redirection worst;
};

// The last segment of a type that holds an address, which is relative to the object.
static const Elf64_Phdr *segment_at(const struct dl_phdr_info *object, uint32_t type,
                                    uintptr_t address)
{
    for (const Elf64_Phdr *each = object->dlpi_phdr + object->dlpi_phnum;
         each-- > object->dlpi_phdr;)
        if (each->p_type == type && address - each->p_vaddr < each->p_memsz)
            return each;
    return NULL;
}

static bool store_unprotecting(void **entry, void *value, int protection)
{
    void *page = (void *)((uintptr_t)entry & -(uintptr_t)getpagesize());
    if (mprotect(page, 1, protection | PROT_WRITE) != 0)
        return false;
    __atomic_store_n(entry, value, __ATOMIC_RELEASE);
    return mprotect(page, 1, protection) == 0;
}

// The loader makes such an entry read-only when it has finished, and another thread may be about
// to. So the kernel is asked to store first, since it cannot crash.
static bool store_protected(void **entry, void *value)
{
    int carrier = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (carrier < 0)
        return false;
    bool is_stored = eventfd_write(carrier, (uintptr_t)value) == 0 &&
                     eventfd_read(carrier, (eventfd_t *)entry) == 0;
    close(carrier);
    return is_stored || store_unprotecting(entry, value, PROT_READ);
}

static bool store(const struct dl_phdr_info *object, uintptr_t offset, void *value)
{
    void **entry = (void **)(object->dlpi_addr + offset);
    if (segment_at(object, PT_GNU_RELRO, offset))
        return store_protected(entry, value);
    if (!(segment_at(object, PT_LOAD, offset)->p_flags & PF_W))
        return false;
    __atomic_store_n(entry, value, __ATOMIC_RELEASE);
    return true;
}

// A pointer of the object's own that starts as the function's address, unlike a slot of its GOT.
static bool is_variable(const Elf64_Rela *relocation)
{
#if defined(__aarch64__)
    return ELF64_R_TYPE(relocation->r_info) == R_AARCH64_ABS64;
#else
    return ELF64_R_TYPE(relocation->r_info) == R_X86_64_64;
#endif
}

static enum vb_redirection redirect(const struct dl_phdr_info *object, const Elf64_Rela *relocation,
                                    const Elf64_Sym *symbol, const struct vb_import *import)
{
    void **entry = (void **)(object->dlpi_addr + relocation->r_offset);
    void *target = __atomic_load_n(entry, __ATOMIC_RELAXED);
    if (target == import->hook || entry == &import->real || (target && target == import->stub))
        return VB_REDIRECTED;
    // As in the file: the loader has yet to relocate it.
    if (target != import->real &&
        (!target || (object->dlpi_addr && segment_at(object, PT_LOAD, (uintptr_t)target))))
        return VB_REDIRECTED_BUT_FOR_LOADING;
    if (target != import->real && is_variable(relocation))
        return VB_REDIRECTED;
    // Under RTLD_DEEPBIND, an object with a function of that name is bound to its own.
    void *own = (void *)(object->dlpi_addr + symbol->st_value);
    bool has_own = symbol->st_shndx != SHN_UNDEF && own != import->real && own != import->hook;
    bool is_lazy = !has_own && segment_at(object, PT_LOAD, (uintptr_t)target - object->dlpi_addr);
    // Such a `real` is a stub, which leads through this very entry.
    bool is_circular = symbol->st_shndx == SHN_UNDEF && symbol->st_value == (uintptr_t)import->real;
    if ((is_lazy || target == import->real) && !is_circular &&
        store(object, relocation->r_offset, import->hook))
        return VB_REDIRECTED;
    return vb_fail(VB_NOT_REDIRECTED, "calls of %s() by %s cannot be intercepted", import->name,
                   *object->dlpi_name ? object->dlpi_name : "the program");
}

// The value of a tag in the dynamic section, or 0.
static uintptr_t tag_of(const struct dl_phdr_info *object, int tag)
{
    for (int at = 0; at < object->dlpi_phnum; at++) {
        if (object->dlpi_phdr[at].p_type != PT_DYNAMIC)
            continue;
        const Elf64_Dyn *entry = (void *)(object->dlpi_addr + object->dlpi_phdr[at].p_vaddr);
        for (; entry->d_tag != DT_NULL; entry++)
            if (entry->d_tag == tag)
                return entry->d_un.d_val;
    }
    return 0;
}

// Only some loaders make a table's address absolute.
static void *table_of(const struct dl_phdr_info *object, int tag)
{
    uintptr_t address = tag_of(object, tag);
    return (void *)(address < object->dlpi_addr ? object->dlpi_addr + address : address);
}

static void redirect_table(const struct dl_phdr_info *object, struct walk *walk, int table,
                           int size)
{
    const Elf64_Rela *relocations = table_of(object, table);
    const Elf64_Sym *symbols = table_of(object, DT_SYMTAB);
    const char *names = table_of(object, DT_STRTAB);
    size_t count = tag_of(object, size) / sizeof *relocations;
    for (size_t at = 0; at < count && walk->worst != VB_NOT_REDIRECTED; at++) {
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(relocations[at].r_info)];
        if (!symbol->st_name)
            continue;
        const char *name = names + symbol->st_name;
        if (walk->see)
            walk->see(name);
        for (const struct vb_import *each = walk->imports; each < walk->end; each++)
            if (each->real && strcmp(name, each->name) == 0)
                walk->worst = vb_max(walk->worst, redirect(object, &relocations[at], symbol, each));
    }
}

static int redirect_imports(struct dl_phdr_info *object, VB_UNUSED size_t size, void *walk)
{
    redirect_table(object, walk, DT_RELA, DT_RELASZ);
    redirect_table(object, walk, DT_JMPREL, DT_PLTRELSZ);
    return 0;
}

enum vb_redirection vb_imports_redirect(const struct vb_import *imports, size_t count,
                                        void (*see)(const char *name))
{
    struct walk walk = {imports, imports + count, see, VB_REDIRECTED};
    dl_iterate_phdr(redirect_imports, &walk);
    return walk.worst;
}

// Gives 1 once it has done so, and -1 if it cannot. It goes by address, and so takes aliases too.
static int redirect_export(struct dl_phdr_info *object, VB_UNUSED size_t size, void *import_)
{
    const struct vb_import *import = import_;
    uintptr_t offset = (uintptr_t)import->real - object->dlpi_addr;
    if (!segment_at(object, PT_LOAD, offset))
        return 0;
    // No tag counts the symbols, but linkers put their names behind them.
    Elf64_Sym *symbol = table_of(object, DT_SYMTAB), *end = table_of(object, DT_STRTAB);
    const Elf64_Phdr *segment = segment_at(object, PT_LOAD, (uintptr_t)symbol - object->dlpi_addr);
    if (segment != segment_at(object, PT_LOAD, (uintptr_t)end - object->dlpi_addr))
        return -1;
    int protection = PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
                     (segment->p_flags & PF_X ? PROT_EXEC : 0);
    void *value = (void *)((uintptr_t)import->hook - object->dlpi_addr);
    int result = -1;
    for (; symbol + 1 <= end; symbol++) {
        if (symbol->st_value != offset || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
            continue;
        if (!store_unprotecting((void **)&symbol->st_value, value, protection))
            return -1;
        result = 1;
    }
    return result;
}

bool vb_export_redirect(const struct vb_import *import)
{
    return dl_iterate_phdr(redirect_export, (void *)import) == 1;
}

static int count_loads(struct dl_phdr_info *object, VB_UNUSED size_t size, void *loads)
{
    *(struct vb_loads *)loads = (struct vb_loads){object->dlpi_adds, object->dlpi_subs};
    return 1;
}

struct vb_loads vb_loads(void)
{
    struct vb_loads loads = {0};
    dl_iterate_phdr(count_loads, &loads);
    return loads;
}
