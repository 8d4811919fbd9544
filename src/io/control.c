// Setting a file's view.
#include "boot/common.h"
#include "coll/coll.h"
#include "dt/op.h"
#include "io/file.h"
#include "util/diagnostic.h"

// A sequential file's new view starts where the shared pointer stands once all ranks have come.
static int find_displacement(struct vb_file *file, MPI_Offset *displacement)
{
    bool sequential = file->amode & MPI_MODE_SEQUENTIAL;
    int error = sequential ? vb_barrier(file->comm) : MPI_SUCCESS;
    int64_t pointer = file->shared.value;
    if (sequential && !error)
        error = vb_bcast(&pointer, sizeof pointer, vb_type_byte, 0, file->comm);
    error = vb_file_communicated(file, error);
    if (!error && sequential != (*displacement == MPI_DISPLACEMENT_CURRENT))
        return vb_fail(MPI_ERR_ARG, "the displacement must be MPI_DISPLACEMENT_CURRENT if the file "
                                    "has MPI_MODE_SEQUENTIAL, and otherwise 0 or more.");
    if (error || !sequential)
        return error;
    return vb_file_byte_offset(file, pointer, displacement);
}

// What must be the same in every rank's view, as one number.
static int64_t signature(const struct vb_view *view)
{
    return (int64_t)(vb_hash_text(view->representation->name) + view->etype_extent);
}

int vb_file_set_view(struct vb_file *file, MPI_Offset displacement, struct vb_type *etype,
                     struct vb_type *filetype, const char *representation,
                     const struct vb_info *info)
{
    vb_file_drain(file);
    struct vb_view view;
    int mine = find_displacement(file, &displacement);
    if (!mine)
        mine = vb_view_init(&view, displacement, etype, filetype, representation,
                            !(file->amode & MPI_MODE_RDONLY));
    int error = vb_file_agree(file, mine, mine ? 0 : signature(&view),
                              "data representation and extent of the etype");
    if (!mine)
        vb_view_clear(error ? &view : &file->view);
    if (mine || error)
        return error;
    file->view = view;
    file->pointer = file->shared.value = 0;
    return vb_file_set_hints(file, info); // That also tells that rank 0 has come this far.
}

int vb_file_type_extent(struct vb_file *file, struct vb_type *type, int64_t *extent)
{
    struct vb_type *stored;
    int error = vb_represent(file->view.representation, type, &stored);
    if (!error) {
        *extent = stored->extent;
        vb_type_release(stored);
    }
    return error;
}
