// Who waits for whom, and the search for a deadlock among them. Zeroed, a graph is empty.
#pragma once

#include "util/compiler.h"

// A node goes on once all that it needs have, and any one of its alternatives, if it has some.
struct vb_wait_graph {
    int node_count, edge_count;
    struct vb_wait_edge {
        int from, to;
        bool is_alternative;
    } * edges;
};

void vb_wait_graph_add(struct vb_wait_graph *graph, struct vb_wait_edge edge);

// For each node, -1 if it can go on; else one that it waits for and that cannot go on either. So
// following these leads into a cycle. The caller frees the array.
int *vb_wait_graph_blockers(const struct vb_wait_graph *graph);
