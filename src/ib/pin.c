// Registering memory: the library's own, and users' where the cache has no region for it.
#include "ib/pin.h"
#include "ib/unmap.h"
#include "util/diagnostic.h"
#include "util/event.h"
#include "util/memcheck.h"
#include "util/memory.h"
#include "util/setting.h"
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static uint64_t hits, misses, refusals;
VB_COUNTER(hits, "ib_registration_hits", VB_EVENTS, "Buffers found in the registration cache.");
VB_COUNTER(misses, "ib_registration_misses", VB_EVENTS, "Buffers that had to be registered.");
VB_COUNTER(refusals, "ib_registration_failures", VB_EVENTS,
           "Buffers that could not be registered, and were copied instead.");
VB_EVENT(registered, "ib_registered", "A buffer was not in the registration cache.", "bytes");

enum { RELAX_AUTO, RELAX_NEVER, RELAX_ALWAYS };

static int64_t relaxing = RELAX_AUTO;
VB_SETTING(relaxing, "IB_RELAXED_ORDERING", VB_CHOICE,
           .choices = (const char *const[]){"auto", "never", "always", NULL},
           .help = "Whether PCIe may reorder the adapter's writes to a message's buffer: auto (on "
                   "AMD processors, which need it for full bandwidth), never or always.");

static bool refuse(const struct vb_ib_rail *rail, size_t size, int error)
{
    char what[48];
    snprintf(what, sizeof what, "register %s", vb_size_text(size).text);
    vb_ib_refused(rail, what, error);
    errno = error;
    return false;
}

struct ibv_mr *vb_ib_pin(struct vb_ib_rail *rail, void *start, size_t size, unsigned verbs_access)
{
    struct ibv_mr *registration;
    do {
        errno = 0; // Not every provider sets it.
        registration = ibv_reg_mr(rail->domain, start, size, verbs_access);
    } while (!registration && errno == ENOMEM && vb_ib_cache_evict());
    if (registration)
        vb_gauge_raise(&vb_ib_pinned_bytes, size);
    else
        refuse(rail, size, errno);
    return registration;
}

struct ibv_mr *vb_ib_pin_new(struct vb_ib_rail *rail, size_t size, unsigned verbs_access)
{
    void *memory = memset(vb_alloc_aligned(getpagesize(), size), 0, size);
    struct ibv_mr *registration = vb_ib_pin(rail, memory, size, verbs_access);
    if (!registration)
        free(memory);
    return registration;
}

void vb_ib_pin_free(struct ibv_mr *registration)
{
    if (!registration)
        return;
    void *memory = registration->addr;
    vb_ib_unpin(registration);
    free(memory);
}

static unsigned verbs_access_of(const struct vb_ib_rail *rail, const struct vb_ib_region *region)
{
    unsigned access = region->access, flags = region->is_relaxed ? IBV_ACCESS_RELAXED_ORDERING : 0;
    if (access & (VB_ACCESS_LOCAL_WRITE | VB_ACCESS_REMOTE_WRITE | VB_ACCESS_REMOTE_ATOMIC))
        flags |= IBV_ACCESS_LOCAL_WRITE;
    if (access & VB_ACCESS_REMOTE_READ)
        flags |= IBV_ACCESS_REMOTE_READ;
    if (access & VB_ACCESS_REMOTE_WRITE)
        flags |= IBV_ACCESS_REMOTE_WRITE;
    if ((access & VB_ACCESS_REMOTE_ATOMIC) && rail->port.device.atomic_cap != IBV_ATOMIC_NONE)
        flags |= IBV_ACCESS_REMOTE_ATOMIC;
    return flags;
}

// Users' memory can be copied instead, but a new connection cannot do without pinning. So a quarter
// of the limit is left for those, and for the driver's rings.
static int64_t pinned_max(void)
{
    return vb_ib_locked_memory_limit() / 4 * 3;
}

// Whether it fits once all idle regions are evicted. False with vb_failure() and errno.
static bool fits(size_t size, unsigned rails, int64_t most)
{
    int64_t busy = (int64_t)vb_ib_pinned_bytes.level - vb_ib_evictable_bytes;
    return busy + (int64_t)size * __builtin_popcount(rails) <= most ||
           refuse(vb_ib_first_rail, size, ENOMEM);
}

// Registers a region that is in use on those of `rails` that it lacks. False as above.
static bool add_rails(struct vb_ib_region *region, unsigned rails, int64_t most)
{
    struct vb_rdma_key *key = &region->base.key;
    size_t size = region->base.end - region->base.start;
    rails &= vb_ib_all_rails() & ~key->rails;
    if (!fits(size, rails, most))
        return false;
    most -= (int64_t)size * __builtin_popcount(rails);
    while ((int64_t)vb_ib_pinned_bytes.level > most && vb_ib_cache_evict())
        continue;
    for (; rails; rails &= rails - 1) {
        struct vb_ib_rail *rail = &vb_ib.rails[__builtin_ctz(rails)];
        struct ibv_mr *registration =
            vb_ib_pin(rail, (void *)region->base.start, size, verbs_access_of(rail, region));
        if (!registration)
            return false;
        region->registrations[rail->index] = registration;
        key->of_rail[rail->index] = registration->rkey;
        key->rails |= 1U << rail->index;
        vb_map_put(&vb_ib_regions_by_key, (struct vb_key){rail->index, registration->rkey}, region);
    }
    return true;
}

// Elsewhere than on AMD's processors it gains nothing, and can make registering slower.
static bool relaxes_ordering(void)
{
#if defined(__x86_64__)
    if (relaxing == RELAX_AUTO)
        return __builtin_cpu_is("amd");
#endif
    return relaxing == RELAX_ALWAYS;
}

// All of users' memory is registered here. The region has one user. NULL with vb_failure() and
// errno.
static struct vb_region *make(const struct vb_region_use *use, bool is_relaxed, int64_t most)
{
    errno = EFAULT;
    if (vb_under_memcheck || (use->memory && !use->memory->can_be_registered))
        return vb_fail(NULL, "the adapter cannot reach this kind of memory.");
    struct vb_ib_region *region = VB_NEW(struct vb_ib_region);
    *region = (struct vb_ib_region){.base = {.start = use->start, .end = use->end},
                                    .memory = use->memory,
                                    .layout = use->layout,
                                    .access = use->access,
                                    .users = 1,
                                    .is_relaxed = is_relaxed};
    vb_list_append(&vb_ib_all_regions, &region->link);
    if (add_rails(region, use->rails, most))
        return &region->base;
    int error = errno;
    vb_region_release(&region->base);
    errno = error;
    return NULL;
}

static void count_miss(const struct vb_region_use *use)
{
    misses++;
    vb_event_raise(registered, (int64_t)(use->end - use->start));
}

// Memory that no adapter can reach is worth no warning.
static struct vb_region *count_refusal(const struct vb_region_use *use)
{
    refusals += !use->is_optional;
    if (!use->is_optional && errno != EFAULT)
        vb_warn_once("large messages are copied, which is slower: %s", vb_failure());
    return NULL;
}

static struct vb_region *make_and_cache(const struct vb_region_use *pages)
{
    int64_t most = pinned_max();
    // Asked first, so that no region is dropped for one that cannot be had.
    if (!fits(pages->end - pages->start, pages->rails & vb_ib_all_rails(), most))
        return count_refusal(pages);
    struct vb_region_use merged = vb_ib_cache_absorb(*pages);
    struct vb_region *region = make(&merged, relaxes_ordering(), most);
    // Some of the older pages may have become read-only.
    if (!region &&
        (merged.end - merged.start > pages->end - pages->start || merged.access != pages->access))
        region = make(pages, relaxes_ordering(), most);
    if (!region)
        return count_refusal(pages);
    vb_ib_cache_add((struct vb_ib_region *)region);
    return region;
}

struct vb_region *vb_region_acquire(const struct vb_region_use *use, bool *is_cacheable)
{
    vb_lock_process();
    bool is_settled = false;
    struct vb_ib_region *region = use->memory ? NULL : vb_ib_cache_take(use, &is_settled);
    *is_cacheable = true;
    if (region && !(use->rails & ~region->base.key.rails)) {
        hits++;
        return &region->base;
    }
    if (region && add_rails(region, use->rails, pinned_max())) {
        count_miss(use);
        return &region->base;
    }
    vb_region_release((struct vb_region *)region);
    // Watched first, so that no unmapping can slip in between.
    struct vb_region_use pages = vb_ib_whole_pages(*use);
    if (!(*is_cacheable = is_settled && vb_ib_unmap_watch(pages.start, pages.end)))
        return NULL;
    count_miss(use);
    return make_and_cache(&pages);
}

struct vb_region *vb_region_register_once(const struct vb_region_use *use)
{
    vb_lock_process();
    count_miss(use);
    struct vb_region *region = make(use, relaxes_ordering(), pinned_max());
    return region ? region : count_refusal(use);
}

struct vb_region *vb_region_register(const void *start, size_t size, unsigned access)
{
    vb_lock_process();
    struct vb_region_use use = {(uintptr_t)start, (uintptr_t)start + size, access, .rails = ~0U,
                                .memory = vb_memory_kind_of(start)};
    struct vb_region *region = make(&use, false, pinned_max());
    refusals += !region;
    return region;
}
