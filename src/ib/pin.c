#include "ib/pin.h"
#include "ib/ib.h"
#include "util/counter.h"
#include "util/memory.h"
#include "util/message.h"
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static struct vb_gauge pinned_bytes;
VB_GAUGE(pinned_bytes, "ib_pinned_bytes",
         "Bytes registered with the adapters, counted once for each rail.");

static uint64_t refusals;
VB_COUNTER(refusals, "ib_registration_failures", VB_EVENTS,
           "Buffers that could not be registered, and were copied instead.");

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

// Users' memory can be copied instead, but a new connection cannot do without pinning. So a quarter
// of the limit is left for those, and for the driver's rings.
static bool make_room(size_t size)
{
    int64_t allowed = vb_ib_locked_memory_limit() / 4 * 3;
    int64_t needed = (int64_t)size * vb_ib.rail_count;
    while ((int64_t)pinned_bytes.level + needed > allowed)
        if (needed > allowed || !vb_ib_cache_evict())
            return refuse(vb_ib_first_rail, size, ENOMEM);
    return true;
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
    if (access & (VB_IB_LOCAL_WRITE | VB_IB_REMOTE_WRITE | VB_IB_REMOTE_ATOMIC))
        flags |= IBV_ACCESS_LOCAL_WRITE;
    if (access & VB_IB_REMOTE_READ)
        flags |= IBV_ACCESS_REMOTE_READ;
    if (access & VB_IB_REMOTE_WRITE)
        flags |= IBV_ACCESS_REMOTE_WRITE;
    if ((access & VB_IB_REMOTE_ATOMIC) && rail->port.device.atomic_cap != IBV_ATOMIC_NONE)
        flags |= IBV_ACCESS_REMOTE_ATOMIC;
    return flags;
}

static void unpin_region(struct vb_ib_region *region)
{
    for (int index = 0; index < VB_IB_RAILS_MAX; index++) {
        if (region->registrations[index])
            vb_ib_unpin(region->registrations[index]);
        region->registrations[index] = NULL;
    }
    vb_list_detach(&region->link);
}

void vb_ib_region_destroy(struct vb_ib_region *region)
{
    unpin_region(region);
    free(region);
}

static bool pin_region(struct vb_ib_region *region, unsigned more_flags)
{
    for (int index = 0; index < vb_ib.rail_count; index++) {
        struct vb_ib_rail *rail = &vb_ib.rails[index];
        struct ibv_mr *registration =
            vb_ib_pin(rail, (void *)region->start, region->end - region->start,
                      verbs_access_of(rail, region->access) | more_flags);
        if (!registration)
            return false;
        region->registrations[index] = registration;
        region->local_keys[index] = registration->lkey;
        region->key.of_rail[index] = registration->rkey;
        region->key.rails |= 1U << index;
    }
    return true;
}

struct vb_ib_region *vb_ib_region_make(uintptr_t start, uintptr_t end, unsigned access,
                                       bool is_relaxed)
{
    struct vb_ib_region *region = VB_NEW(struct vb_ib_region);
    *region = (struct vb_ib_region){.start = start, .end = end, .access = access, .users = 1};
    vb_list_append(&regions, &region->link);
    if (make_room(end - start) && pin_region(region, is_relaxed ? IBV_ACCESS_RELAXED_ORDERING : 0))
        return region;
    int error = errno;
    refusals++;
    vb_ib_region_destroy(region);
    errno = error;
    return NULL;
}

struct vb_ib_region *vb_ib_region_register(const void *start, size_t size, unsigned access)
{
    return vb_ib_region_make((uintptr_t)start, (uintptr_t)start + size, access, false);
}

void vb_ib_regions_close(void)
{
    vb_ib_cache_close();
    VB_LIST_EACH (link, &regions)
        unpin_region(VB_CONTAINER(link, struct vb_ib_region, link));
}
