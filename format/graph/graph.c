#include "format/graph/graph.h"

#include "base/index.h"

#include <string.h>

enum progress {
    UNSEEN,
    OPEN,
    PLACED
};

struct visit {
    enum progress progress;
    size_t next_input;
    size_t caller; /* the node that waits for this one */
};

struct sorting {
    const ckpt__graph *graph;
    ckpt__index makers; /* a node's position, or the number of nodes for what no node makes */
    struct visit *visits;
    ckpt__node *sorted;
    size_t placed;
};

int ckpt__node_prefix_error(int status, const ckpt__node *node)
{
    if (*node->name)
        return ckpt__prefix_error(status, "node '%s' (%s)", node->name, node->type);
    return ckpt__prefix_error(status, "node %zu (%s, which makes '%s')", node->position, node->type,
                              node->output_count ? node->outputs[0] : "");
}

static int define(struct sorting *sorting, const char *name, size_t maker)
{
    if (ckpt__index_find(&sorting->makers, name) != CKPT__NONE)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the name '%s' is defined twice", name);
    return ckpt__index_put(&sorting->makers, name, maker);
}

static int define_names(struct sorting *sorting)
{
    const ckpt__graph *graph = sorting->graph;
    const ckpt__ports *given[] = {&graph->inputs, &graph->weights, &graph->constants};
    for (size_t list = 0; list < CKPT_COUNT(given); list++)
        for (size_t i = 0; i < given[list]->count; i++)
            CKPT_TRY(define(sorting, given[list]->items[i].name, graph->nodes.count));
    for (size_t at = 0; at < graph->nodes.count; at++) {
        const ckpt__node *node = &graph->nodes.items[at];
        for (size_t i = 0; i < node->output_count; i++)
            if (*node->outputs[i])
                CKPT_TRY(ckpt__node_prefix_error(define(sorting, node->outputs[i], at), node));
    }
    return CKPT_OK;
}

/* The node that must be placed before `name` can be used, or CKPT__NONE. */
static int find_awaited(const struct sorting *sorting, const char *name, size_t *out)
{
    size_t maker = ckpt__index_find(&sorting->makers, name);
    *out = CKPT__NONE;
    if (!*name || maker == sorting->graph->nodes.count)
        return CKPT_OK;
    if (maker == CKPT__NONE)
        return ckpt__fail(CKPT_ERR_NOT_FOUND,
                          "its input '%s' is unbound: no input, weight or node has that name",
                          name);
    if (sorting->visits[maker].progress == OPEN)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "it is part of a cycle, through its input '%s'", name);
    if (sorting->visits[maker].progress == UNSEEN)
        *out = maker;
    return CKPT_OK;
}

/* Depth first, and without recursion, as a chain of nodes may be of any length. */
static int place(struct sorting *sorting, size_t at)
{
    sorting->visits[at] = (struct visit){OPEN, 0, CKPT__NONE};
    while (at != CKPT__NONE) {
        const ckpt__node *node = &sorting->graph->nodes.items[at];
        struct visit *visit = &sorting->visits[at];
        if (visit->next_input == node->input_count) {
            sorting->sorted[sorting->placed++] = *node;
            visit->progress = PLACED;
            at = visit->caller;
            continue;
        }
        size_t awaited;
        CKPT_TRY(ckpt__node_prefix_error(
            find_awaited(sorting, node->inputs[visit->next_input++], &awaited), node));
        if (awaited != CKPT__NONE) {
            sorting->visits[awaited] = (struct visit){OPEN, 0, at};
            at = awaited;
        }
    }
    return CKPT_OK;
}

static int sort(struct sorting *sorting)
{
    const ckpt__graph *graph = sorting->graph;
    CKPT_TRY(CKPT_ALLOC(sorting->visits, graph->nodes.count));
    CKPT_TRY(CKPT_ALLOC(sorting->sorted, graph->nodes.count));
    CKPT_TRY(define_names(sorting));
    for (size_t i = 0; i < graph->nodes.count; i++)
        if (sorting->visits[i].progress == UNSEEN)
            CKPT_TRY(place(sorting, i));
    for (size_t i = 0; i < graph->outputs.count; i++)
        if (ckpt__index_find(&sorting->makers, graph->outputs.items[i].name) == CKPT__NONE)
            return ckpt__fail(CKPT_ERR_NOT_FOUND,
                              "the output '%s' is unbound: no input, weight or node has that name",
                              graph->outputs.items[i].name);
    return CKPT_OK;
}

int ckpt__graph_sort(ckpt__graph *graph)
{
    struct sorting sorting = {.graph = graph};
    int status = sort(&sorting);
    for (size_t i = 0; status == CKPT_OK && i < sorting.placed; i++)
        graph->nodes.items[i] = sorting.sorted[i];
    ckpt__index_clear(&sorting.makers);
    free(sorting.visits);
    free(sorting.sorted);
    return status;
}

void ckpt__graph_clear(ckpt__graph *graph)
{
    CKPT_CLEAR(&graph->inputs);
    CKPT_CLEAR(&graph->outputs);
    CKPT_CLEAR(&graph->weights);
    CKPT_CLEAR(&graph->constants);
    CKPT_CLEAR(&graph->nodes);
    ckpt__arena_clear(&graph->arena);
}
