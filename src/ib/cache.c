#include "ib/cache.h"
#include "ib/unmap.h"
#include "util/diagnostic.h"
#include "util/memcheck.h"
#include "util/setting.h"
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Beyond this, pinning the pages again costs far more than one further region does.
#define MERGED_MAX (16 * VB_MIB)
// No transfer this small asks for a region by default, so such a window is not worth watching.
#define ALWAYS_COPIED (4 * VB_KIB)

static int64_t idle_limit = 4 * VB_GIB;
VB_SETTING(idle_limit, "IB_CACHE_SIZE", VB_SIZE, .live = true,
           .help = "The most bytes that stay registered while no message uses them. 0 turns the "
                   "registration cache off.");

static uint64_t invalidations, evictions;
VB_COUNTER(invalidations, "ib_registration_invalidations", VB_EVENTS,
           "Cached registrations dropped because their memory was unmapped.");
VB_COUNTER(evictions, "ib_registration_evictions", VB_EVENTS,
           "Cached registrations dropped to make room.");

struct vb_list vb_ib_all_regions = VB_LIST_INIT(vb_ib_all_regions);
struct vb_map vb_ib_regions_by_key;
int64_t vb_ib_evictable_bytes;
struct vb_gauge vb_ib_pinned_bytes;
VB_GAUGE(vb_ib_pinned_bytes, "ib_pinned_bytes",
         "Bytes registered with the adapters, counted once for each rail.");

// An unmapping drops the regions in the first two. The third's pages are their owners' care.
static struct vb_intervals dense, sparse, owned;
static struct vb_map sparse_by_layout;
static struct vb_list idle = VB_LIST_INIT(idle); // The longest idle first.
static int64_t idle_bytes, idle_count;
static bool is_watching;

static struct vb_ib_region *region_at(struct vb_interval *interval)
{
    return interval ? VB_CONTAINER(interval, struct vb_ib_region, interval) : NULL;
}

static int64_t size_of(const struct vb_ib_region *region)
{
    return (int64_t)(region->base.end - region->base.start);
}

void vb_ib_unpin(struct ibv_mr *registration)
{
    if (!registration)
        return;
    vb_gauge_lower(&vb_ib_pinned_bytes, registration->length);
    int error = ibv_dereg_mr(registration);
    if (error)
        vb_warn_once("cannot deregister memory: %s. It stays pinned until the process ends.",
                     strerror(error));
}

static struct vb_ib_region *unpin_region(struct vb_ib_region *region)
{
    for (int index = 0; index < VB_RDMA_RAILS_MAX; index++) {
        if (region->registrations[index])
            vb_map_remove(&vb_ib_regions_by_key,
                          (struct vb_key){index, region->base.key.of_rail[index]});
        vb_ib_unpin(region->registrations[index]);
        region->registrations[index] = NULL;
    }
    vb_list_detach(&region->link);
    return region;
}

static void count_idle(const struct vb_ib_region *region, int change)
{
    idle_count += change;
    idle_bytes += change * size_of(region);
    vb_ib_evictable_bytes += change * size_of(region) * __builtin_popcount(region->base.key.rails);
}

static void leave_idle(struct vb_ib_region *region)
{
    vb_list_remove(&region->idle_link);
    count_idle(region, -1);
}

static void enter(struct vb_ib_region *region, struct vb_intervals *index)
{
    region->index = index;
    region->interval = (struct vb_interval){.start = region->base.start, .end = region->base.end};
    vb_intervals_add(index, &region->interval);
    if (index == &sparse)
        vb_map_put(&sparse_by_layout, (struct vb_key){region->layout, region->base.start}, region);
}

// A region in use lives on until it is released.
static void drop(struct vb_ib_region *region)
{
    vb_intervals_remove(region->index, &region->interval);
    if (region->index == &sparse)
        vb_map_remove(&sparse_by_layout, (struct vb_key){region->layout, region->base.start});
    region->index = NULL;
    if (region->users == 0) {
        leave_idle(region);
        free(unpin_region(region));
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
    drop(VB_CONTAINER(idle.next, struct vb_ib_region, idle_link));
    return true;
}

static void invalidate(uintptr_t start, uintptr_t end)
{
    invalidations += drop_overlapping(&dense, start, end) + drop_overlapping(&sparse, start, end);
}

// Whether the cache is in use, and all that it holds can be trusted now.
static bool settle(void)
{
    static bool is_refused;
    if (vb_under_memcheck) // Nothing of the user's is registered.
        return false;
    // After the last finalize, nobody would stop the thread.
    if (!is_watching && idle_limit > 0 && !is_refused && vb_ib.phase != VB_PHASE_IDLE) {
        is_watching = vb_ib_unmap_start(invalidate);
        is_refused = !is_watching;
        if (is_refused)
            vb_warn("%s", vb_failure());
    }
    return is_watching && idle_limit > 0 && vb_ib_unmap_settle();
}

struct vb_region_use vb_ib_whole_pages(struct vb_region_use use)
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
static struct vb_ib_region *find(const struct vb_intervals *index, const struct vb_region_use *use)
{
    struct vb_ib_region *found = NULL;
    for (struct vb_interval *each = NULL;
         (each = vb_intervals_holding(index, use->start, use->end, each));) {
        if (!includes(region_at(each)->access, use->access))
            continue;
        found = region_at(each);
        if (includes(found->base.key.rails, use->rails))
            break;
    }
    return found;
}

static struct vb_ib_region *with_same_blocks(const struct vb_region_use *pages)
{
    return vb_map_get(&sparse_by_layout, (struct vb_key){pages->layout, pages->start});
}

struct vb_ib_region *vb_ib_cache_take(const struct vb_region_use *use, bool *is_settled)
{
    struct vb_ib_region *region = find(&owned, use);
    if (!region && (*is_settled = settle())) {
        struct vb_region_use pages = vb_ib_whole_pages(*use);
        region = with_same_blocks(&pages);
        if (!region || region->base.end < pages.end || !includes(region->access, use->access))
            region = find(&dense, use);
    }
    if (region && region->users++ == 0)
        leave_idle(region);
    return region;
}

// No page gains a right that no message has needed there. Only a region no larger than the new one
// is merged into it, so a walk along an array pins each page a logarithmic number of times.
static bool can_absorb(const struct vb_region_use *pages, const struct vb_ib_region *other)
{
    if (other->users > 0)
        return false;
    if (pages->start <= other->base.start && other->base.end <= pages->end)
        return includes(pages->access, other->access) ||
               (pages->start == other->base.start && pages->end == other->base.end);
    int64_t size = (int64_t)(pages->end - pages->start);
    return other->access == pages->access && size_of(other) <= size &&
           size_of(other) + size <= vb_min(MERGED_MAX, idle_limit);
}

// The pages of those that it drops have been watched since they were a message's data, so none is
// being discarded unheard of.
struct vb_region_use vb_ib_cache_absorb(struct vb_region_use pages)
{
    struct vb_ib_region *other;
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
        if (other->base.start < pages.start || other->base.end > pages.end ||
            !includes(pages.access, other->access))
            kept = NULL; // Those that were passed over may fit now.
        pages.start = vb_min((int64_t)pages.start, (int64_t)other->base.start);
        pages.end = vb_max((int64_t)pages.end, (int64_t)other->base.end);
        pages.access |= other->access;
        drop(other);
    }
    return pages;
}

void vb_ib_cache_add(struct vb_ib_region *region)
{
    enter(region, region->layout == VB_REGION_DENSE ? &dense : &sparse);
}

void vb_region_share(struct vb_region *region, enum vb_region_lifetime lifetime)
{
    vb_lock_process();
    struct vb_ib_region *whole = (struct vb_ib_region *)region;
    if (!whole || whole->memory || size_of(whole) <= ALWAYS_COPIED)
        return;
    struct vb_region_use pages =
        vb_ib_whole_pages((struct vb_region_use){.start = region->start, .end = region->end});
    if (lifetime == VB_REGION_CERTAIN)
        enter(whole, &owned);
    else if (settle() && vb_ib_unmap_watch(pages.start, pages.end))
        enter(whole, &dense);
}

void vb_region_withdraw(struct vb_region *region)
{
    vb_lock_process();
    struct vb_ib_region *whole = (struct vb_ib_region *)region;
    if (whole && whole->index)
        drop(whole);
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
    vb_lock_process();
    struct vb_ib_region *whole = (struct vb_ib_region *)region;
    if (!whole || --whole->users > 0)
        return;
    if (!whole->index) {
        free(unpin_region(whole));
        return;
    }
    // One that cannot stay anyway does not push out the others.
    (size_of(whole) > idle_limit ? vb_list_prepend : vb_list_append)(&idle, &whole->idle_link);
    count_idle(whole, 1);
    while (idle_bytes > idle_limit || idle_count > idle_count_limit())
        vb_ib_cache_evict();
}

void vb_ib_cache_close(void)
{
    drop_overlapping(&dense, 0, UINTPTR_MAX);
    drop_overlapping(&sparse, 0, UINTPTR_MAX);
    drop_overlapping(&owned, 0, UINTPTR_MAX);
    vb_map_clear(&sparse_by_layout);
    if (is_watching)
        vb_ib_unmap_stop();
    is_watching = false;
}

void vb_ib_regions_close(void)
{
    vb_ib_cache_close();
    VB_LIST_EACH (link, &vb_ib_all_regions)
        unpin_region(VB_CONTAINER(link, struct vb_ib_region, link));
}
