// The file calls that need more than a line in the function table.
#include "io/file.h"
#include "api/error.h"
#include "dt/construct.h"
#include "generated/files.h"
#include "util/diagnostic.h"
#include <limits.h>

int vb_api_file_open(struct vb_comm *comm, const char *name, int amode, struct vb_info *info,
                     struct vb_file **file)
{
    if (comm->is_inter)
        return vb_fail(MPI_ERR_COMM, "a file cannot be opened on an intercommunicator.");
    return vb_file_open(comm, name, amode, info, vb_default_file_errhandler, file);
}

int vb_api_file_get_view(struct vb_file *file, MPI_Offset *displacement, struct vb_type **etype,
                         struct vb_type **filetype, char *representation)
{
    const struct vb_view *view = &file->view;
    *displacement = view->displacement;
    *etype = vb_type_hand_out(view->etype);
    *filetype = vb_type_hand_out(view->filetype);
    memcpy(representation, view->representation->name, strlen(view->representation->name) + 1);
    return MPI_SUCCESS;
}

static int convert_with_int(vb_any_function *function, void *buffer, struct vb_type *type,
                            int64_t count, void *stored, void *extra_state)
{
    return ((MPI_Datarep_conversion_function *)function)(buffer, vb_type_handle(type), (int)count,
                                                         stored, 0, extra_state);
}

static int convert_with_count(vb_any_function *function, void *buffer, struct vb_type *type,
                              int64_t count, void *stored, void *extra_state)
{
    return ((MPI_Datarep_conversion_function_c *)function)(buffer, vb_type_handle(type), count,
                                                           stored, 0, extra_state);
}

static int ask_extent(vb_any_function *function, struct vb_type *type, MPI_Aint *extent,
                      void *extra_state)
{
    return ((MPI_Datarep_extent_function *)function)(vb_type_handle(type), extent, extra_state);
}

int vb_api_register_datarep(const char *name, MPI_Datarep_conversion_function *read,
                            MPI_Datarep_conversion_function *write,
                            MPI_Datarep_extent_function *extent, void *extra_state)
{
    static const struct vb_representation_adapter adapter = {INT_MAX, convert_with_int, ask_extent};
    return vb_representation_register(name, &adapter, (vb_any_function *)read,
                                      (vb_any_function *)write, (vb_any_function *)extent,
                                      extra_state);
}

int vb_api_register_datarep_c(const char *name, MPI_Datarep_conversion_function_c *read,
                              MPI_Datarep_conversion_function_c *write,
                              MPI_Datarep_extent_function *extent, void *extra_state)
{
    static const struct vb_representation_adapter adapter = {INT64_MAX, convert_with_count,
                                                             ask_extent};
    return vb_representation_register(name, &adapter, (vb_any_function *)read,
                                      (vb_any_function *)write, (vb_any_function *)extent,
                                      extra_state);
}
