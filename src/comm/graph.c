// Graph and distributed-graph topologies.
#include "coll/coll.h"
#include "comm/make.h"
#include "comm/topology.h"
#include "dt/type.h"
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
    int32_t neighbor, weight;
    int32_t outgoing;
};

// Ends in order of the rank that they go to, or came from. Counts and offsets are in bytes.
struct batch {
    int64_t *counts, *offsets;
    int64_t bytes;
    struct end *ends;
};

static void lay_out(struct batch *batch, int size)
{
    for (int rank = 0; rank < size; rank++) {
        batch->offsets[rank] = batch->bytes;
        batch->bytes += batch->counts[rank];
    }
    batch->ends = vb_alloc(batch->bytes);
}

// Only counts, until the batch is laid out.
static void post(struct batch *batch, int rank, struct end end)
{
    if (batch->ends)
        batch->ends[(batch->offsets[rank] + batch->counts[rank]) / sizeof end] = end;
    batch->counts[rank] += sizeof end;
}

static void post_edges(struct batch *batch, int count, const int *sources, const int *degrees,
                       struct vb_edges edges)
{
    for (int at = 0, edge = 0; at < count; at++) {
        for (int last = edge + degrees[at]; edge < last; edge++) {
            int weight = edges.weights == MPI_UNWEIGHTED ? 0 : edges.weights[edge];
            post(batch, sources[at], (struct end){edges.ranks[edge], weight, true});
            post(batch, edges.ranks[edge], (struct end){sources[at], weight, false});
        }
    }
}

static int deliver(struct vb_comm *comm, const struct batch *out, struct batch *in)
{
    int error = vb_coll_run(
        comm, vb_move_call(VB_ALLTOALL, vb_blocks(out->counts, sizeof(int64_t), vb_type_byte),
                           vb_blocks(in->counts, sizeof(int64_t), vb_type_byte), 0));
    if (error)
        return error;
    lay_out(in, comm->size);
    return vb_coll_run(
        comm, vb_move_call(VB_ALLTOALLV,
                           vb_varied_blocks(out->ends, out->counts, out->offsets, vb_type_byte),
                           vb_varied_blocks(in->ends, in->counts, in->offsets, vb_type_byte), 0));
}

static struct vb_topology *graph_from(const struct batch *in, bool weighted)
{
    size_t count = in->bytes / sizeof *in->ends;
    struct vb_topology *graph = vb_topology_new(MPI_DIST_GRAPH);
    graph->weighted = weighted;
    graph->sources = vb_alloc_zeroed(count, sizeof(int));
    graph->source_weights = vb_alloc_zeroed(count, sizeof(int));
    graph->destinations = vb_alloc_zeroed(count, sizeof(int));
    graph->destination_weights = vb_alloc_zeroed(count, sizeof(int));
    for (const struct end *end = in->ends; end < in->ends + count; end++) {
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

    size_t size = (size_t)comm->size;
    int64_t *numbers = vb_alloc_zeroed(4 * size, sizeof *numbers);
    struct batch out = {.counts = numbers, .offsets = numbers + size};
    struct batch in = {.counts = numbers + 2 * size, .offsets = numbers + 3 * size};
    post_edges(&out, count, sources, degrees, edges);
    lay_out(&out, comm->size);
    memset(out.counts, 0, comm->size * sizeof *out.counts);
    post_edges(&out, count, sources, degrees, edges);
    error = deliver(comm, &out, &in);
    if (!error)
        error = vb_comm_create(comm, comm->group, made);
    if (!error)
        (*made)->topology = graph_from(&in, weights != MPI_UNWEIGHTED);
    free(numbers);
    free(out.ends);
    free(in.ends);
    return error;
}
