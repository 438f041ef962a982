#include "libckpt/run/evaluator.h"

#include "format/foreign/onnx/onnx.h"

#include <inttypes.h>
#include <unistd.h>

#define EXPORT_ADVICE                                                                              \
    "To run it elsewhere, as in ONNX Runtime, export it: ckpt-save MODEL -o model.onnx"

static int list_lacking(ckpt__graph *graph, ckpt__index *seen, ckpt__buffer *list)
{
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const ckpt__node *node = &graph->nodes.items[i];
        const char *name;
        if (ckpt__operator_of(node))
            continue;
        CKPT_TRY(ckpt__arena_format(&graph->arena, &name, "%s%s%s", node->domain,
                                    *node->domain ? "." : "", node->type));
        if (ckpt__index_find(seen, name) == CKPT__NONE)
            ckpt__put_format(list, "%s%s", seen->keys.count ? ", " : "", name);
        CKPT_TRY(ckpt__index_put(seen, name, i));
    }
    CKPT_TRY(list->status);
    if (seen->keys.count == 0)
        return CKPT_OK;
    return ckpt__fail(CKPT_ERR_UNSUPPORTED, "the evaluator lacks the operator%s %s. " EXPORT_ADVICE,
                      seen->keys.count > 1 ? "s" : "", list->items);
}

static int check_operators(ckpt__graph *graph)
{
    ckpt__index seen = {0};
    ckpt__buffer list = {0};
    int status = list_lacking(graph, &seen, &list);
    ckpt__index_clear(&seen);
    ckpt__buffer_clear(&list);
    CKPT_TRY(status);
    if (graph->opset < CKPT__OLDEST_OPSET || graph->opset > CKPT__NEWEST_OPSET)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED,
                          "it has opset %" PRId64
                          ", and the evaluator knows %d to %d. " EXPORT_ADVICE,
                          graph->opset, CKPT__OLDEST_OPSET, CKPT__NEWEST_OPSET);
    return CKPT_OK;
}

static int check_types(const ckpt__ports *ports, const char *role)
{
    for (const ckpt__port *port = ports->items; ports->count && port < ports->items + ports->count;
         port++)
        if (!(CKPT__DTYPE_BIT(port->dtype) & CKPT__ANY))
            return ckpt__fail(CKPT_ERR_UNSUPPORTED,
                              "the %s '%s' is %s, which the evaluator lacks. " EXPORT_ADVICE, role,
                              port->name,
                              port->dtype ? ckpt_dtype_name(port->dtype) : "of another type");
    return CKPT_OK;
}

static int add_slot(ckpt_evaluator *evaluator, const char *name, const ckpt__port *port,
                    size_t step)
{
    CKPT_TRY(ckpt__index_put(&evaluator->names, name, evaluator->slots.count));
    return CKPT_PUSH(&evaluator->slots, (ckpt__slot){port, step});
}

static int add_step(ckpt_evaluator *evaluator, size_t at)
{
    ckpt__graph *graph = &evaluator->graph;
    const ckpt__node *node = &graph->nodes.items[at];
    size_t *slots;
    CKPT_TRY(CKPT_ARENA_ALLOC(&graph->arena, slots, node->input_count + node->output_count));
    evaluator->steps[at] = (ckpt__eval_node){node, ckpt__operator_of(node), slots};
    CKPT_TRY(ckpt__operator_check(evaluator->steps[at].row, node, graph->opset));
    for (size_t i = 0; i < node->input_count; i++, slots++) {
        *slots =
            *node->inputs[i] ? ckpt__index_find(&evaluator->names, node->inputs[i]) : CKPT__NONE;
        if (*slots != CKPT__NONE)
            evaluator->slots.items[*slots].last_step = at;
    }
    for (size_t i = 0; i < node->output_count; i++, slots++) {
        *slots = *node->outputs[i] ? evaluator->slots.count : CKPT__NONE;
        if (*slots != CKPT__NONE)
            CKPT_TRY(add_slot(evaluator, node->outputs[i], NULL, at));
    }
    return CKPT_OK;
}

static int lay_out(ckpt_evaluator *evaluator)
{
    ckpt__graph *graph = &evaluator->graph;
    const ckpt__ports *given[] = {&graph->inputs, &graph->weights, &graph->constants};
    for (size_t list = 0; list < CKPT_COUNT(given); list++) {
        for (size_t i = 0; i < given[list]->count; i++) {
            const ckpt__port *port = &given[list]->items[i];
            CKPT_TRY(add_slot(evaluator, port->name, list > 0 ? port : NULL, 0));
        }
    }
    CKPT_TRY(CKPT_ARENA_ALLOC(&graph->arena, evaluator->steps, graph->nodes.count));
    for (size_t i = 0; i < graph->nodes.count; i++)
        CKPT_TRY(ckpt__node_prefix_error(add_step(evaluator, i), &graph->nodes.items[i]));
    for (size_t i = 0; i < graph->outputs.count; i++) {
        size_t slot = ckpt__index_find(&evaluator->names, graph->outputs.items[i].name);
        evaluator->slots.items[slot].last_step = CKPT__NONE;
    }
    return CKPT_OK;
}

static int prepare(ckpt_evaluator *evaluator, const ckpt_function *function, const char *name)
{
    ckpt__graph *graph = &evaluator->graph;
    size_t size;
    const void *bytes = ckpt_function_bytes(function, &size);
    CKPT_TRY(ckpt__arena_text(&graph->arena, name, &evaluator->name));
    CKPT_TRY(ckpt__onnx_decode(bytes, size, graph));
    CKPT_TRY(ckpt__graph_sort(graph));
    CKPT_TRY(check_operators(graph));
    CKPT_TRY(check_types(&graph->inputs, "input"));
    CKPT_TRY(check_types(&graph->outputs, "output"));
    CKPT_TRY(check_types(&graph->weights, "weight"));
    return lay_out(evaluator);
}

static uint64_t half_the_memory(void)
{
    long pages = sysconf(_SC_PHYS_PAGES), size = sysconf(_SC_PAGESIZE);
    return pages > 0 && size > 0 ? (uint64_t)pages * (uint64_t)size / 2 : UINT32_MAX;
}

int ckpt_evaluator_new(const ckpt_model *model, const char *function,
                       const ckpt_evaluator_options *options, ckpt_evaluator **out)
{
    ckpt_evaluator_options settings;
    ckpt_evaluator *evaluator;
    ckpt_function *found;
    CKPT_REQUIRE(out);
    *out = NULL;
    CKPT_REQUIRE(model);
    CKPT_TRY(CKPT_IMPORT(ckpt_evaluator_options, &settings, options));
    CKPT_TRY(ckpt_model_function(model, function, &found));
    CKPT_TRY(CKPT_ALLOC(evaluator, 1));
    const char *name = function ? function : ckpt_model_attachment_name(model, CKPT_FUNCTION, 0);
    evaluator->variables = ckpt_model_checkpoint(model);
    evaluator->memory_limit = settings.memory_limit ? settings.memory_limit : half_the_memory();
    int status = prepare(evaluator, found, name);
    if (status == CKPT_OK)
        *out = evaluator;
    else
        ckpt_evaluator_free(evaluator);
    return ckpt__prefix_error(status, "function '%s'", name);
}

void ckpt_evaluator_free(ckpt_evaluator *evaluator)
{
    if (!evaluator)
        return;
    ckpt__index_clear(&evaluator->names);
    CKPT_CLEAR(&evaluator->slots);
    ckpt__graph_clear(&evaluator->graph);
    free(evaluator);
}

size_t ckpt_operator_count(void)
{
    size_t count = 0;
    while (ckpt__operator_at(count))
        count++;
    return count;
}

int ckpt_operator_describe(size_t index, ckpt_operator_info *out)
{
    const ckpt__operator *row = ckpt__operator_at(index);
    CKPT_REQUIRE(out);
    if (!row)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "there is no operator %zu", index);
    ckpt_operator_info info = {.name = row->name,
                               .first_opset = (uint32_t)row->since,
                               .last_opset = CKPT__NEWEST_OPSET,
                               .dtypes = row->dtypes};
    return CKPT_EXPORT(ckpt_operator_info, out, &info);
}
