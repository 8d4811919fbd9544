#include "ib/pin.h"
#include "ib/ib.h"
#include "util/counter.h"
#include "util/memory.h"
#include "util/message.h"
#include "util/setting.h"
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static struct vb_gauge pinned_bytes;
VB_GAUGE(pinned_bytes, "ib_pinned_bytes",
         "Bytes registered with the adapters, counted once for each rail.");

enum { RELAX_AUTO, RELAX_NEVER, RELAX_ALWAYS };

static int64_t relaxing = RELAX_AUTO;
VB_SETTING(relaxing, "IB_RELAXED_ORDERING", VB_CHOICE,
           .choices = (const char *const[]){"auto", "never", "always", NULL},
           .help = "Whether PCIe may reorder the adapter's writes to a message's buffer: auto (on "
                   "AMD processors, which need it for full bandwidth), never or always.");

static struct vb_list regions = VB_LIST_INIT(regions);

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
        vb_gauge_raise(&pinned_bytes, size);
    else
        refuse(rail, size, errno);
    return registration;
}

static unsigned open_among(unsigned rails)
{
    return rails & ((1U << vb_ib.rail_count) - 1);
}

// Users' memory can be copied instead, but a new connection cannot do without pinning. So a quarter
// of the limit is left for those, and for the driver's rings.
static int64_t most_pinned_beside(size_t size, unsigned rails)
{
    return vb_ib_locked_memory_limit() / 4 * 3 -
           (int64_t)size * __builtin_popcount(open_among(rails));
}

static bool can_evict_down_to(int64_t most_pinned, size_t size)
{
    return (int64_t)pinned_bytes.level - vb_ib_cache_evictable() <= most_pinned ||
           refuse(vb_ib_first_rail, size, ENOMEM);
}

bool vb_ib_can_pin(size_t size, unsigned rails)
{
    return can_evict_down_to(most_pinned_beside(size, rails), size);
}

void vb_ib_unpin(struct ibv_mr *registration)
{
    vb_gauge_lower(&pinned_bytes, registration->length);
    int error = ibv_dereg_mr(registration);
    if (error)
        vb_warn_once("cannot deregister memory: %s. It stays pinned until the process ends.",
                     strerror(error));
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

static unsigned verbs_access_of(const struct vb_ib_rail *rail, unsigned access)
{
    unsigned flags = 0;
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

static void unpin_region(struct vb_region *region)
{
    for (int index = 0; index < VB_RDMA_RAILS_MAX; index++) {
        if (region->registrations[index])
            vb_ib_unpin(region->registrations[index]);
        region->registrations[index] = NULL;
    }
    vb_list_detach(&region->link);
}

void vb_ib_region_destroy(struct vb_region *region)
{
    unpin_region(region);
    free(region);
}

bool vb_ib_region_add_rails(struct vb_region *region, unsigned rails)
{
    size_t size = region->end - region->start;
    rails = open_among(rails & ~region->key.rails);
    int64_t most_pinned = most_pinned_beside(size, rails);
    if (!can_evict_down_to(most_pinned, size))
        return false;
    while ((int64_t)pinned_bytes.level > most_pinned && vb_ib_cache_evict())
        continue;
    for (; rails; rails &= rails - 1) {
        int index = __builtin_ctz(rails);
        struct vb_ib_rail *rail = &vb_ib.rails[index];
        struct ibv_mr *registration =
            vb_ib_pin(rail, (void *)region->start, size,
                      verbs_access_of(rail, region->access) |
                          (region->is_relaxed ? IBV_ACCESS_RELAXED_ORDERING : 0));
        if (!registration)
            return false;
        region->registrations[index] = registration;
        region->local_keys[index] = registration->lkey;
        region->key.of_rail[index] = registration->rkey;
        region->key.rails |= 1U << index;
    }
    return true;
}

// Elsewhere it gains nothing, and can make registering slower.
static bool processor_prefers_relaxed(void)
{
#if defined(__x86_64__)
    return __builtin_cpu_is("amd");
#else
    return false;
#endif
}

struct vb_region *vb_ib_region_make(const struct vb_region_use *use, bool may_relax)
{
    bool relaxes = relaxing == RELAX_AUTO ? processor_prefers_relaxed() : relaxing == RELAX_ALWAYS;
    struct vb_region *region = VB_NEW(struct vb_region);
    *region = (struct vb_region){.start = use->start,
                                 .end = use->end,
                                 .layout = use->layout,
                                 .access = use->access,
                                 .users = 1,
                                 .is_relaxed = may_relax && relaxes};
    vb_list_append(&regions, &region->link);
    if (vb_ib_region_add_rails(region, use->rails))
        return region;
    int error = errno;
    vb_ib_region_destroy(region);
    errno = error;
    return NULL;
}

void vb_ib_regions_close(void)
{
    vb_ib_cache_close();
    VB_LIST_EACH (link, &regions)
        unpin_region(VB_CONTAINER(link, struct vb_region, link));
}
