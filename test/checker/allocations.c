// The checker knows the bounds of blocks, variables and stacks, and sees watched memory being
// freed. Where it cannot be sure, it knows nothing.
//
// build: unit -fno-builtin -Wl,-z,relro,-z,now
// uses: allocator_user.c
// run: on=host
// run: on=host VERBATIM_CHECK=1
#include "checker/allocations.h"
#include "support/check.h"
#include "support/random.h"
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>

// Addresses of freed memory are looked up on purpose.
#if __GNUC__ >= 12
#pragma GCC diagnostic ignored "-Wuse-after-free"
#endif

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
static const bool has_other_allocator = true;
#else
static const bool has_other_allocator = false;
#endif

static struct vb_allocation check_known(const char *start, size_t size, const char *what)
{
    struct vb_allocation found;
    const size_t offsets[] = {0, size / 2, size - 1};
    for (size_t at = 0; at < (size ? LENGTH(offsets) : 1); at++) {
        CHECKF(vb_allocation_find(start + offsets[at], &found), "%s is not known", what);
        CHECK_EQ(found.start, (uintptr_t)start);
        CHECK_EQ(found.end - found.start, size);
        CHECK_TEXT(found.what, what);
    }
    CHECK(vb_allocation_confirm(&found));
    return found;
}

static struct vb_allocation check_block(const void *start, size_t size)
{
    return check_known(start, size, "a block from malloc");
}

static bool is_known(const void *address)
{
    struct vb_allocation found;
    return vb_allocation_find(address, &found);
}

static void *map(void *address, size_t size)
{
    void *memory = mmap(address, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

static double grid[100][3];
static char cxx_static[9] __asm__("_ZL4cell"), in_module[9] __asm__("__mesh_MOD_edge");
int gathered[4] __attribute__((section("own_section"))) = {1};

// A variable with an alias for a part, and one where a label of no size begins a longer array.
extern char whole[], part[], first_item[];
__asm__(".pushsection .data\n .balign 8\n .globl whole, part, first_item\n"
        ".type whole, %object\n .size whole, 48\n whole: .zero 16\n"
        ".type part, %object\n .size part, 8\n part: .zero 32\n"
        "all_items:\n .type first_item, %object\n .size first_item, 8\n first_item: .zero 64\n"
        ".popsection");

static void variables(void)
{
    test_case("variables");
    static char in_function[33];
    check_known(in_function, sizeof in_function, "the variable in_function");
    check_known((char *)grid, sizeof grid, "the variable grid");
    check_known(cxx_static, 9, "the variable cell");
    check_known(in_module, 9, "the variable edge");
    struct vb_allocation found;
    CHECK(vb_allocation_find(part, &found));
    CHECK(found.start == (uintptr_t)whole && found.end == found.start + 48);
    CHECK(!is_known(first_item) && !is_known(gathered) && !is_known(NULL));
}

static void *stack(void *unused)
{
    struct vb_allocation found;
    char *frame = __builtin_frame_address(0);
    CHECK(vb_allocation_find(frame, &found));
    CHECK_TEXT(found.what, "the thread's stack");
    CHECK(found.start < (uintptr_t)frame && vb_is_mapped(frame, found.end - (uintptr_t)frame));
    return unused;
}

static void added(void)
{
    test_case("added allocations");
    size_t page = (size_t)getpagesize();
    char *memory = map(NULL, 3 * page);
    CHECK(!is_known(memory));
    vb_allocation_add(memory, 1000, "outer", 7);
    vb_allocation_add(memory + 600, 100, "inner", 0);
    vb_allocation_add(memory, 0, "empty", 0);
    check_known(memory + 600, 100, "inner");
    struct vb_memory_watch inside, beside;
    vb_memory_watch_begin(&inside, memory + 590, 11);
    vb_memory_watch_begin(&beside, memory + 590, 10);
    vb_allocation_remove(memory + 600);
    vb_allocation_remove(memory + 600);
    vb_allocation_remove(memory);
    CHECK(inside.is_freed && !beside.is_freed);
    CHECK_EQ(check_known(memory, 1000, "outer").site, 7);
    vb_memory_watch_end(&inside);
    vb_memory_watch_end(&beside);
    vb_allocation_remove(memory);
    CHECK(!is_known(memory) && !beside.is_freed);

    test_case("mappings");
    vb_memory_watch_begin(&inside, memory + 1, page);
    vb_memory_watch_begin(&beside, memory, page);
    CHECK(vb_is_mapped(memory + 1, 3 * page - 1));
    CHECK(munmap(memory + page + 1, 1) != 0 && !inside.is_freed);
    CHECK_EQ(munmap(memory + page, 1), 0);
    CHECK(inside.is_freed != has_other_allocator && !beside.is_freed);
    CHECK(vb_is_mapped(memory, page) && vb_is_mapped(NULL, 0));
    CHECK(!vb_is_mapped(memory + 1, page) && !vb_is_mapped(memory, SIZE_MAX));
    vb_memory_watch_end(&inside);
    vb_memory_watch_end(&beside);
}

static void library(void)
{
    test_case("a library that is loaded late");
    char path[4096];
    snprintf(path, sizeof path, "%s/test/checker/allocator_user.so", getenv("TEST_BUILD"));
    void *loaded = dlopen(path, RTLD_NOW);
    CHECKF(loaded, "%s", dlerror());
    void *(*exchange)(void *, size_t) = dlsym(loaded, "exchange");
    void *(*table)(void) = dlsym(loaded, "table");
    void *block = malloc(25), *variable = table();
    struct vb_memory_watch watch;
    vb_memory_watch_begin(&watch, block, 25);
    block = exchange(block, 40);
    CHECK_EQ(watch.is_freed, !has_other_allocator);
    vb_memory_watch_end(&watch);
    if (!has_other_allocator)
        check_block(block, 40);
    free(block);
    check_known(variable, 777, "the variable hidden_table");
    CHECK_EQ(dlclose(loaded), 0);
    CHECK(!is_known(variable));
}

static void blocks(void)
{
    test_case("the C library's own calls");
    char *line = malloc(4), text[] = "a line that is longer than its first block\n";
    struct vb_allocation found = check_block(line, 4);
    CHECK_LT(found.site - (uintptr_t)blocks, 1000);
    size_t size = 4;
    FILE *stream = fmemopen(text, sizeof text, "r");
    CHECK_EQ(getline(&line, &size, stream), strlen(text));
    CHECK_EQ(fclose(stream), 0);
    check_block(line, size);

    test_case("a realloc that fails, and the usable size");
    volatile size_t too_much = PTRDIFF_MAX;
    CHECK(!realloc(line, too_much));
    check_block(line, size);
    check_block(line, malloc_usable_size(line));
    free(line);
    CHECK(!is_known(line)); // NOLINT(clang-analyzer-unix.Malloc)
    check_block(line = malloc(0), 0);
    free(line);
}

static void unseen_free(void (*old_free)(void *))
{
    test_case("a block that is freed unseen, and whose place is mapped again");
    size_t size = 64 * VB_MIB;
    char *block = malloc(size);
    struct vb_allocation found = check_block(block, size);
    old_free(block);
    CHECK(!vb_allocation_confirm(&found));
    void *memory = map(block, 2 * size);
    CHECK(!vb_allocation_confirm(&found));
    CHECK_EQ(munmap(memory, 2 * size), 0);
}

struct modelled {
    char *start;
    size_t size, watched_end; // 0 with no watch.
    struct vb_memory_watch watch;
};

static void allocate(struct modelled *block, struct rng *rng)
{
    size_t size = block->size = 1 + (size_t)rng_size(rng, 4 * VB_MIB);
    size_t alignment = (size_t)8 << rng_below(rng, 10);
    switch (rng_below(rng, 5)) {
    case 0:
        block->start = calloc(block->size = size % 5000 + 1, 1);
        break;
    case 1:
        block->start = memalign(alignment, size);
        break;
    case 2:
        block->start = aligned_alloc(alignment, block->size = vb_round_up(size, alignment));
        break;
    case 3:
        CHECK_EQ(posix_memalign((void **)&block->start, alignment, size), 0);
        break;
    default:
        block->start = malloc(size);
    }
}

// To 0 bytes, it frees.
static void resize(struct modelled *block, size_t size)
{
    char *old = block->start;
    block->start = size ? realloc(old, size) : (free(old), NULL);
    block->size = size;
    if (!block->watched_end)
        return;
    CHECK_EQ(block->watch.is_freed, block->start != old || size < block->watched_end);
    CHECK_EQ(block->watch.is_freed, block->watch.freed_at != 0);
    vb_memory_watch_end(&block->watch);
    block->watched_end = 0;
}

// A block may lose its slot to another, but what is known is right.
static void *churn(void *stream)
{
    enum { BLOCKS = 500, STEPS = 20000 };
    struct rng rng = rng_stream((uintptr_t)stream);
    struct modelled *all = calloc(BLOCKS, sizeof *all);
    int unknown = 0;
    for (int step = 0; step < STEPS; step++) {
        struct modelled *block = &all[rng_below(&rng, BLOCKS)];
        if (!block->start)
            allocate(block, &rng);
        size_t offset = (size_t)rng_below(&rng, (int64_t)block->size);
        struct vb_allocation found;
        if (vb_allocation_find(block->start + offset, &found))
            CHECK(found.start == (uintptr_t)block->start &&
                  found.end == found.start + block->size && vb_allocation_confirm(&found));
        else
            unknown++;
        if (block->watched_end) {
            CHECK(!block->watch.is_freed);
        } else if (rng_one_in(&rng, 2)) {
            block->watched_end = (size_t)rng_between(&rng, offset + 1, block->size);
            vb_memory_watch_begin(&block->watch, block->start + offset,
                                  block->watched_end - offset);
        }
        if (rng_one_in(&rng, 2))
            resize(block, rng_one_in(&rng, 2) ? 0 : (size_t)rng_size(&rng, 2 * block->size));
    }
    CHECK_LT(unknown, STEPS / 20);
    for (int at = 0; at < BLOCKS; at++)
        resize(&all[at], 0);
    free(all);
    return NULL;
}

// A child may inherit the watches' lock from a thread that it does not have.
static void fork_and_free(void)
{
    struct vb_memory_watch watch;
    void *block = malloc(100);
    vb_memory_watch_begin(&watch, block, 100);
    for (int round = 0, status; round < 30; round++) {
        pid_t child = fork();
        if (child == 0) {
            free(block);
            _exit(0);
        }
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
    CHECK(!watch.is_freed);
    vb_memory_watch_end(&watch);
    free(block);
}

static void threads(void)
{
    test_case("the model, on several threads");
    pthread_t all[4];
    for (uintptr_t at = 0; at < LENGTH(all); at++)
        CHECK_EQ(pthread_create(&all[at], NULL, churn, (void *)at), 0);
    fork_and_free();
    for (size_t at = 0; at < LENGTH(all); at++)
        CHECK_EQ(pthread_join(all[at], NULL), 0);
}

static void *own_malloc(size_t size)
{
    return size ? grid : NULL;
}

static void *(*volatile replaced_pointer)(size_t) = malloc;
static void (*volatile static_pointer)(void *) = free;

int main(void)
{
    bool is_early = getenv("VERBATIM_CHECK");
    void (*old_free)(void *) = dlsym(RTLD_NEXT, "free");
    char *early = malloc(50);
    replaced_pointer = own_malloc;
    vb_allocations_start();

    test_case("a block from before the start");
    CHECK(replaced_pointer == own_malloc);
    CHECK_EQ(is_known(early), is_early && !has_other_allocator);
    struct vb_memory_watch watch;
    vb_memory_watch_begin(&watch, early + 49, 1);
    static_pointer(early);
    CHECK_EQ(watch.is_freed, !has_other_allocator);
    vb_memory_watch_end(&watch);

    variables();
    test_case("stacks");
    pthread_t thread;
    stack(NULL);
    CHECK(pthread_create(&thread, NULL, stack, NULL) == 0 && pthread_join(thread, NULL) == 0);
    CHECK(!is_known(getenv("PATH")));
    added();
    library();
    if (has_other_allocator)
        return 0;
    blocks();
    threads();
    if (!is_early)
        unseen_free(old_free);
    return 0;
}
