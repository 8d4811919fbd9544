// A block with room for 2^L bytes or more, but not for twice that, is of level L. No two of a level
// start in the same granule of 2^L bytes, and one that holds an address starts in its granule or
// the two before. So each level has a table by granule, which needs no lock. Distant granules share
// a slot, where the later block wins: that bounds the memory, and only loses knowledge.
#include "checker/heap_blocks.h"
#include "util/imports.h"
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

enum { LEVELS = 40, SLOTS = 1 << 16 };

struct heap_block {
    uintptr_t start, size, site;
    uint32_t proof; // From its room.
    uint32_t seal;  // Shows a mixture of two blocks that were written to one slot at once.
};

static struct heap_block (*_Atomic tables)[SLOTS]; // NULL unless all frees are seen.
static _Atomic uint64_t used_levels;

enum { MALLOC, CALLOC, MEMALIGN, ALIGNED, POSIX_MEMALIGN, REALLOC, FREE, USABLE, MUNMAP, HOOKS };
static struct vb_import imports[HOOKS];

#define REAL(index, function) ((__typeof__(&(function)))imports[index].real)
#define MOST_KEPT VB_GIB
#define CALLER ((uintptr_t)__builtin_return_address(0))
#define GET(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)
#define SET(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELEASE)

static size_t room_of(void *start)
{
    return REAL(USABLE, malloc_usable_size)(start);
}

static int level_of(size_t room)
{
    return (int)vb_min(63 - __builtin_clzl(room | 1), LEVELS - 1);
}

static uint32_t proof_of(size_t room)
{
    return (uint32_t)room | 1;
}

static uint32_t seal_of(uintptr_t start, size_t size, uintptr_t site)
{
    return ((start ^ site << 16) * 0xd6e8feb86659fd93 + size) * 0x9e3779b97f4a7c15 >> 32;
}

// The threads' arenas are aligned alike, so the high bits must spread them.
static struct heap_block *slot_of(int level, uintptr_t granule)
{
    return &tables[level][(granule + granule / SLOTS * 0x9e3779b1) % SLOTS];
}

static bool read_slot(struct heap_block *slot, struct heap_block *block)
{
    *block = (struct heap_block){GET(slot->start), GET(slot->size), GET(slot->site),
                                 GET(slot->proof), GET(slot->seal)};
    return block->start && block->seal == seal_of(block->start, block->size, block->site);
}

static void *remember(void *block, size_t size, uintptr_t site)
{
    if (!block || !tables)
        return block;
    size_t room = room_of(block);
    uintptr_t start = (uintptr_t)block;
    int level = level_of(room);
    if (vb_unlikely(!(used_levels >> level & 1)))
        used_levels |= (uint64_t)1 << level;
    struct heap_block *slot = slot_of(level, start >> level);
    SET(slot->size, size);
    SET(slot->site, site);
    SET(slot->proof, proof_of(room));
    SET(slot->seal, seal_of(start, size, site));
    SET(slot->start, start);
    return block;
}

// Before the block is freed, since another thread may get its memory at once. True if `was` is
// given, and now has its record.
static bool forget(uintptr_t start, size_t room, struct heap_block *was)
{
    int level = level_of(room);
    struct heap_block *slot = slot_of(level, start >> level);
    if (GET(slot->start) != start)
        return false;
    bool is_whole = was && read_slot(slot, was) && was->start == start;
    SET(slot->start, 0);
    return is_whole;
}

static void *hook_malloc(size_t size)
{
    return remember(REAL(MALLOC, malloc)(size), size, CALLER);
}

static void *hook_calloc(size_t count, size_t size)
{
    return remember(REAL(CALLOC, calloc)(count, size), count * size, CALLER);
}

static void *hook_memalign(size_t alignment, size_t size)
{
    return remember(REAL(MEMALIGN, memalign)(alignment, size), size, CALLER);
}

static void *hook_aligned_alloc(size_t alignment, size_t size)
{
    return remember(REAL(ALIGNED, aligned_alloc)(alignment, size), size, CALLER);
}

static int hook_posix_memalign(void **block, size_t alignment, size_t size)
{
    int error = REAL(POSIX_MEMALIGN, posix_memalign)(block, alignment, size);
    if (!error)
        remember(*block, size, CALLER);
    return error;
}

static void *hook_realloc(void *old, size_t size)
{
    if (!old || !tables)
        return remember(REAL(REALLOC, realloc)(old, size), size, CALLER);
    uintptr_t start = (uintptr_t)old, end = start + room_of(old);
    uint64_t begun = vb_memory_may_be_watched(start, end) ? vb_memory_watches_begun() : 0;
    struct heap_block was;
    bool was_known = forget(start, end - start, &was);
    void *new = REAL(REALLOC, realloc)(old, size);
    if (size && !new) {
        if (was_known)
            remember(old, was.size, was.site);
        return NULL;
    }
    if (begun)
        vb_memory_note_freed(start, new == old ? start + size : start, end, begun, CALLER);
    return remember(new, size, CALLER);
}

// A block that MPI still uses is kept, so that the program lives to be told.
static void hook_free(void *block)
{
    static _Atomic uint64_t kept_bytes;
    if (block && tables) {
        uintptr_t start = (uintptr_t)block, end = start + room_of(block);
        forget(start, end - start, NULL);
        if (vb_memory_may_be_watched(start, end) &&
            vb_memory_note_freed(start, start, end, UINT64_MAX, CALLER) &&
            atomic_fetch_add(&kept_bytes, end - start) < MOST_KEPT)
            return;
    }
    REAL(FREE, free)(block);
}

// Who asks may use all the room.
static size_t hook_malloc_usable_size(void *block)
{
    size_t room = room_of(block);
    struct heap_block was;
    if (block && tables && forget((uintptr_t)block, room, &was))
        remember(block, room, was.site);
    return room;
}

static int hook_munmap(void *address, size_t size)
{
    uintptr_t start = (uintptr_t)address;
    uint64_t begun = vb_memory_watches_begun();
    int result = REAL(MUNMAP, munmap)(address, size);
    if (result == 0)
        vb_memory_note_freed(0, start, start + vb_round_up(size, getpagesize()), begun, CALLER);
    return result;
}

#define HOOK(function)                                                                             \
    {                                                                                              \
        .name = #function, .hook = hook_##function                                                 \
    }

static struct vb_import imports[HOOKS] = {
    [MALLOC] = HOOK(malloc),
    [CALLOC] = HOOK(calloc),
    [MEMALIGN] = HOOK(memalign),
    [ALIGNED] = HOOK(aligned_alloc),
    [POSIX_MEMALIGN] = HOOK(posix_memalign),
    [REALLOC] = HOOK(realloc),
    [FREE] = HOOK(free),
    [USABLE] = HOOK(malloc_usable_size),
    [MUNMAP] = HOOK(munmap),
};

// False if the process uses another function of that name than the C library's.
static bool find_real(struct vb_import *import, void *c_library)
{
    void *used = dlsym(RTLD_DEFAULT, import->name);
    import->real = dlsym(c_library, import->name);
    if (used == import->real)
        return used;
    Dl_info place;
    const Elf64_Sym *symbol = NULL;
    import->stub = used;
    return dladdr1(used, &place, (void **)&symbol, RTLD_DL_SYMENT) && symbol &&
           symbol->st_shndx == SHN_UNDEF;
}

// The exports come first, so that they serve a library that is being loaded meanwhile.
static bool redirect(void)
{
    void *c_library = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
    for (int at = 0; at < HOOKS; at++)
        if (!c_library || !find_real(&imports[at], c_library))
            return false;
    for (int at = 0; at < HOOKS; at++) {
        // Where the two are one function, its symbols have just been changed.
        bool is_done = at == ALIGNED && imports[at].real == imports[MEMALIGN].real;
        if (!is_done && !vb_export_redirect(&imports[at]))
            return false;
    }
    return vb_imports_redirect(imports, HOOKS, NULL) != VB_NOT_REDIRECTED;
}

void vb_heap_blocks_start(void)
{
    if (!redirect())
        return;
    size_t size = LEVELS * sizeof *tables;
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return;
    madvise(memory, size, MADV_NOHUGEPAGE);
    tables = memory;
}

bool vb_heap_block_find(uintptr_t address, struct vb_allocation *found)
{
    int holders = 0;
    for (uint64_t levels = used_levels; levels; levels &= levels - 1) {
        int level = __builtin_ctzl(levels);
        for (uintptr_t back = 0; back < 3; back++) {
            uintptr_t granule = (address >> level) - back;
            struct heap_block *slot = slot_of(level, granule), block;
            if (GET(slot->start) >> level != granule || !read_slot(slot, &block) ||
                (address - block.start >= block.size && address != block.start))
                continue;
            *found = (struct vb_allocation){block.start, block.start + block.size, block.site,
                                            block.proof, "a block from malloc",    false};
            holders++;
        }
    }
    // Of two, one was freed unseen.
    return holders == 1;
}

// The C library keeps a block's room, its own overhead and three flags in the word before it. That
// may be unmapped by now, so the kernel reads it.
bool vb_heap_block_confirm(const struct vb_allocation *found)
{
    enum { FLAGS = 7, HAS_OWN_MAPPING = 2 };
    eventfd_t word = 0;
    int carrier = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (carrier < 0)
        return false;
    bool is_read = write(carrier, (void *)(found->start - sizeof word), sizeof word) > 0 &&
                   eventfd_read(carrier, &word) == 0;
    close(carrier);
    size_t overhead = word & HAS_OWN_MAPPING ? 2 * sizeof word : sizeof word;
    return is_read && proof_of((word & ~(eventfd_t)FLAGS) - overhead) == found->proof;
}
