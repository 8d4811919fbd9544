#include "util/wait_graph.h"
#include "util/memory.h"

struct wait_node {
    int needs; // Its alternatives count as one.
    bool needs_alternative;
    int first_waiter; // 1 + an edge that leads here, or 0.
};

void vb_wait_graph_add(struct vb_wait_graph *graph, struct vb_wait_edge edge)
{
    int count = graph->edge_count++;
    if (!(count & (count - 1)))
        graph->edges = vb_realloc(graph->edges, 2 * (size_t)count + 1, sizeof edge);
    graph->edges[count] = edge;
}

// Lets the nodes go on in turn, from those that need nothing.
static void release(const struct vb_wait_graph *graph, struct wait_node *nodes,
                    const int *next_waiter)
{
    int *free_nodes = vb_alloc_zeroed((size_t)graph->node_count, sizeof(int)), count = 0;
    for (int node = 0; node < graph->node_count; node++)
        if (!nodes[node].needs)
            free_nodes[count++] = node;
    while (count > 0)
        for (int at = nodes[free_nodes[--count]].first_waiter; at; at = next_waiter[at - 1]) {
            const struct vb_wait_edge *edge = &graph->edges[at - 1];
            struct wait_node *waiter = &nodes[edge->from];
            if (edge->is_alternative && !waiter->needs_alternative)
                continue;
            waiter->needs_alternative &= !edge->is_alternative;
            if (--waiter->needs == 0)
                free_nodes[count++] = edge->from;
        }
    free(free_nodes);
}

int *vb_wait_graph_blockers(const struct vb_wait_graph *graph)
{
    struct wait_node *nodes = vb_alloc_zeroed((size_t)graph->node_count, sizeof *nodes);
    int *next_waiter = vb_alloc_zeroed((size_t)graph->edge_count, sizeof(int));
    for (int at = 0; at < graph->edge_count; at++) {
        const struct vb_wait_edge *edge = &graph->edges[at];
        nodes[edge->from].needs += !(edge->is_alternative && nodes[edge->from].needs_alternative);
        nodes[edge->from].needs_alternative |= edge->is_alternative;
        next_waiter[at] = nodes[edge->to].first_waiter;
        nodes[edge->to].first_waiter = at + 1;
    }
    release(graph, nodes, next_waiter);

    int *blockers = vb_alloc_zeroed((size_t)graph->node_count, sizeof(int));
    for (int node = 0; node < graph->node_count; node++)
        blockers[node] = -1;
    for (int at = 0; at < graph->edge_count; at++) {
        const struct vb_wait_edge *edge = &graph->edges[at];
        if (nodes[edge->to].needs && blockers[edge->from] < 0 &&
            (!edge->is_alternative || nodes[edge->from].needs_alternative))
            blockers[edge->from] = edge->to;
    }
    free(nodes);
    free(next_waiter);
    return blockers;
}
