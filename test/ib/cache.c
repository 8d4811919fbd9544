// The registration cache alone, on pretend adapters that note which pages each region has pinned:
// against a simple model, at its bounds, and for the system calls that it makes.
//
// build: unit
// uses: cloner.c
// run: on=host
// run: on=host args=limit memlock=8M sanitize=no
// run: on=host args=calls sanitize=no
// run: on=host args=closed sanitize=no
#include "ib/cache.h"
#include "ib/mappings.h"
#include "ib/unmap.h"
#include "support/random.h"
#include "support/system_calls.h"
#include "util/counter.h"
#include "util/diagnostic.h"
#include "util/setting.h"
#include "util/thread.h"
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>

#undef ibv_reg_mr

#define PAGES 96
#define HELD_MAX 6
#define RAILS 2

static size_t page;
static char *area;

// The model: when each page of the area was last replaced, and the rights needed there since.
static struct page {
    int64_t born;
    unsigned needed;
} pages[PAGES];
static int64_t now;

struct registration {
    struct ibv_mr verbs;
    unsigned access;
    int64_t born;
};

static int64_t registrations, live, registered_bytes;
static int refusals_to_come;

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length,
                                VB_UNUSED uint64_t iova, unsigned access)
{
    if (refusals_to_come > 0 && refusals_to_come--) {
        errno = EFAULT;
        return NULL;
    }
    struct registration *made = test_alloc(sizeof *made);
    *made = (struct registration){{.pd = pd, .addr = addr, .length = length}, access, ++now};
    registrations++;
    live++;
    registered_bytes += (int64_t)length;
    return &made->verbs;
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    live--;
    free(mr);
    return 0;
}

// Nothing is really pinned.
static rlim_t locked_limit = RLIM_INFINITY;

// A sanitizer calls this before it is ready to check it.
__attribute__((no_sanitize("address", "thread"))) int getrlimit(__rlimit_resource_t resource,
                                                                struct rlimit *limits)
{
    if (resource != RLIMIT_MEMLOCK)
        return (int)syscall(SYS_prlimit64, 0, resource, NULL, limits);
    *limits = (struct rlimit){locked_limit, locked_limit};
    return 0;
}

// Keeps the watching thread from reading an event.
static atomic_bool is_event_held;

int poll(struct pollfd *fds, nfds_t nfds, int timeout)
{
    struct timespec limit = {timeout / 1000, timeout % 1000 * 1000000L};
    int ready = ppoll(fds, nfds, timeout < 0 ? NULL : &limit, NULL);
    while (is_event_held)
        usleep(1000);
    return ready;
}

static int64_t counter(const char *name)
{
    return (int64_t)vb_counter_read(vb_counter_find(name));
}

static void set(const char *name, const char *value)
{
    CHECKF(vb_setting_parse(vb_setting_find(name), value), "%s", vb_failure());
}

static void pretend_rails(int max_mr)
{
    for (int index = 0; index < RAILS; index++)
        vb_ib.rails[index] = (struct vb_ib_rail){.index = index, .port.device.max_mr = max_mr};
}

static char *map(void *where, size_t size, int sharing)
{
    int flags = sharing | MAP_ANONYMOUS | MAP_NORESERVE | (where ? MAP_FIXED : 0);
    char *memory = mmap(where, size, PROT_READ | PROT_WRITE, flags, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

static void start_case(const char *name)
{
    test_case("%s", name);
    vb_ib_cache_close();
    CHECK_EQ(live, 0);
    registrations = registered_bytes = 0;
    pretend_rails(1 << 24);
}

static struct vb_region_use reading(const char *start, size_t size)
{
    return (struct vb_region_use){(uintptr_t)start, (uintptr_t)start + size, VB_ACCESS_REMOTE_READ,
                                  .rails = 1};
}

// True if that took no registration.
static bool hits(struct vb_region_use use)
{
    int64_t before = registrations;
    struct vb_region *region = vb_region_acquire(&use, &(bool){0});
    CHECK(region);
    vb_region_release(region);
    return registrations == before;
}

static struct page *page_at(uintptr_t address)
{
    return &pages[(address - (uintptr_t)area) / page];
}

static const struct vb_ib_region *inside(const struct vb_region *region)
{
    return (const struct vb_ib_region *)region;
}

static void check_serves(const struct vb_region *region, const struct vb_region_use *use)
{
    CHECK(inside(region)->layout == VB_REGION_DENSE || inside(region)->layout == use->layout);
    CHECK_EQ(region->key.rails & use->rails, use->rails);
    for (int index = 0; index < RAILS; index++) {
        const struct registration *made =
            (struct registration *)inside(region)->registrations[index];
        CHECK_EQ(made != NULL, region->key.rails >> index & 1);
        if (!made)
            continue;
        uintptr_t start = (uintptr_t)made->verbs.addr, end = start + made->verbs.length;
        CHECK(start <= use->start && use->end <= end);
        unsigned rights = (made->access & IBV_ACCESS_LOCAL_WRITE ? VB_ACCESS_LOCAL_WRITE : 0) |
                          (made->access & IBV_ACCESS_REMOTE_READ ? VB_ACCESS_REMOTE_READ : 0) |
                          (made->access & IBV_ACCESS_REMOTE_WRITE ? VB_ACCESS_REMOTE_WRITE : 0);
        CHECK_EQ(rights & use->access, use->access);
        for (const struct page *each = page_at(start); each <= page_at(end - 1); each++) {
            CHECK_LT(each->born, made->born);
            CHECK_EQ(rights & each->needed, rights);
        }
    }
}

static bool is_shared[PAGES];

static void replace_pages(struct rng *rng)
{
    int64_t first = rng_below(rng, PAGES), count = 1 + rng_size(rng, PAGES - first - 1);
    int how = (int)rng_below(rng, 8);
    char *start = area + first * page;
    if (how < 3)
        CHECK_EQ(madvise(start, count * page, MADV_DONTNEED), 0);
    else
        map(start, count * page, how == 3 && count < 8 ? MAP_SHARED : MAP_PRIVATE);
    for (int64_t at = first; at < first + count; at++) {
        pages[at] = (struct page){.born = ++now};
        if (how >= 3)
            is_shared[at] = how == 3 && count < 8;
    }
}

static struct vb_region_use random_use(struct rng *rng)
{
    static const unsigned rights[] = {VB_ACCESS_LOCAL_READ, VB_ACCESS_REMOTE_READ,
                                      VB_ACCESS_REMOTE_READ, VB_ACCESS_LOCAL_WRITE,
                                      VB_ACCESS_LOCAL_WRITE | VB_ACCESS_REMOTE_WRITE};
    int64_t size = 1 + rng_size(rng, 24 * (int64_t)page);
    int64_t offset = rng_below(rng, PAGES * (int64_t)page - size);
    struct vb_region_use use = reading(area + offset, size);
    use.access = rights[rng_below(rng, LENGTH(rights))];
    use.rails = rng_one_in(rng, 4) ? rng_between(rng, 2, 3) : 1;
    if (rng_one_in(rng, 6)) {
        // A layout's hash covers where it lies.
        use.start = (uintptr_t)area + rng_below(rng, 4) * 10 * page;
        use.end = use.start + 20 * page;
        use.layout = use.start + rng_below(rng, 2);
    }
    return use;
}

static void check_against_model(void)
{
    start_case("the model");
    struct rng rng = rng_stream(0);
    struct vb_region *held[HELD_MAX] = {0};
    area = map(NULL, PAGES * page, MAP_PRIVATE);
    int64_t hits_before = counter("ib_registration_hits"), rounds = quick_or_full(20000, 500000);
    for (int64_t round = 0; round < rounds; round++) {
        test_case("the model, round %d", (int)round);
        if (rng_one_in(&rng, 30))
            replace_pages(&rng);
        if (rng_one_in(&rng, 500))
            pretend_rails((int)rng_between(&rng, 4, 400));
        struct vb_region **place = &held[rng_below(&rng, HELD_MAX)];
        vb_region_release(*place);
        struct vb_region_use use = random_use(&rng);
        use.is_optional = true;
        bool is_cacheable, can_be_watched = true;
        for (struct page *each = page_at(use.start); each <= page_at(use.end - 1); each++) {
            each->needed |= use.access;
            can_be_watched &= !is_shared[each - pages];
        }
        int refusals = refusals_to_come = rng_one_in(&rng, 20) ? (int)rng_between(&rng, 1, 3) : 0;
        *place = vb_region_acquire(&use, &is_cacheable);
        // A shared mapping may be remembered for a while after it has gone.
        CHECK(can_be_watched || !is_cacheable);
        CHECK(*place ? is_cacheable : !is_cacheable || refusals_to_come < refusals);
        refusals_to_come = 0;
        if (*place) {
            check_serves(*place, &use);
            CHECK(refusals > 0 || hits(use));
        }
    }
    CHECK_GT(counter("ib_registration_hits") - hits_before, rounds / 2);
    for (int at = 0; at < HELD_MAX; at++)
        vb_region_release(held[at]);
    CHECK_EQ(munmap(area, PAGES * page), 0);
}

static void check_many_buffers(void)
{
    enum { BUFFERS = 20000 };
    start_case("many buffers");
    char *memory = map(NULL, 2 * page * BUFFERS, MAP_PRIVATE);
    int64_t reads = counter("ib_registration_map_reads");
    for (int pass = 0; pass < 2; pass++)
        for (int at = 0; at < BUFFERS; at++)
            CHECK_EQ(hits(reading(memory + 2 * page * at, page)), pass);
    CHECK_EQ(madvise(memory, 4 * page, MADV_DONTNEED), 0);
    for (int at = 0; at < 4; at++)
        CHECK_EQ(hits(reading(memory + 2 * page * at, page)), at >= 2);
    CHECK_LE(counter("ib_registration_map_reads") - reads, 2);

    test_case("a quarter of the adapter's regions");
    pretend_rails(400);
    CHECK(hits(reading(memory, page)));
    CHECK_EQ(live, 100);
    CHECK(hits(reading(memory + 2 * page * (BUFFERS - 1), page)));
    CHECK_EQ(munmap(memory, 2 * page * BUFFERS), 0);
}

static void check_walk(const char *name, int64_t step, int64_t block)
{
    enum { STEPS = 1000, LOG_OF_STEPS = 10 };
    start_case(name);
    size_t size = llabs(step) * STEPS + block;
    char *memory = map(NULL, size, MAP_PRIVATE), *first = memory + (step < 0 ? -step * STEPS : 1);
    for (int at = 0; at < STEPS; at++)
        hits(reading(first + at * step, block));
    CHECK_LE(registered_bytes, LOG_OF_STEPS * STEPS * (block + (int64_t)page));
    CHECK_LE(live, 2 * LOG_OF_STEPS);
    for (int at = 0; at < STEPS; at++)
        CHECK(hits(reading(first + at * step, block)));
    CHECK_EQ(munmap(memory, size), 0);
}

static void check_rails(void)
{
    start_case("a region gains a rail when it needs it");
    char *memory = map(NULL, 4 * page, MAP_PRIVATE);
    struct vb_region_use use = reading(memory, 4 * page);
    for (use.rails = 1; use.rails <= 3; use.rails++) {
        CHECK_EQ(hits(use), use.rails == 3);
        CHECK_EQ(live, vb_min(use.rails, 2));
    }
    CHECK_EQ(munmap(memory, 4 * page), 0);
}

static void *unmap_page(void *memory)
{
    CHECK_EQ(munmap(memory, page), 0);
    return NULL;
}

static void check_unmapping_under_way(void)
{
    start_case("an address is mapped again before the event of its unmapping is read");
    char *memory = map(NULL, 3 * page, MAP_PRIVATE) + page;
    struct vb_region_use use = reading(memory, page);
    CHECK(!hits(use) && hits(use));
    is_event_held = true;
    pthread_t other;
    CHECK_EQ(pthread_create(&other, NULL, unmap_page, memory), 0);
    while (mmap(memory, page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1,
                0) != memory)
        sched_yield();
    CHECK(!vb_region_acquire(&use, &(bool){0}));
    is_event_held = false;
    CHECK_EQ(pthread_join(other, NULL), 0);
    CHECK(!hits(use) && hits(use));
    CHECK_EQ(munmap(memory - page, 3 * page), 0);
}

static int watches;

static bool count_watch(VB_UNUSED uintptr_t start, VB_UNUSED uintptr_t end)
{
    return ++watches;
}

static bool is_watched_anew(const char *memory)
{
    int before = watches;
    CHECK(vb_ib_mappings_watch((uintptr_t)memory, (uintptr_t)memory + page, count_watch));
    return watches > before;
}

static void check_mapping_replaced_unseen(void)
{
    start_case("part of a mapping was replaced just before the watch began");
    char *memory = map(NULL, 4 * page, MAP_SHARED) + page;
    map(memory, 2 * page, MAP_PRIVATE);
    CHECK(is_watched_anew(memory));
    // Like one that is not watched, it is listed apart.
    CHECK_EQ(mprotect(memory + page, page, PROT_READ), 0);
    CHECK(is_watched_anew(memory) && is_watched_anew(memory + page));
    CHECK(is_watched_anew(memory) && !is_watched_anew(memory));
    vb_ib_mappings_forget(0, UINTPTR_MAX);
    CHECK_EQ(munmap(memory - page, 4 * page), 0);
}

static bool is_relaxed(struct vb_region *region)
{
    unsigned access = ((struct registration *)inside(region)->registrations[0])->access;
    vb_region_release(region);
    return access & IBV_ACCESS_RELAXED_ORDERING;
}

static void check_relaxed_ordering(void)
{
    start_case("relaxed ordering");
    static char buffer[8];
    struct vb_region_use use = reading(buffer, sizeof buffer);
    char start[4096] = "";
    FILE *processors = fopen("/proc/cpuinfo", "r");
    CHECK(processors && fread(start, 1, sizeof start - 1, processors) > 0);
    fclose(processors);
    CHECK_EQ(is_relaxed(vb_region_register_once(&use)), strstr(start, "AuthenticAMD") != NULL);
    set("IB_RELAXED_ORDERING", "never");
    CHECK(!is_relaxed(vb_region_register_once(&use)));
    set("IB_RELAXED_ORDERING", "always");
    CHECK(is_relaxed(vb_region_register_once(&use)));
    CHECK(!is_relaxed(vb_region_register(buffer, sizeof buffer, VB_ACCESS_REMOTE_WRITE)));
}

static int calls_of_hits(struct vb_region_use use)
{
    system_calls_start();
    for (int round = 0; round < 100; round++)
        CHECK(hits(use));
    return system_calls_stop();
}

static bool is_cacheable(struct vb_region_use use)
{
    bool answer;
    vb_region_release(vb_region_acquire(&use, &answer));
    return answer;
}

static void check_calls_for_shared_mapping(void)
{
    enum { USES = 6400, UNCHECKED_MAX = 64 };
    test_case("a shared mapping in long use");
    char *memory = map(NULL, 4 * page, MAP_SHARED);
    struct vb_region_use use = reading(memory, 4 * page);
    system_calls_start();
    for (int round = 0; round < USES; round++)
        CHECK(!is_cacheable(use));
    CHECK_LT(system_calls_stop(), 2 * USES / UNCHECKED_MAX);
    map(memory, 4 * page, MAP_PRIVATE);
    for (int round = 1; !is_cacheable(use); round++)
        CHECK_LT(round, UNCHECKED_MAX);
}

static void *sleep_for_ever(void *unused)
{
    while (pause())
        continue;
    return unused;
}

static void check_system_calls(void)
{
    start_case("hits of a lone thread");
    if (!dlsym(RTLD_DEFAULT, "__nptl_nthreads"))
        test_skip("this C library does not tell how many threads there are");
    system_calls_start();
    vb_locking_threads++; // The one that counts.
    struct vb_region_use use = reading(map(NULL, 4 * page, MAP_PRIVATE), 4 * page);
    CHECK(!hits(use));
    CHECK_EQ(calls_of_hits(use), 0);

    check_calls_for_shared_mapping();

    test_case("hits beside another thread");
    pthread_t other;
    CHECK_EQ(pthread_create(&other, NULL, sleep_for_ever, NULL), 0);
    CHECK_EQ(calls_of_hits(use), 100);

    test_case("hits in the library's own window");
    char *memory = map(NULL, 4 * page, MAP_SHARED);
    struct vb_region *window = vb_region_register(memory, 4 * page, VB_ACCESS_REMOTE_READ);
    vb_region_share(window, VB_REGION_CERTAIN);
    CHECK_EQ(calls_of_hits(reading(memory + 1, page)), 0);
    vb_region_withdraw(window);

    test_case("a library that can start threads unseen");
    vb_ib_cache_close();
    vb_locking_threads++;
    CHECK(!hits(use));
    CHECK_EQ(calls_of_hits(use), 0);
    char path[4096];
    snprintf(path, sizeof path, "%s/test/ib/cloner.so", getenv("TEST_BUILD"));
    CHECKF(dlopen(path, RTLD_LAZY), "%s", dlerror());
    CHECK(!hits(use));
    CHECK_EQ(calls_of_hits(use), 100);
}

static void check_limit(void)
{
    start_case("a buffer that cannot fit the limit pushes out no other");
    locked_limit = 40 * page; // Regions get 30.
    char *memory = map(NULL, 64 * page, MAP_PRIVATE);
    struct vb_region_use busy = reading(memory + 40 * page, 12 * page),
                         block = reading(memory, page);
    struct vb_region_use whole = reading(memory, 20 * page),
                         other = reading(memory + 24 * page, page);
    struct vb_region *held = vb_region_acquire(&busy, &(bool){0});
    CHECK(held && !hits(block) && !hits(other));
    whole.is_optional = true;
    CHECK(!vb_region_acquire(&whole, &(bool){0}));
    CHECK(hits(block) && hits(other));

    test_case("one that can fit does");
    vb_region_release(held);
    CHECK(hits(other) && !hits(whole) && hits(block) && hits(other));
    CHECK_EQ(live, 2);

    test_case("nor does a rail that cannot be had");
    whole.rails = 3;
    CHECK(!vb_region_acquire(&whole, &(bool){0}));
    CHECK(hits(block) && hits(other));
}

static bool holds_all(VB_UNUSED const void *address)
{
    return true;
}

static void check_other_kinds(void)
{
    start_case("memory that is not the host's is registered each time, and never watched");
    struct vb_memory_kind kind = {holds_all, .can_be_registered = true};
    char *memory = map(NULL, 4 * page, MAP_PRIVATE);
    struct vb_region_use use = reading(memory, 4 * page);
    use.memory = vb_device_memory = &kind;
    int64_t map_reads = counter("ib_registration_map_reads");
    CHECK(!is_cacheable(use));
    struct vb_region *once = vb_region_register_once(&use);
    struct vb_region *window = vb_region_register(memory, 4 * page, VB_ACCESS_REMOTE_READ);
    CHECK(once && window);
    vb_region_share(window, VB_REGION_IF_WATCHED);
    CHECK(!inside(window)->index && !is_cacheable(use));
    vb_region_withdraw(window);
    vb_region_release(once);
    CHECK_EQ(live, 0);
    CHECK_EQ(counter("ib_registration_map_reads"), map_reads);

    test_case("a kind that no adapter can reach");
    kind.can_be_registered = false;
    CHECK(!vb_region_register_once(&use) && !vb_region_register(memory, page, 0));
    CHECK_EQ(registrations, 1 + RAILS);
    vb_device_memory = NULL;
}

static void check_closed_descriptors(void)
{
    start_case("the program closes all its descriptors");
    char *memory = map(NULL, 4 * page, MAP_PRIVATE);
    struct vb_region_use use = reading(memory, 4 * page);
    CHECK(!hits(use));
    closefrom(3);
    map(memory, 4 * page, MAP_PRIVATE);
    CHECK(!is_cacheable(use));
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    CHECKF(vb_settings_load(), "%s", vb_failure());
    page = getpagesize();
    vb_watch_open();
    vb_ib.rail_count = RAILS;
    if (!vb_ib_unmap_start(NULL))
        test_skip(vb_failure());
    vb_ib_unmap_stop();
    if (strcmp(mode, "calls") == 0) {
        check_system_calls();
    } else if (strcmp(mode, "closed") == 0) {
        check_closed_descriptors();
    } else if (strcmp(mode, "limit") == 0) {
        check_limit();
    } else {
        check_many_buffers();
        check_walk("a walk along an array", 10000, 10000);
        check_walk("a walk backwards", -10000, 10000);
        check_walk("a sliding window", 4000, 100000);
        check_rails();
        check_unmapping_under_way();
        check_mapping_replaced_unseen();
        check_relaxed_ordering();
        check_other_kinds();
        check_against_model(); // Last, for the shared mappings that it leaves remembered.
    }
    return 0;
}
