// Checks of numbers, pointers and buffers.
#include "api/check.h"
#include "util/diagnostic.h"
#include <inttypes.h>
#include <stdio.h>

void *vb_check_fail(struct vb_call *call, int error, const char *name, const char *format, ...)
{
    if (call->error)
        return NULL;
    char text[VB_DIAGNOSTIC_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    call->error = vb_fail(error, "%s %s", name, text);
    return NULL;
}

void vb_check_that(struct vb_call *call, bool valid, int error, const char *name, int64_t value,
                   const char *expected)
{
    if (!valid)
        vb_check_fail(call, error, name, "is %" PRId64 ", but must be %s.", value, expected);
}

bool vb_check_address(struct vb_call *call, const char *name, uintptr_t address)
{
    if (!address)
        vb_check_fail(call, MPI_ERR_ARG, name, "is NULL.");
    return !call->error;
}

static void check_rank(struct vb_call *call, int error, const char *name, int rank,
                       const struct vb_comm *comm)
{
    if (rank < 0 || rank >= comm->remote_size)
        vb_check_fail(call, error, name, "is %d, but %s%s has ranks 0 to %d.", rank,
                      comm->is_inter ? "the remote group of " : "", vb_comm_text(comm).text,
                      comm->remote_size - 1);
}

void vb_check_dest(struct vb_call *call, const char *name, int rank, const struct vb_comm *comm)
{
    call->facts.ranks[VB_OUTGOING] = rank;
    if (!call->error && rank != MPI_PROC_NULL)
        check_rank(call, MPI_ERR_RANK, name, rank, comm);
}

void vb_check_source(struct vb_call *call, const char *name, int rank, const struct vb_comm *comm)
{
    call->facts.ranks[VB_INCOMING] = rank;
    if (!call->error && rank != MPI_PROC_NULL && rank != MPI_ANY_SOURCE)
        check_rank(call, MPI_ERR_RANK, name, rank, comm);
}

void vb_check_root(struct vb_call *call, const char *name, int rank, const struct vb_comm *comm)
{
    call->facts.ranks[VB_OUTGOING] = rank;
    if (!call->error && !(comm->is_inter && (rank == MPI_ROOT || rank == MPI_PROC_NULL)))
        check_rank(call, MPI_ERR_ROOT, name, rank, comm);
}

void vb_check_target(struct vb_call *call, const char *name, int rank, const struct vb_win *win)
{
    call->facts.ranks[VB_OUTGOING] = rank;
    if (!call->error && rank != MPI_PROC_NULL && (rank < 0 || rank >= win->size))
        vb_check_fail(call, MPI_ERR_RANK, name, "is %d, but the window has ranks 0 to %d.", rank,
                      win->size - 1);
}

void vb_check_tag(struct vb_call *call, const char *name, int tag, bool receives)
{
    _Static_assert(VB_TAG_UB == INT_MAX, "no tag is too large");
    call->facts.tags[receives ? VB_INCOMING : VB_OUTGOING] = tag;
    vb_check_that(call, tag >= 0 || (receives && tag == MPI_ANY_TAG), MPI_ERR_TAG, name, tag,
                  receives ? "0 or more, or MPI_ANY_TAG" : "0 or more");
}

static bool holds_data(struct vb_call *call, const char *name, const void *buffer,
                       bool may_be_in_place)
{
    if (buffer == MPI_IN_PLACE && !may_be_in_place)
        vb_check_fail(call, MPI_ERR_BUFFER, name, "is MPI_IN_PLACE, which is not allowed here.");
    return !call->error && buffer != MPI_IN_PLACE;
}

void vb_check_buffer(struct vb_call *call, const char *name, const void *buffer,
                     bool may_be_in_place, enum vb_direction way, int64_t count,
                     const struct vb_type *type)
{
    if (!holds_data(call, name, buffer, may_be_in_place))
        return;
    call->error = vb_type_check_count(type, count);
    if (call->error)
        return;
    call->facts.bytes[way] += count * type->size;
    // NULL is also MPI_BOTTOM, which suits a type that holds absolute addresses.
    if (!buffer && count > 0 && type->size > 0 && type->true_lb == 0)
        vb_check_fail(call, MPI_ERR_BUFFER, name, "is NULL, with a count of %" PRId64 ".", count);
}

void vb_check_blocks(struct vb_call *call, const char *name, const void *buffer,
                     bool may_be_in_place, enum vb_direction way, int blocks, const int64_t *counts,
                     const struct vb_type *type, struct vb_type *const *types)
{
    if (!holds_data(call, name, buffer, may_be_in_place))
        return;
    // With a type for each block, displacements are in bytes and may be absolute addresses.
    static const char anywhere;
    if (types && !buffer)
        buffer = &anywhere;
    for (int block = 0; block < blocks && !call->error; block++)
        if (counts[block] != 0)
            vb_check_buffer(call, name, buffer, may_be_in_place, way, counts[block],
                            types ? types[block] : type);
}

bool vb_check_array(struct vb_call *call, const char *name, const void *array, int64_t length)
{
    if (!array && length > 0)
        vb_check_fail(call, MPI_ERR_ARG, name, "is NULL, but must have %" PRId64 " elements.",
                      length);
    return !call->error;
}

bool vb_are_all_zero(const int64_t *values, int64_t length)
{
    for (int64_t at = 0; at < length; at++)
        if (values[at] != 0)
            return false;
    return true;
}

void vb_check_none_negative(struct vb_call *call, const char *name, const int64_t *values,
                            int64_t length, int error)
{
    for (int64_t at = 0; at < length && !call->error; at++)
        if (values[at] < 0)
            vb_check_fail(call, error, name,
                          "has %" PRId64 " at index %" PRId64 ", but must have 0 or more.",
                          values[at], at);
}

int64_t *vb_widen(struct vb_call *call, const char *name, const int *values, int64_t length)
{
    if (!vb_check_array(call, name, values, length))
        return NULL;
    int64_t *wide = vb_call_alloc(call, length, sizeof *wide);
    for (int64_t at = 0; at < length; at++)
        wide[at] = values[at];
    return wide;
}

void vb_check_receive_tag(struct vb_call *call, const char *name, int tag,
                          const struct vb_comm *comm)
{
    vb_check_tag(call, name, tag, true);
    if (!call->error && !vb_is_receive_tag(comm, tag))
        vb_check_fail(call, MPI_ERR_TAG, name,
                      "is MPI_ANY_TAG, but the communicator was made with mpi_assert_no_any_tag. "
                      "Make it without that hint.");
}
