// Making virtual topologies, and asking about grids. Ranks are never reordered. Results are error
// classes.
#pragma once

#include "core/comm.h"
#include "core/topology.h"

// Fills the entries that are 0 with factors of `nodes`, as equal as can be and largest first.
int vb_dims_create(int nodes, int count, int *dimensions);

// The rank that this process would have, or MPI_UNDEFINED. They check the shape.
int vb_cart_map(const struct vb_comm *comm, int count, const int *dimensions, int *rank);
int vb_graph_map(const struct vb_comm *comm, int nodes, const int *ends, const int *edges,
                 int *rank);

int vb_cart_create(struct vb_comm *comm, int count, const int *dimensions, const int *periods,
                   struct vb_comm **made);
int vb_cart_sub(struct vb_comm *comm, const int *remain, struct vb_comm **made);

int vb_cart_coordinate(const struct vb_topology *grid, int rank, int dimension);
int vb_cart_rank(const struct vb_topology *grid, const int *coordinates, int *rank);

// MPI_PROC_NULL beyond an edge.
int vb_cart_step(const struct vb_topology *grid, int rank, int dimension, int64_t distance);

int vb_graph_create(struct vb_comm *comm, int nodes, const int *ends, const int *edges,
                    struct vb_comm **made);

// Where a node's edges start.
static inline int vb_graph_start(const struct vb_topology *graph, int node)
{
    return node > 0 ? graph->ends[node - 1] : 0;
}

// Ranks with their weights, which may be MPI_UNWEIGHTED or MPI_WEIGHTS_EMPTY.
struct vb_edges {
    int count;
    const int *ranks, *weights;
};

int vb_dist_graph_create_adjacent(struct vb_comm *comm, struct vb_edges sources,
                                  struct vb_edges destinations, struct vb_comm **made);
int vb_dist_graph_create(struct vb_comm *comm, int count, const int *sources, const int *degrees,
                         const int *destinations, const int *weights, struct vb_comm **made);

// For this folder: a communicator of the first `size` ranks, with no topology yet.
int vb_comm_create_prefix(struct vb_comm *comm, int size, struct vb_comm **made);

// For this folder: a copy that is never NULL.
int *vb_ints_copy(const int *values, int count);
