// Memory regions and the count of pinned pages.
//
// Nothing is really pinned. To notice that a region's pages were replaced, its mapping is marked
// with a memory policy that changes nothing and that a new mapping lacks, and madvise is watched.
#include "strict.h"
#include <inttypes.h>
#include <linux/mempolicy.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

// A key is an index, a generation, and whether it is the remote one.
#define INDEX_SHIFT 12
#define REMOTE_KEY 1
#define REMOTE_WRITING (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)

static struct mr *table[1 << (32 - INDEX_SHIFT)];
static uint32_t table_size, generation;
static size_t pinned;

bool pin(size_t bytes)
{
    if (bytes > profile.max_pinned - pinned)
        return false;
    pinned += bytes;
    raise_to(&totals.pinned, pinned);
    return true;
}

void unpin(size_t bytes)
{
    pinned -= bytes;
}

static uintptr_t page_start(uintptr_t address)
{
    return address & -(uintptr_t)getpagesize();
}

static size_t page_span(const void *address, size_t length)
{
    uintptr_t start = (uintptr_t)address;
    return page_start(start + length - 1) + getpagesize() - page_start(start);
}

static bool has_mark(uintptr_t address)
{
    int policy;
    return syscall(SYS_get_mempolicy, &policy, NULL, 0, address, MPOL_F_ADDR) == 0 &&
           policy != MPOL_DEFAULT;
}

static void record_replaced(uintptr_t start, uintptr_t end)
{
    for (uint32_t index = 0; index < table_size; index++) {
        struct mr *mr = table[index];
        if (!mr || end <= (uintptr_t)mr->verbs.addr ||
            start >= (uintptr_t)mr->verbs.addr + mr->verbs.length)
            continue;
        if (!mr->replaced_end || start < mr->replaced_start)
            mr->replaced_start = start;
        if (end > mr->replaced_end)
            mr->replaced_end = end;
    }
}

int madvise(void *addr, size_t len, int advice)
{
    if (own_node && (advice == MADV_DONTNEED || advice == MADV_FREE || advice == MADV_REMOVE)) {
        ENTER();
        record_replaced((uintptr_t)addr, (uintptr_t)addr + len);
    }
    return (int)syscall(SYS_madvise, addr, len, advice);
}

// Whole mappings are marked, since a part would be split off. The older regions in one that has
// no mark have lost their pages.
static bool mark(uintptr_t start, size_t span)
{
    if (has_mark(start) && has_mark(start + span - 1) && span <= 2 * (size_t)getpagesize())
        return true;
    FILE *maps = fopen("/proc/self/maps", "re");
    REQUIRE(maps, "usage", "/proc/self/maps: %s", strerror(errno));
    bool is_marked = true;
    char *line = NULL, *dash;
    for (size_t size = 0; getline(&line, &size, maps) > 0;) {
        uintptr_t from = strtoull(line, &dash, 16), to = strtoull(dash + 1, NULL, 16);
        if (from >= start + span)
            break;
        if (to <= start || has_mark(from))
            continue;
        record_replaced(from, to);
        is_marked &= syscall(SYS_mbind, from, to - from, MPOL_LOCAL, NULL, 0, 0) == 0;
    }
    free(line);
    fclose(maps);
    return is_marked;
}

bool mr_is_stale(const struct mr *mr, uint64_t address, uint64_t length)
{
    uintptr_t last = address + length - 1;
    if (!mr->is_marked)
        return false;
    return (address < mr->replaced_end && last >= mr->replaced_start) || !has_mark(address) ||
           (page_start(last) != page_start(address) && !has_mark(last));
}

void mr_require_fresh(const struct mr *mr, uint64_t address, uint64_t length)
{
    REQUIRE(!mr_is_stale(mr, address, length), "stale-region",
            "the pages at %#" PRIx64 " (%" PRIu64 " bytes) were unmapped or replaced after they "
            "were registered, so an HCA would use the old ones",
            address, length);
}

static struct ibv_mr *register_region(struct ibv_pd *pd, void *address, size_t length,
                                      unsigned access)
{
    REQUIRE(length > 0, "empty-region", "a region of length 0 is registered");
    REQUIRE(!(access & REMOTE_WRITING) || (access & IBV_ACCESS_LOCAL_WRITE), "region-rights",
            "remote writes and atomics need IBV_ACCESS_LOCAL_WRITE");
    if (access & IBV_ACCESS_ON_DEMAND)
        return null_with(EOPNOTSUPP);
    uintptr_t start = page_start((uintptr_t)address);
    size_t span = page_span(address, length);
    uint32_t index = 0;
    while (index < table_size && table[index])
        index++;
    REQUIRE(index < sizeof table / sizeof *table, "usage", "too many regions");
    if (injected("ibv_reg_mr") || index == (uint32_t)profile.max_mr || !pin(span))
        return null_with(profile.max_pinned ? ENOMEM : EPERM);
    int populate = access & IBV_ACCESS_LOCAL_WRITE ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
    if (syscall(SYS_madvise, start, span, populate) != 0) {
        unpin(span);
        return null_with(EFAULT);
    }
    uint32_t key = index << INDEX_SHIFT | (1 + generation++ % 2047) << 1;
    struct mr *mr = allocate(sizeof *mr);
    *mr = (struct mr){.verbs = {pd->context, pd, address, length, index, key, key | REMOTE_KEY},
                      .access = access,
                      .is_marked = mark(start, span)};
    table[index] = mr;
    table_size += index == table_size;
    pd_of(pd)->children++;
    trace("mr", pd->context, "length=%zu access=%#x relaxed=%d", length, access,
          !!(access & IBV_ACCESS_RELAXED_ORDERING));
    return &mr->verbs;
}

struct ibv_mr *(ibv_reg_mr)(struct ibv_pd *pd, void *addr, size_t length, int access)
{
    ENTER();
    return register_region(pd, addr, length, access);
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                unsigned access)
{
    ENTER();
    return iova == (uintptr_t)addr ? register_region(pd, addr, length, access)
                                   : null_with(EOPNOTSUPP);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    ENTER();
    REQUIRE(((struct mr *)mr)->users == 0, "region-in-use",
            "%zu bytes at %p are deregistered before a work request on them has completed",
            mr->length, mr->addr);
    qp_each(rdma_land_writes);
    table[mr->handle] = NULL;
    unpin(page_span(mr->addr, mr->length));
    pd_of(mr->pd)->children--;
    free(mr);
    return injected(__func__) ? errno = EIO : 0;
}

struct mr *mr_find(struct ibv_pd *pd, uint32_t key, uint64_t address, uint64_t length,
                   unsigned access)
{
    struct mr *mr = table[key >> INDEX_SHIFT];
    bool is_remote = access & ~IBV_ACCESS_LOCAL_WRITE;
    if (!mr || key != (is_remote ? mr->verbs.rkey : mr->verbs.lkey) ||
        pd_of(mr->verbs.pd)->protection != pd_of(pd)->protection)
        return NULL;
    uint64_t offset = address - (uintptr_t)mr->verbs.addr;
    bool is_inside = offset <= mr->verbs.length && length <= mr->verbs.length - offset;
    return is_inside && (mr->access & access) == access ? mr : NULL;
}
