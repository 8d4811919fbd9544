// What the foreign ABIs and Fortran must know of a communicator to convert arrays. A bad one
// gives 0, and the call itself then refuses it.
#pragma once

#include <mpi.h>
#include <stdbool.h>

static inline int vb_length_peers(MPI_Comm comm)
{
    int is_inter = 0, size = 0;
    if (comm != MPI_COMM_NULL && PMPI_Comm_test_inter(comm, &is_inter) == MPI_SUCCESS)
        (is_inter ? PMPI_Comm_remote_size : PMPI_Comm_size)(comm, &size);
    return size;
}

static inline int vb_own_rank(MPI_Comm comm)
{
    int rank = MPI_UNDEFINED;
    if (comm != MPI_COMM_NULL)
        PMPI_Comm_rank(comm, &rank);
    return rank;
}

static inline int vb_length_neighbors(MPI_Comm comm, bool inward)
{
    int topology = MPI_UNDEFINED, in = 0, out = 0, weighted;
    if (comm != MPI_COMM_NULL)
        PMPI_Topo_test(comm, &topology);
    if (topology == MPI_DIST_GRAPH) {
        PMPI_Dist_graph_neighbors_count(comm, &in, &out, &weighted);
        return inward ? in : out;
    }
    if (topology == MPI_GRAPH)
        PMPI_Graph_neighbors_count(comm, vb_own_rank(comm), &in);
    if (topology == MPI_CART)
        PMPI_Cartdim_get(comm, &in);
    return topology == MPI_CART ? 2 * in : in;
}
