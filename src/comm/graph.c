// Graph and distributed-graph topologies.
#include "coll/route.h"
#include "comm/make.h"
#include "comm/topology.h"
#include "util/diagnostic.h"
#include "util/memory.h"
#include <string.h>

int *vb_ints_copy(const int *values, int count)
{
    int *copy = vb_alloc_zeroed(count, sizeof *copy);
    return count > 0 ? memcpy(copy, values, count * sizeof *copy) : copy;
}

int vb_comm_create_prefix(struct vb_comm *comm, int size, struct vb_comm **made)
{
    if (size == comm->size)
        return vb_comm_create(comm, comm->group, made);
    struct vb_group_builder builder = {0};
    for (int rank = 0; rank < size; rank++)
        vb_group_add(&builder, vb_comm_peer_id(comm, rank));
    struct vb_group *group = vb_group_finish(&builder, comm->session);
    int error = vb_comm_create(comm, group, made);
    vb_group_release(group);
    return error;
}

static int check_ranks(const char *name, const int *ranks, int count, int size)
{
    if (count > 0 && !ranks)
        return vb_fail(MPI_ERR_ARG, "%s is NULL.", name);
    for (int at = 0; at < count; at++)
        if (ranks[at] < 0 || ranks[at] >= size)
            return vb_fail(MPI_ERR_RANK, "%s[%d] is %d, but the ranks go from 0 to %d.", name, at,
                           ranks[at], size - 1);
    return MPI_SUCCESS;
}

int vb_graph_map(const struct vb_comm *comm, int nodes, const int *ends, const int *edges,
                 int *rank)
{
    if (nodes < 0 || nodes > comm->size)
        return vb_fail(MPI_ERR_ARG, "the graph has %d nodes, and the communicator %d ranks.", nodes,
                       comm->size);
    int edge_count = 0;
    for (int node = 0; node < nodes; edge_count = ends[node++])
        if (ends[node] < edge_count)
            return vb_fail(MPI_ERR_ARG,
                           "index[%d] is %d, below %d. Each entry counts all the edges so far.",
                           node, ends[node], edge_count);
    *rank = comm->rank < nodes ? comm->rank : MPI_UNDEFINED;
    return check_ranks("edges", edges, edge_count, nodes);
}

int vb_graph_create(struct vb_comm *comm, int nodes, const int *ends, const int *edges,
                    struct vb_comm **made)
{
    *made = NULL;
    int rank, error = vb_graph_map(comm, nodes, ends, edges, &rank);
    if (!error)
        error = vb_comm_create_prefix(comm, nodes, made);
    if (!*made)
        return error;
    struct vb_topology *graph = (*made)->topology = vb_topology_new(MPI_GRAPH);
    graph->ends = vb_ints_copy(ends, nodes);
    graph->edges = vb_ints_copy(edges, ends[nodes - 1]);
    int start = vb_graph_start(graph, rank), degree = ends[rank] - start;
    graph->source_count = graph->destination_count = degree;
    graph->sources = vb_ints_copy(graph->edges + start, degree);
    graph->destinations = vb_ints_copy(graph->edges + start, degree);
    return MPI_SUCCESS;
}

static int check_edges(const char *name, struct vb_edges edges, int size)
{
    if (edges.count < 0)
        return vb_fail(MPI_ERR_ARG, "the number of %s is %d, which is negative.", name,
                       edges.count);
    int error = check_ranks(name, edges.ranks, edges.count, size);
    if (error || edges.count == 0 || edges.weights == MPI_UNWEIGHTED)
        return error;
    if (!edges.weights || edges.weights == MPI_WEIGHTS_EMPTY)
        return vb_fail(MPI_ERR_ARG, "the %s have no weights. Give some, or MPI_UNWEIGHTED.", name);
    for (int at = 0; at < edges.count; at++)
        if (edges.weights[at] < 0)
            return vb_fail(MPI_ERR_ARG, "the weight of %s[%d] is %d, which is negative.", name, at,
                           edges.weights[at]);
    return MPI_SUCCESS;
}

int vb_dist_graph_create_adjacent(struct vb_comm *comm, struct vb_edges sources,
                                  struct vb_edges destinations, struct vb_comm **made)
{
    *made = NULL;
    bool weighted = sources.weights != MPI_UNWEIGHTED && destinations.weights != MPI_UNWEIGHTED;
    int error = check_edges("sources", sources, comm->size);
    if (!error)
        error = check_edges("destinations", destinations, comm->size);
    if (!error)
        error = vb_comm_create(comm, comm->group, made);
    if (error)
        return error;
    struct vb_topology *graph = (*made)->topology = vb_topology_new(MPI_DIST_GRAPH);
    graph->source_count = sources.count;
    graph->destination_count = destinations.count;
    graph->sources = vb_ints_copy(sources.ranks, sources.count);
    graph->destinations = vb_ints_copy(destinations.ranks, destinations.count);
    graph->weighted = weighted;
    if (weighted) {
        graph->source_weights = vb_ints_copy(sources.weights, sources.count);
        graph->destination_weights = vb_ints_copy(destinations.weights, destinations.count);
    }
    return MPI_SUCCESS;
}

// What one end of an edge is told of it.
struct end {
    int32_t rank, neighbor, weight;
    int32_t outgoing;
    int32_t giver, edge; // Both ends list their edges in this order, so repeated ones pair up.
};

static int compare_ends(const void *left, const void *right)
{
    const struct end *a = left, *b = right;
    return a->giver != b->giver ? a->giver - b->giver : a->edge - b->edge;
}

static struct vb_bytes list_ends(int giver, int count, const int *sources, const int *degrees,
                                 struct vb_edges edges)
{
    struct vb_bytes ends = {0};
    for (int at = 0, edge = 0; at < count; at++) {
        for (int last = edge + degrees[at]; edge < last; edge++) {
            int weight = edges.weights == MPI_UNWEIGHTED ? 0 : edges.weights[edge];
            struct end both[] = {{sources[at], edges.ranks[edge], weight, true, giver, edge},
                                 {edges.ranks[edge], sources[at], weight, false, giver, edge}};
            vb_bytes_append(&ends, both, sizeof both);
        }
    }
    return ends;
}

// Reorders the ends.
static struct vb_topology *graph_from(struct end *ends, size_t count, bool weighted)
{
    if (count)
        qsort(ends, count, sizeof *ends, compare_ends);
    struct vb_topology *graph = vb_topology_new(MPI_DIST_GRAPH);
    graph->weighted = weighted;
    graph->sources = vb_alloc_zeroed(count, sizeof(int));
    graph->source_weights = vb_alloc_zeroed(count, sizeof(int));
    graph->destinations = vb_alloc_zeroed(count, sizeof(int));
    graph->destination_weights = vb_alloc_zeroed(count, sizeof(int));
    for (size_t at = 0; at < count; at++) {
        const struct end *end = &ends[at];
        if (end->outgoing) {
            graph->destinations[graph->destination_count] = end->neighbor;
            graph->destination_weights[graph->destination_count++] = end->weight;
        } else {
            graph->sources[graph->source_count] = end->neighbor;
            graph->source_weights[graph->source_count++] = end->weight;
        }
    }
    return graph;
}

static int count_edges(int count, const int *degrees, int *total)
{
    *total = 0;
    for (int at = 0; at < count; at++)
        if (degrees[at] < 0 || __builtin_add_overflow(*total, degrees[at], total))
            return vb_fail(MPI_ERR_ARG, "degrees[%d] is %d: negative, or too large a sum.", at,
                           degrees[at]);
    return MPI_SUCCESS;
}

int vb_dist_graph_create(struct vb_comm *comm, int count, const int *sources, const int *degrees,
                         const int *destinations, const int *weights, struct vb_comm **made)
{
    *made = NULL;
    struct vb_edges edges = {0, destinations, weights};
    int error =
        check_edges("sources", (struct vb_edges){count, sources, MPI_UNWEIGHTED}, comm->size);
    if (!error)
        error = count_edges(count, degrees, &edges.count);
    if (!error)
        error = check_edges("destinations", edges, comm->size);
    if (error)
        return error;

    struct vb_bytes ends = list_ends(comm->rank, count, sources, degrees, edges);
    struct vb_router router = vb_router_start(comm);
    vb_router_deliver(&router, &ends, sizeof(struct end), NULL, NULL);
    error = vb_router_finish(&router);
    if (!error)
        error = vb_comm_create(comm, comm->group, made);
    if (!error)
        (*made)->topology =
            graph_from((struct end *)vb_bytes_front(&ends),
                       vb_bytes_size(&ends) / sizeof(struct end), weights != MPI_UNWEIGHTED);
    vb_bytes_free(&ends);
    return error;
}
