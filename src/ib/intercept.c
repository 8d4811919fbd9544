// Redirects each loaded object's imports of these calls. Defining them here instead would do
// nothing wherever the C library comes first in the search order, as it does under dlopen().
#include "ib/intercept.h"
#include "util/diagnostic.h"
#include <link.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

// MADV_COLLAPSE. All advice up to it keeps pinned pages or sends an event; no other is trusted.
#define LAST_HARMLESS_ADVICE 25

// The C library has it from 2.36.
// NOLINTNEXTLINE(readability-redundant-declaration)
ssize_t process_madvise(int, const struct iovec *, size_t, int, unsigned) __attribute__((weak));

enum { SHMAT, MADVISE, PROCESS_MADVISE, SYSCALL, IMPORTS };

static struct import {
    const char *name;
    void *real, *hook;
} imports[IMPORTS];

#define REAL(index, function) ((__typeof__(&(function)))imports[index].real)

static _Atomic bool was_called;
bool vb_ib_may_hide_threads;

// After the call, so that it covers registrations that were made while the call ran.
static void note(bool takes_pages)
{
    if (takes_pages)
        was_called = true;
}

static void *hook_shmat(int id, const void *address, int flags)
{
    void *result = REAL(SHMAT, shmat)(id, address, flags);
    note(flags & SHM_REMAP);
    return result;
}

static int hook_madvise(void *address, size_t size, int advice)
{
    int result = REAL(MADVISE, madvise)(address, size, advice);
    note(advice > LAST_HARMLESS_ADVICE);
    return result;
}

static ssize_t hook_process_madvise(int process, const struct iovec *list, size_t count, int advice,
                                    unsigned flags)
{
    ssize_t result = REAL(PROCESS_MADVISE, process_madvise)(process, list, count, advice, flags);
    note(advice > LAST_HARMLESS_ADVICE);
    return result;
}

// It passes on six arguments however many there are, as syscall() itself does.
__attribute__((no_sanitize_address)) static long hook_syscall(long number, ...)
{
    long words[6];
    va_list arguments;
    va_start(arguments, number);
    for (size_t at = 0; at < VB_LENGTH(words); at++)
        words[at] = va_arg(arguments, long);
    va_end(arguments);
    long result =
        REAL(SYSCALL, syscall)(number, words[0], words[1], words[2], words[3], words[4], words[5]);
    note((number == SYS_shmat && (words[2] & SHM_REMAP)) ||
         (number == SYS_madvise && (int)words[2] > LAST_HARMLESS_ADVICE) ||
         (number == SYS_process_madvise && (int)words[3] > LAST_HARMLESS_ADVICE));
    return result;
}

static struct import imports[IMPORTS] = {
    [SHMAT] = {"shmat", shmat, hook_shmat},
    [MADVISE] = {"madvise", madvise, hook_madvise},
    [PROCESS_MADVISE] = {"process_madvise", process_madvise, hook_process_madvise},
    [SYSCALL] = {"syscall", syscall, hook_syscall},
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
    if (is_stored)
        return true;
    void *page = (void *)((uintptr_t)entry & -(uintptr_t)getpagesize());
    if (mprotect(page, 1, PROT_READ | PROT_WRITE) != 0)
        return false;
    __atomic_store_n(entry, value, __ATOMIC_RELEASE);
    return mprotect(page, 1, PROT_READ) == 0;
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

// These return 0, or the enum vb_ib_interception that ends the walk.
static int redirect(const struct dl_phdr_info *object, uintptr_t offset, const Elf64_Sym *symbol,
                    const struct import *import)
{
    void **entry = (void **)(object->dlpi_addr + offset);
    void *target = __atomic_load_n(entry, __ATOMIC_RELAXED);
    if (target == import->hook || entry == &import->real)
        return 0;
    // As in the file: the loader has yet to relocate it.
    if (target != import->real &&
        (!target || (object->dlpi_addr && segment_at(object, PT_LOAD, (uintptr_t)target))))
        return VB_IB_NOT_YET;
    bool is_lazy = segment_at(object, PT_LOAD, (uintptr_t)target - object->dlpi_addr);
    // Where a program at a fixed address takes the function's, `real` leads through this very
    // entry.
    bool is_circular = symbol->st_shndx == SHN_UNDEF && symbol->st_value;
    if ((is_lazy || target == import->real) && !is_circular && store(object, offset, import->hook))
        return 0;
    return vb_fail(VB_IB_NOT_POSSIBLE, "calls of %s() by %s cannot be intercepted", import->name,
                   *object->dlpi_name ? object->dlpi_name : "the program");
}

// Only some loaders make a table's address absolute.
static const void *table_at(const struct dl_phdr_info *object, uintptr_t address)
{
    return (const void *)(address < object->dlpi_addr ? object->dlpi_addr + address : address);
}

static int redirect_table(const struct dl_phdr_info *object, const uintptr_t *tags, int table,
                          int size)
{
    const Elf64_Rela *relocations = table_at(object, tags[table]);
    const Elf64_Sym *symbols = table_at(object, tags[DT_SYMTAB]);
    const char *names = table_at(object, tags[DT_STRTAB]);
    int result = 0;
    for (size_t at = 0; at < tags[size] / sizeof *relocations && !result; at++) {
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(relocations[at].r_info)];
        if (!symbol->st_name)
            continue;
        const char *name = names + symbol->st_name;
        vb_ib_may_hide_threads |= strcmp(name, "clone") == 0 || strcmp(name, "dlmopen") == 0;
        for (const struct import *each = imports; each < imports + IMPORTS; each++)
            if (each->real && strcmp(name, each->name) == 0)
                result = redirect(object, relocations[at].r_offset, symbol, each);
    }
    return result;
}

static int redirect_object(struct dl_phdr_info *object, VB_UNUSED size_t size,
                           VB_UNUSED void *unused)
{
    uintptr_t tags[DT_JMPREL + 1] = {0};
    for (int at = 0; at < object->dlpi_phnum; at++) {
        if (object->dlpi_phdr[at].p_type != PT_DYNAMIC)
            continue;
        const Elf64_Dyn *entry = (void *)(object->dlpi_addr + object->dlpi_phdr[at].p_vaddr);
        for (; entry->d_tag != DT_NULL; entry++)
            if ((size_t)entry->d_tag < VB_LENGTH(tags))
                tags[entry->d_tag] = entry->d_un.d_val;
    }
    int result = redirect_table(object, tags, DT_RELA, DT_RELASZ);
    return result ? result : redirect_table(object, tags, DT_JMPREL, DT_PLTRELSZ);
}

static int count_loads(struct dl_phdr_info *object, VB_UNUSED size_t size, void *loads)
{
    *(uint64_t *)loads = object->dlpi_adds;
    return 1;
}

enum vb_ib_interception vb_ib_intercept_check(void)
{
    static uint64_t loads_seen;
    uint64_t loads = 0;
    dl_iterate_phdr(count_loads, &loads);
    if (vb_likely(loads == loads_seen))
        return was_called && atomic_exchange(&was_called, false) ? VB_IB_SOME_CALL : VB_IB_NO_CALL;
    int error = dl_iterate_phdr(redirect_object, NULL);
    if (error)
        return error;
    loads_seen = loads;
    was_called = false;
    // A new library has run unobserved.
    return VB_IB_SOME_CALL;
}
