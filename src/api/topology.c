// Virtual topologies.
#include "comm/topology.h"
#include "generated/topologies.h"
#include "util/diagnostic.h"

static int check_kind(const struct vb_comm *comm, int kind)
{
    if (comm->topology && comm->topology->kind == kind)
        return MPI_SUCCESS;
    const char *name = kind == MPI_GRAPH ? "graph" : "distributed-graph";
    return vb_fail(MPI_ERR_TOPOLOGY, "%s has no %s topology.", vb_comm_text(comm).text,
                   kind == MPI_CART ? "Cartesian" : name);
}

static int check_rank_in(const struct vb_comm *comm, int kind, int rank)
{
    int error = check_kind(comm, kind);
    if (!error && (rank < 0 || rank >= comm->size))
        return vb_fail(MPI_ERR_RANK, "rank is %d, but the ranks go from 0 to %d.", rank,
                       comm->size - 1);
    return error;
}

// An array that the caller must give in full, if the grid has any dimensions.
static int check_grid_array(const struct vb_comm *comm, const char *name, const int *array)
{
    int error = check_kind(comm, MPI_CART);
    if (!error && !array && comm->topology->dimension_count > 0)
        return vb_fail(MPI_ERR_ARG, "%s is NULL.", name);
    return error;
}

static void give(int *to, int room, const int *from, int count)
{
    for (int at = 0; at < room && at < count; at++)
        to[at] = from[at];
}

int vb_api_cartdim_get(struct vb_comm *comm, int *ndims)
{
    int error = check_kind(comm, MPI_CART);
    if (!error)
        *ndims = comm->topology->dimension_count;
    return error;
}

int vb_api_cart_coords(struct vb_comm *comm, int rank, int maxdims, int coords[])
{
    int error = check_rank_in(comm, MPI_CART, rank);
    if (error)
        return error;
    const struct vb_topology *grid = comm->topology;
    if (maxdims < grid->dimension_count)
        return vb_fail(MPI_ERR_ARG, "maxdims is %d, but the grid has %d dimensions.", maxdims,
                       grid->dimension_count);
    for (int at = 0; at < grid->dimension_count; at++)
        coords[at] = vb_cart_coordinate(grid, rank, at);
    return MPI_SUCCESS;
}

int vb_api_cart_get(struct vb_comm *comm, int maxdims, int dims[], int periods[], int coords[])
{
    int error = vb_api_cart_coords(comm, comm->rank, maxdims, coords);
    if (error)
        return error;
    give(dims, maxdims, comm->topology->dimensions, comm->topology->dimension_count);
    give(periods, maxdims, comm->topology->periods, comm->topology->dimension_count);
    return MPI_SUCCESS;
}

int vb_api_cart_rank(struct vb_comm *comm, const int coords[], int *rank)
{
    int error = check_grid_array(comm, "coords", coords);
    return error ? error : vb_cart_rank(comm->topology, coords, rank);
}

int vb_api_cart_shift(struct vb_comm *comm, int direction, int disp, int *rank_source,
                      int *rank_dest)
{
    int error = check_kind(comm, MPI_CART);
    if (error)
        return error;
    const struct vb_topology *grid = comm->topology;
    if (direction < 0 || direction >= grid->dimension_count)
        return vb_fail(MPI_ERR_ARG, "direction is %d, but the grid has %d dimensions.", direction,
                       grid->dimension_count);
    *rank_source = vb_cart_step(grid, comm->rank, direction, -(int64_t)disp);
    *rank_dest = vb_cart_step(grid, comm->rank, direction, disp);
    return MPI_SUCCESS;
}

int vb_api_cart_sub(struct vb_comm *comm, const int remain_dims[], struct vb_comm **newcomm)
{
    int error = check_grid_array(comm, "remain_dims", remain_dims);
    return error ? error : vb_cart_sub(comm, remain_dims, newcomm);
}

int vb_api_graphdims_get(struct vb_comm *comm, int *nnodes, int *nedges)
{
    int error = check_kind(comm, MPI_GRAPH);
    if (error)
        return error;
    *nnodes = comm->size;
    *nedges = vb_graph_start(comm->topology, comm->size);
    return MPI_SUCCESS;
}

int vb_api_graph_get(struct vb_comm *comm, int maxindex, int maxedges, int index[], int edges[])
{
    int error = check_kind(comm, MPI_GRAPH);
    if (error)
        return error;
    give(index, maxindex, comm->topology->ends, comm->size);
    give(edges, maxedges, comm->topology->edges, vb_graph_start(comm->topology, comm->size));
    return MPI_SUCCESS;
}

int vb_api_graph_neighbors_count(struct vb_comm *comm, int rank, int *nneighbors)
{
    int error = check_rank_in(comm, MPI_GRAPH, rank);
    if (!error)
        *nneighbors = comm->topology->ends[rank] - vb_graph_start(comm->topology, rank);
    return error;
}

int vb_api_graph_neighbors(struct vb_comm *comm, int rank, int maxneighbors, int neighbors[])
{
    int count = 0, error = vb_api_graph_neighbors_count(comm, rank, &count);
    if (!error)
        give(neighbors, maxneighbors, comm->topology->edges + vb_graph_start(comm->topology, rank),
             count);
    return error;
}

int vb_api_dist_graph_neighbors_count(struct vb_comm *comm, int *indegree, int *outdegree,
                                      int *weighted)
{
    int error = check_kind(comm, MPI_DIST_GRAPH);
    if (error)
        return error;
    *indegree = comm->topology->source_count;
    *outdegree = comm->topology->destination_count;
    *weighted = comm->topology->weighted;
    return MPI_SUCCESS;
}

static bool wants_weights(const struct vb_topology *graph, const int *weights)
{
    return graph->weighted && weights && weights != MPI_UNWEIGHTED && weights != MPI_WEIGHTS_EMPTY;
}

int vb_api_dist_graph_neighbors(struct vb_comm *comm, int maxindegree, int sources[],
                                int *sourceweights, int maxoutdegree, int destinations[],
                                int *destweights)
{
    int error = check_kind(comm, MPI_DIST_GRAPH);
    if (error)
        return error;
    const struct vb_topology *graph = comm->topology;
    give(sources, maxindegree, graph->sources, graph->source_count);
    give(destinations, maxoutdegree, graph->destinations, graph->destination_count);
    if (wants_weights(graph, sourceweights))
        give(sourceweights, maxindegree, graph->source_weights, graph->source_count);
    if (wants_weights(graph, destweights))
        give(destweights, maxoutdegree, graph->destination_weights, graph->destination_count);
    return MPI_SUCCESS;
}
