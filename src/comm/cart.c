// Cartesian topologies, in row-major order.
#include "comm/make.h"
#include "comm/topology.h"
#include "util/diagnostic.h"
#include "util/memory.h"

static int stride_of(const struct vb_topology *grid, int dimension)
{
    int stride = 1;
    for (int later = dimension + 1; later < grid->dimension_count; later++)
        stride *= grid->dimensions[later];
    return stride;
}

int vb_cart_coordinate(const struct vb_topology *grid, int rank, int dimension)
{
    return rank / stride_of(grid, dimension) % grid->dimensions[dimension];
}

// -1 if it is outside a dimension that is not periodic.
static int wrap(const struct vb_topology *grid, int dimension, int64_t coordinate)
{
    int length = grid->dimensions[dimension];
    if (grid->periods[dimension])
        return (int)((coordinate % length + length) % length);
    return coordinate >= 0 && coordinate < length ? (int)coordinate : -1;
}

int vb_cart_step(const struct vb_topology *grid, int rank, int dimension, int64_t distance)
{
    int from = vb_cart_coordinate(grid, rank, dimension),
        to = wrap(grid, dimension, from + distance);
    return to < 0 ? MPI_PROC_NULL : rank + (to - from) * stride_of(grid, dimension);
}

int vb_cart_rank(const struct vb_topology *grid, const int *coordinates, int *rank)
{
    int found = 0;
    for (int at = 0; at < grid->dimension_count; at++) {
        int coordinate = wrap(grid, at, coordinates[at]);
        if (coordinate < 0)
            return vb_fail(
                MPI_ERR_ARG,
                "coords[%d] is %d, but that dimension has length %d and is not periodic.", at,
                coordinates[at], grid->dimensions[at]);
        found = found * grid->dimensions[at] + coordinate;
    }
    *rank = found;
    return MPI_SUCCESS;
}

static int count_cells(const struct vb_comm *comm, int count, const int *dimensions, int *cells)
{
    if (count < 0)
        return vb_fail(MPI_ERR_DIMS, "ndims is %d, which is negative.", count);
    int64_t product = 1;
    for (int at = 0; at < count; at++) {
        if (dimensions[at] <= 0)
            return vb_fail(MPI_ERR_DIMS, "dims[%d] is %d, but must be positive.", at,
                           dimensions[at]);
        product *= dimensions[at];
        if (product > comm->size)
            return vb_fail(MPI_ERR_ARG,
                           "the grid has more cells than the communicator's %d ranks. "
                           "MPI_Dims_create finds a shape that fits.",
                           comm->size);
    }
    *cells = (int)product;
    return MPI_SUCCESS;
}

int vb_cart_map(const struct vb_comm *comm, int count, const int *dimensions, int *rank)
{
    int cells, error = count_cells(comm, count, dimensions, &cells);
    if (!error)
        *rank = comm->rank < cells ? comm->rank : MPI_UNDEFINED;
    return error;
}

// Of the dimensions that `remain` marks, or of all.
static struct vb_topology *new_grid(int rank, int count, const int *dimensions, const int *periods,
                                    const int *remain)
{
    struct vb_topology *grid = vb_topology_new(MPI_CART);
    grid->dimensions = vb_alloc_zeroed(count, sizeof(int));
    grid->periods = vb_alloc_zeroed(count, sizeof(int));
    for (int at = 0; at < count; at++) {
        if (remain && !remain[at])
            continue;
        grid->dimensions[grid->dimension_count] = dimensions[at];
        grid->periods[grid->dimension_count++] = periods[at] != 0;
    }
    grid->source_count = grid->destination_count = 2 * grid->dimension_count;
    grid->sources = vb_alloc_zeroed(grid->source_count, sizeof(int));
    for (int at = 0; at < grid->source_count; at++)
        grid->sources[at] = vb_cart_step(grid, rank, at / 2, at % 2 ? 1 : -1);
    grid->destinations = vb_ints_copy(grid->sources, grid->source_count);
    return grid;
}

int vb_cart_create(struct vb_comm *comm, int count, const int *dimensions, const int *periods,
                   struct vb_comm **made)
{
    *made = NULL;
    int cells, error = count_cells(comm, count, dimensions, &cells);
    if (!error)
        error = vb_comm_create_prefix(comm, cells, made);
    if (*made)
        (*made)->topology = new_grid(comm->rank, count, dimensions, periods, NULL);
    return error;
}

// Each rank works out its own slice, so only the context travels.
int vb_cart_sub(struct vb_comm *comm, const int *remain, struct vb_comm **made)
{
    const struct vb_topology *grid = comm->topology;
    int cells = 1;
    for (int at = 0; at < grid->dimension_count; at++)
        cells *= remain[at] ? grid->dimensions[at] : 1;
    struct vb_group_builder builder = {0};
    for (int cell = 0; cell < cells; cell++) {
        int rank = comm->rank, rest = cell, stride = 1;
        for (int at = grid->dimension_count - 1; at >= 0; stride *= grid->dimensions[at--]) {
            int length = remain[at] ? grid->dimensions[at] : 1;
            rank += (rest % length - comm->rank / stride % length) * stride;
            rest /= length;
        }
        vb_group_add(&builder, vb_comm_peer_id(comm, rank));
    }
    struct vb_group *slice = vb_group_finish(&builder, comm->session);
    int error = vb_comm_create(comm, slice, made);
    if (*made)
        (*made)->topology =
            new_grid(slice->rank, grid->dimension_count, grid->dimensions, grid->periods, remain);
    vb_group_release(slice);
    return error;
}
