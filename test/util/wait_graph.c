// The search for a deadlock agrees with letting nodes go on until none can, on random graphs.
//
// build: unit
// run: on=host
#include "util/wait_graph.h"
#include "support/check.h"
#include "support/random.h"

enum { MOST_NODES = 9 };

static bool can_go_on(const struct vb_wait_graph *graph, int node, const bool *has_gone_on)
{
    bool has_alternatives = false, one_has_gone_on = false;
    for (const struct vb_wait_edge *edge = graph->edges; edge != graph->edges + graph->edge_count;
         edge++) {
        if (edge->from == node && !edge->is_alternative && !has_gone_on[edge->to])
            return false;
        has_alternatives |= edge->from == node && edge->is_alternative;
        one_has_gone_on |= edge->from == node && edge->is_alternative && has_gone_on[edge->to];
    }
    return !has_alternatives || one_has_gone_on;
}

static bool has_edge(const struct vb_wait_graph *graph, int from, int to)
{
    for (int at = 0; at < graph->edge_count; at++)
        if (graph->edges[at].from == from && graph->edges[at].to == to)
            return true;
    return false;
}

static int check_against_model(const struct vb_wait_graph *graph)
{
    bool has_gone_on[MOST_NODES] = {false};
    for (int round = 0; round < graph->node_count; round++)
        for (int node = 0; node < graph->node_count; node++)
            has_gone_on[node] = can_go_on(graph, node, has_gone_on);
    int *blockers = vb_wait_graph_blockers(graph), stuck = 0;
    for (int node = 0; node < graph->node_count; node++) {
        CHECK_EQ(blockers[node] < 0, has_gone_on[node]);
        CHECK(has_gone_on[node] ||
              (has_edge(graph, node, blockers[node]) && !has_gone_on[blockers[node]]));
        stuck += !has_gone_on[node];
    }
    free(blockers);
    return stuck;
}

// As long as a large job, and with no recursion.
static void check_long_chain(bool is_closed)
{
    struct vb_wait_graph graph = {.node_count = 200000};
    for (int node = !is_closed; node < graph.node_count; node++)
        vb_wait_graph_add(&graph,
                          (struct vb_wait_edge){node, (node ?: graph.node_count) - 1, node % 2});
    int *blockers = vb_wait_graph_blockers(&graph);
    CHECK_EQ(blockers[graph.node_count - 1], is_closed ? graph.node_count - 2 : -1);
    free(blockers);
    free(graph.edges);
}

int main(void)
{
    struct rng rng = rng_stream(0);
    int rounds = quick_or_full(20000, 1000000), deadlocks = 0;
    for (int round = 0; round < rounds; round++) {
        test_case("round %d", round);
        struct vb_wait_graph graph = {.node_count = rng_between(&rng, 1, MOST_NODES)};
        for (int left = rng_between(&rng, 1, 2 * graph.node_count); left > 0; left--) {
            int from = rng_below(&rng, graph.node_count), to = rng_below(&rng, graph.node_count);
            vb_wait_graph_add(&graph, (struct vb_wait_edge){from, to, rng_one_in(&rng, 2)});
        }
        deadlocks += check_against_model(&graph) > 0;
        free(graph.edges);
    }
    CHECK(deadlocks > rounds / 10 && deadlocks < rounds - rounds / 10);
    check_long_chain(false);
    check_long_chain(true);
    return 0;
}
