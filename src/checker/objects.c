#include "checker/objects.h"
#include "boot/boot.h"
#include "checker/allocations.h"
#include "checker/findings.h"
#include "comm/connect.h"
#include "dt/definition.h"
#include "generated/calls.h"

#define MEMORY VB_KIND_NONE // From MPI_Alloc_mem.

// Some calls give one handle many times, and each must be freed.
struct held_object {
    enum vb_kind kind;
    const struct vb_site *site; // The latest that gave it.
    int64_t count;
};

static struct vb_map held; // By kind and handle.

static uintptr_t handle_at(struct vb_handle_place handle)
{
    return handle.kind == VB_KIND_KEYVAL ? (uintptr_t) * (const int *)handle.place
                                         : (uintptr_t) * (void *const *)handle.place;
}

static void add(enum vb_kind kind, uintptr_t handle, const struct vb_site *site)
{
    struct held_object *object = vb_map_get(&held, (struct vb_key){kind, handle});
    if (!object)
        vb_map_put(&held, (struct vb_key){kind, handle}, object = VB_NEW(struct held_object));
    *object = (struct held_object){kind, site, object->count + 1};
}

static void drop(enum vb_kind kind, uintptr_t handle)
{
    struct held_object *object = vb_map_get(&held, (struct vb_key){kind, handle});
    if (object && --object->count == 0)
        free(vb_map_remove(&held, (struct vb_key){kind, handle}));
}

static bool must_be_freed(enum vb_kind kind, uintptr_t handle)
{
    if (kind == VB_KIND_KEYVAL)
        return true;
    return !vb_handle_is_predefined((void *)handle) && (void *)handle != vb_comm_parent &&
           !(kind == VB_KIND_TYPE && ((struct vb_type *)handle)->derived->permanent);
}

void vb_objects_enter(struct vb_checked_call *call)
{
    if (call->details.changed.place)
        call->changed_handle = handle_at(call->details.changed);
    if (call->facts.function == VB_MPI_Free_mem) {
        vb_allocation_remove(call->details.base);
        drop(MEMORY, (uintptr_t)call->details.base);
    }
}

void vb_objects_leave(struct vb_checked_call *call)
{
    const struct vb_details *details = &call->details;
    if (details->changed.place && handle_at(details->changed) != call->changed_handle) {
        drop(details->changed.kind, call->changed_handle);
    }
    if (call->error)
        return;
    for (size_t at = 0; at < VB_LENGTH(details->made) && details->made[at].place; at++)
        if (details->made[at].kind != VB_KIND_SESSION &&
            must_be_freed(details->made[at].kind, handle_at(details->made[at])))
            add(details->made[at].kind, handle_at(details->made[at]), call->site);
    if (call->facts.function == VB_MPI_Alloc_mem && details->size > 0) {
        void *memory = *(void **)details->baseptr;
        vb_allocation_add(memory, (size_t)details->size, "a block from MPI_Alloc_mem",
                          call->site->address);
        add(MEMORY, (uintptr_t)memory, call->site);
    }
}

void vb_objects_report_left(void)
{
    size_t position = 0;
    for (struct held_object *object; (object = vb_map_next(&held, &position)); free(object))
        for (int64_t left = vb_job_has_failure() ? 0 : object->count; left > 0; left--)
            vb_found(VB_FOUND_LEAK,
                     .parties = {
                         vb_party(vb_boot.rank, object->site,
                                  "gives the %s, which is still there as MPI ends",
                                  object->kind == MEMORY ? "memory" : vb_kind_name(object->kind))});
    vb_map_clear(&held);
}
