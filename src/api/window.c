// Making and describing windows.
#include "core/attribute.h"
#include "generated/attributes.h"
#include "generated/windows.h"
#include "osc/describe.h"
#include "util/memory.h"
#include <inttypes.h>
#include <stdio.h>

static int check_unit(int64_t disp_unit)
{
    if (disp_unit > 0)
        return MPI_SUCCESS;
    return vb_fail(MPI_ERR_DISP, "disp_unit is %" PRId64 ", but must be at least 1.", disp_unit);
}

int vb_api_win_create(void *base, MPI_Aint size, int64_t disp_unit, struct vb_info *info,
                      struct vb_comm *comm, struct vb_win **win)
{
    if (!base && size > 0)
        return vb_fail(MPI_ERR_BASE, "base is NULL, with a size of %s.", vb_size_text(size).text);
    int error = check_unit(disp_unit);
    return error ? error
                 : vb_win_create(MPI_WIN_FLAVOR_CREATE, base, size, disp_unit, info, comm, win);
}

static int allocate(int flavor, MPI_Aint size, int64_t disp_unit, const struct vb_info *info,
                    struct vb_comm *comm, void *baseptr, struct vb_win **win)
{
    int error = check_unit(disp_unit);
    if (error || (error = vb_win_create(flavor, NULL, size, disp_unit, info, comm, win)))
        return error;
    *(void **)baseptr = (*win)->base;
    return MPI_SUCCESS;
}

int vb_api_win_allocate(MPI_Aint size, int64_t disp_unit, struct vb_info *info,
                        struct vb_comm *comm, void *baseptr, struct vb_win **win)
{
    return allocate(MPI_WIN_FLAVOR_ALLOCATE, size, disp_unit, info, comm, baseptr, win);
}

int vb_api_win_allocate_shared(MPI_Aint size, int64_t disp_unit, struct vb_info *info,
                               struct vb_comm *comm, void *baseptr, struct vb_win **win)
{
    return allocate(MPI_WIN_FLAVOR_SHARED, size, disp_unit, info, comm, baseptr, win);
}

int vb_api_win_shared_query(struct vb_win *win, int rank, MPI_Aint *size, int64_t *disp_unit,
                            void *baseptr)
{
    if (win->flavor == MPI_WIN_FLAVOR_DYNAMIC)
        return vb_fail(MPI_ERR_RMA_FLAVOR, "a dynamic window shares no memory. Make the window "
                                           "with MPI_Win_allocate_shared.");
    rank = rank == MPI_PROC_NULL ? win->first_with_memory : rank;
    struct vb_win_descriptor its = vb_win_descriptor_of(win, rank);
    if (!its.is_complete && !win->has_one_unit) {
        struct vb_target *target = vb_target_of(win, rank);
        int error = win->unconfirmed ? vb_win_failure(win) : vb_target_describe(target);
        if (error)
            return error;
        its = target->descriptor;
    }
    char *mapped = vb_win_mapping(win, rank);
    *size = mapped ? its.size : 0;
    *disp_unit = its.disp_unit;
    // Where parts touch, programs count on from the address of an empty one.
    bool apart = vb_info_boolean(win->hints, "alloc_shared_noncontig", true);
    *(void **)baseptr = apart && its.size == 0 ? NULL : mapped;
    return MPI_SUCCESS;
}

int vb_api_win_get_name(struct vb_win *win, char *name, int *length)
{
    const char *text = !win ? "MPI_WIN_NULL" : win->comm->name ?: "";
    *length = snprintf(name, MPI_MAX_OBJECT_NAME, "%s", text);
    return MPI_SUCCESS;
}

int vb_api_win_get_attr(struct vb_win *win, int key, void *attribute, int *flag)
{
    struct vb_attribute_value *value;
    int error = vb_win_attribute(win, key, &value);
    if (!error && (*flag = value != NULL))
        *(void **)attribute = vb_attribute_for_c(value);
    return error;
}
