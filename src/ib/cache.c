// The registration cache, and the regions that their owners lend to it.
#include "core/endpoint.h"
#include "ib/ib.h"
#include "ib/pin.h"
#include "ib/unmap.h"
#include "util/counter.h"
#include "util/event.h"
#include "util/map.h"
#include "util/message.h"
#include "util/setting.h"
#include <unistd.h>

// Beyond this, pinning the pages again costs far more than one further region does.
#define MERGED_MAX (16 * VB_MIB)
// No transfer this small asks for a region by default, so such a window is not worth watching.
#define ALWAYS_COPIED (4 * VB_KIB)

static int64_t idle_limit = 4 * VB_GIB;
VB_SETTING(idle_limit, "IB_CACHE_SIZE", VB_SIZE, .live = true,
           .help = "The most bytes that stay registered while no message uses them. 0 turns the "
                   "registration cache off.");

static uint64_t hits, misses, invalidations, evictions, refusals;
VB_COUNTER(hits, "ib_registration_hits", VB_EVENTS, "Buffers found in the registration cache.");
VB_COUNTER(misses, "ib_registration_misses", VB_EVENTS, "Buffers that had to be registered.");
VB_COUNTER(invalidations, "ib_registration_invalidations", VB_EVENTS,
           "Cached registrations dropped because their memory was unmapped.");
VB_COUNTER(evictions, "ib_registration_evictions", VB_EVENTS,
           "Cached registrations dropped to make room.");
VB_COUNTER(refusals, "ib_registration_failures", VB_EVENTS,
           "Buffers that could not be registered, and were copied instead.");
VB_EVENT(registered, "ib_registered", "A buffer was not in the registration cache.", "bytes");

// An unmapping drops the regions in the first two. The third's owners vouch for their pages.
static struct vb_intervals dense, sparse, owned;
static struct vb_map sparse_by_layout;
static struct vb_list idle = VB_LIST_INIT(idle); // The longest idle first.
static int64_t idle_bytes, idle_count, evictable_bytes;
static struct vb_watch unmappings; // Its `ready` is set while it is watched.

static struct vb_region *region_at(struct vb_interval *interval)
{
    return interval ? VB_CONTAINER(interval, struct vb_region, interval) : NULL;
}

static int64_t size_of(const struct vb_region *region)
{
    return (int64_t)(region->end - region->start);
}

static void count_idle(const struct vb_region *region, int change)
{
    idle_count += change;
    idle_bytes += change * size_of(region);
    evictable_bytes += change * size_of(region) * __builtin_popcount(region->key.rails);
}

static void leave_idle(struct vb_region *region)
{
    vb_list_remove(&region->idle_link);
    count_idle(region, -1);
}

static void enter(struct vb_region *region, struct vb_intervals *index)
{
    region->index = index;
    region->interval = (struct vb_interval){.start = region->start, .end = region->end};
    vb_intervals_add(index, &region->interval);
    if (index == &sparse)
        vb_map_put(&sparse_by_layout, (struct vb_key){region->layout, region->start}, region);
}

// A region in use lives on until it is released.
static void drop(struct vb_region *region)
{
    vb_intervals_remove(region->index, &region->interval);
    if (region->index == &sparse)
        vb_map_remove(&sparse_by_layout, (struct vb_key){region->layout, region->start});
    region->index = NULL;
    if (region->users == 0) {
        leave_idle(region);
        vb_ib_region_destroy(region);
    }
}

// Returns how many.
static uint64_t drop_overlapping(struct vb_intervals *index, uintptr_t start, uintptr_t end)
{
    uint64_t count = 0;
    for (struct vb_interval *each; (each = vb_intervals_overlapping(index, start, end, NULL));
         count++)
        drop(region_at(each));
    return count;
}

bool vb_ib_cache_evict(void)
{
    if (vb_list_is_empty(&idle))
        return false;
    evictions++;
    drop(VB_CONTAINER(idle.next, struct vb_region, idle_link));
    return true;
}

int64_t vb_ib_cache_evictable(void)
{
    return evictable_bytes;
}

static void invalidate(uintptr_t start, uintptr_t end)
{
    invalidations += drop_overlapping(&dense, start, end) + drop_overlapping(&sparse, start, end);
}

// Keeps freed memory from staying pinned until the next large message.
static void invalidate_soon(VB_UNUSED struct vb_watch *watch)
{
    vb_ib_unmap_collect(invalidate);
}

static bool is_enabled(void)
{
    static bool is_refused;
    if (unmappings.ready || idle_limit == 0)
        return idle_limit > 0;
    // After the last finalize, nobody would stop the thread.
    if (is_refused || (vb_slow_flags() & VB_SLOW_CLOSED))
        return false;
    is_refused = !vb_ib_unmap_start();
    if (is_refused) {
        vb_warn("%s", vb_failure());
        return false;
    }
    unmappings = (struct vb_watch){vb_ib_unmap_descriptor(), invalidate_soon};
    vb_watch_add(&unmappings);
    return true;
}

// Whether all that is cached can be trusted now.
static bool settle(void)
{
    return is_enabled() && vb_ib_unmap_settle(invalidate);
}

static struct vb_region_use in_whole_pages(struct vb_region_use use)
{
    uintptr_t page = getpagesize();
    use.start &= -page;
    use.end = vb_round_up(use.end, page);
    return use;
}

static bool includes(unsigned bits, unsigned wanted)
{
    return (bits & wanted) == wanted;
}

// One that is on all the rails too, if there is a choice.
static struct vb_region *find(const struct vb_intervals *index, const struct vb_region_use *use)
{
    struct vb_region *found = NULL;
    for (struct vb_interval *each = NULL;
         (each = vb_intervals_holding(index, use->start, use->end, each));) {
        if (!includes(region_at(each)->access, use->access))
            continue;
        found = region_at(each);
        if (includes(found->key.rails, use->rails))
            break;
    }
    return found;
}

static struct vb_region *with_same_blocks(const struct vb_region_use *pages)
{
    return vb_map_get(&sparse_by_layout, (struct vb_key){pages->layout, pages->start});
}

static struct vb_region *find_sparse(const struct vb_region_use *pages)
{
    struct vb_region *region = with_same_blocks(pages);
    return region && region->end >= pages->end && includes(region->access, pages->access) ? region
                                                                                          : NULL;
}

static void count_miss(const struct vb_region_use *use)
{
    misses++;
    vb_event_raise(registered, (int64_t)(use->end - use->start));
}

// False if there is no region, or it cannot be had on the rails.
static bool take(struct vb_region *region, const struct vb_region_use *use)
{
    if (!region)
        return false;
    if (region->users++ == 0)
        leave_idle(region);
    if (includes(region->key.rails, use->rails)) {
        hits++;
    } else if (vb_ib_region_add_rails(region, use->rails)) {
        count_miss(use);
    } else {
        vb_region_release(region);
        return false;
    }
    return true;
}

// No page gains a right that no message has needed there. Only a region no larger than the new one
// is merged into it, so a walk along an array pins each page a logarithmic number of times.
static bool can_absorb(const struct vb_region_use *pages, const struct vb_region *other)
{
    if (other->users > 0)
        return false;
    if (pages->start <= other->start && other->end <= pages->end)
        return includes(pages->access, other->access) ||
               (pages->start == other->start && pages->end == other->end);
    int64_t size = (int64_t)(pages->end - pages->start);
    return other->access == pages->access && size_of(other) <= size &&
           size_of(other) + size <= vb_min(MERGED_MAX, idle_limit);
}

// Drops the regions that a new one replaces, and returns what that must then be. Their pages have
// been watched since they were a message's data, so none is being discarded unheard of.
static struct vb_region_use absorb(struct vb_region_use pages)
{
    struct vb_region *other;
    if (pages.layout != VB_REGION_DENSE) {
        if ((other = with_same_blocks(&pages))) {
            pages.access |= other->access;
            drop(other);
        }
        return pages;
    }
    for (struct vb_interval *kept = NULL;
         (other = region_at(vb_intervals_overlapping(&dense, pages.start, pages.end, kept)));) {
        if (!can_absorb(&pages, other)) {
            kept = &other->interval;
            continue;
        }
        if (other->start < pages.start || other->end > pages.end ||
            !includes(pages.access, other->access))
            kept = NULL; // Those that were passed over may fit now.
        pages.start = vb_min((int64_t)pages.start, (int64_t)other->start);
        pages.end = vb_max((int64_t)pages.end, (int64_t)other->end);
        pages.access |= other->access;
        drop(other);
    }
    return pages;
}

static struct vb_region *refuse(const struct vb_region_use *use)
{
    refusals += !use->is_optional;
    if (!use->is_optional && errno != EFAULT)
        vb_warn_once("large messages are copied, which is slower: %s", vb_failure());
    return NULL;
}

static struct vb_region *add(const struct vb_region_use *pages)
{
    // Asked first, so that no region is dropped for one that cannot be had.
    if (!vb_ib_can_pin(pages->end - pages->start, pages->rails))
        return refuse(pages);
    struct vb_region_use merged = absorb(*pages);
    struct vb_region *region = vb_ib_region_make(&merged, true);
    // Some of the older pages may have become read-only.
    if (!region &&
        (merged.end - merged.start > pages->end - pages->start || merged.access != pages->access))
        region = vb_ib_region_make(pages, true);
    if (!region)
        return refuse(pages);
    enter(region, pages->layout == VB_REGION_DENSE ? &dense : &sparse);
    return region;
}

struct vb_region *vb_region_acquire(const struct vb_region_use *use, bool *is_cacheable)
{
    *is_cacheable = true;
    struct vb_region *region = find(&owned, use);
    if (take(region, use))
        return region;
    struct vb_region_use pages = in_whole_pages(*use);
    bool is_settled = settle();
    if (is_settled &&
        (take(region = find_sparse(&pages), use) || take(region = find(&dense, use), use)))
        return region;
    // Watched first, so that no unmapping can slip in between.
    if (!(*is_cacheable = is_settled && vb_ib_unmap_watch(pages.start, pages.end)))
        return NULL;
    count_miss(use);
    return add(&pages);
}

struct vb_region *vb_region_register_once(const struct vb_region_use *use)
{
    count_miss(use);
    struct vb_region *region = vb_ib_region_make(use, true);
    return region ? region : refuse(use);
}

struct vb_region *vb_region_register(const void *start, size_t size, unsigned access)
{
    struct vb_region_use use = {(uintptr_t)start, (uintptr_t)start + size, access, .rails = ~0U};
    struct vb_region *region = vb_ib_region_make(&use, false);
    refusals += !region;
    return region;
}

void vb_region_lend(struct vb_region *region, enum vb_region_lifetime lifetime)
{
    if (!region || size_of(region) <= ALWAYS_COPIED)
        return;
    struct vb_region_use pages =
        in_whole_pages((struct vb_region_use){.start = region->start, .end = region->end});
    if (lifetime == VB_REGION_CERTAIN)
        enter(region, &owned);
    else if (settle() && vb_ib_unmap_watch(pages.start, pages.end))
        enter(region, &dense);
}

void vb_region_withdraw(struct vb_region *region)
{
    if (region && region->index)
        drop(region);
    vb_region_release(region);
}

// The devices' other users need registrations too.
static int64_t idle_count_limit(void)
{
    int64_t limit = INT64_MAX;
    for (int index = 0; index < vb_ib.rail_count; index++)
        limit = vb_min(limit, vb_ib.rails[index].port.device.max_mr / 4);
    return limit;
}

void vb_region_release(struct vb_region *region)
{
    if (!region || --region->users > 0)
        return;
    if (!region->index) {
        vb_ib_region_destroy(region);
        return;
    }
    // One that cannot stay anyway does not push out the others.
    (size_of(region) > idle_limit ? vb_list_prepend : vb_list_append)(&idle, &region->idle_link);
    count_idle(region, 1);
    while (idle_bytes > idle_limit || idle_count > idle_count_limit())
        vb_ib_cache_evict();
}

void vb_ib_cache_close(void)
{
    drop_overlapping(&dense, 0, UINTPTR_MAX);
    drop_overlapping(&sparse, 0, UINTPTR_MAX);
    drop_overlapping(&owned, 0, UINTPTR_MAX);
    vb_map_clear(&sparse_by_layout);
    if (!unmappings.ready)
        return;
    vb_watch_remove(&unmappings);
    unmappings.ready = NULL;
    vb_ib_unmap_stop();
}
