#include "libckpt/model/weight.h"
#include "libckpt/run/evaluator.h"

#include <string.h>

struct ckpt_outputs {
    ckpt__pool pool;
    size_t count;
    ckpt__tensor *values;
};

struct run {
    const ckpt_evaluator *evaluator;
    size_t replica;
    ckpt__evaluation call;
    ckpt__tensor *slots; /* without a dtype while they have no value */
    ckpt_variable **variables;
};

static int read_weight(struct run *run, size_t slot, ckpt__tensor *rows, ckpt__tensor **out)
{
    const ckpt__port *weight = run->evaluator->slots.items[slot].port;
    const ckpt_variable *variable = run->variables[slot - run->evaluator->graph.inputs.count];
    *out = ckpt__tensor_of_variable(&run->call, variable, run->replica, weight->dtype, rows);
    return ckpt__prefix_error(run->call.status, "variable '%s'", weight->variable);
}

static int fetch(struct run *run, size_t slot, ckpt__tensor **out)
{
    const ckpt__port *port = run->evaluator->slots.items[slot].port;
    ckpt__tensor *fetched;
    *out = &run->slots[slot];
    if ((*out)->dtype)
        return CKPT_OK;
    if (port->variable)
        CKPT_TRY(read_weight(run, slot, NULL, &fetched));
    else if (!(fetched = ckpt__tensor_constant(&run->call, port)))
        return ckpt__prefix_error(run->call.status, "'%s'", port->name);
    ckpt__tensor_share(*out, fetched);
    return CKPT_OK;
}

/* Whether the step takes rows of a weight that has not been fetched. */
static bool looks_up_weight(const struct run *run, const ckpt__eval_node *step)
{
    if (strcmp(step->row->name, "Gather") != 0 || ckpt__int_attribute(&run->call, "axis", 0) != 0)
        return false;
    return !run->slots[*step->slots].dtype &&
           run->evaluator->slots.items[*step->slots].port->variable;
}

static int evaluate(struct run *run, const ckpt__eval_node *step)
{
    ckpt__evaluation *call = &run->call;
    CKPT_TRY(ckpt__operator_prepare(call, step->node));
    if (looks_up_weight(run, step)) {
        CKPT_TRY(fetch(run, step->slots[1], &call->inputs[1]));
        return read_weight(run, step->slots[0], call->inputs[1], &call->outputs[0]);
    }
    for (size_t i = 0; i < step->node->input_count; i++)
        if (step->slots[i] != CKPT__NONE)
            CKPT_TRY(fetch(run, step->slots[i], &call->inputs[i]));
    return ckpt__operator_run(step->row, call);
}

static int run_step(struct run *run, size_t at)
{
    const ckpt__eval_node *step = &run->evaluator->steps[at];
    size_t inputs = step->node->input_count, all = inputs + step->node->output_count;
    CKPT_TRY(ckpt__node_prefix_error(evaluate(run, step), step->node));
    for (size_t i = inputs; i < all; i++)
        if (step->slots[i] != CKPT__NONE)
            ckpt__tensor_share(&run->slots[step->slots[i]], run->call.outputs[i - inputs]);
    ckpt__evaluation_end(&run->call);
    for (const size_t *slot = step->slots; slot < step->slots + all; slot++)
        if (*slot != CKPT__NONE && run->evaluator->slots.items[*slot].last_step == at)
            ckpt__tensor_release(run->call.pool, &run->slots[*slot]);
    return CKPT_OK;
}

static int collect(struct run *run, ckpt_outputs *outputs)
{
    const ckpt__ports *ports = &run->evaluator->graph.outputs;
    CKPT_TRY(CKPT_ALLOC(outputs->values, ports->count));
    outputs->count = ports->count;
    for (size_t i = 0; i < ports->count; i++) {
        ckpt__tensor *value;
        CKPT_TRY(
            fetch(run, ckpt__index_find(&run->evaluator->names, ports->items[i].name), &value));
        CKPT_TRY(ckpt__check_output(&ports->items[i], value));
        if (!value->block && !(value = ckpt__tensor_copy(&run->call, value)))
            return run->call.status;
        ckpt__tensor_share(&outputs->values[i], value);
    }
    return CKPT_OK;
}

static int run_all(struct run *run, const char *const *names, const ckpt_tensor *inputs,
                   size_t count, ckpt_outputs *outputs)
{
    const ckpt_evaluator *evaluator = run->evaluator;
    const ckpt__graph *graph = &evaluator->graph;
    CKPT_TRY(CKPT_ALLOC(run->slots, evaluator->slots.count));
    CKPT_TRY(CKPT_ALLOC(run->variables, graph->weights.count));
    for (size_t i = 0; i < graph->weights.count; i++)
        CKPT_TRY(
            ckpt__weight_find(&graph->weights.items[i], evaluator->variables, &run->variables[i]));
    CKPT_TRY(ckpt__take_inputs(evaluator, &run->call, names, inputs, count, run->slots));
    for (size_t i = 0; i < graph->nodes.count; i++)
        CKPT_TRY(run_step(run, i));
    return collect(run, outputs);
}

int ckpt_evaluator_call(const ckpt_evaluator *evaluator, size_t replica, const char *const *names,
                        const ckpt_tensor *inputs, size_t count, ckpt_outputs **out)
{
    ckpt_outputs *outputs;
    CKPT_REQUIRE(out);
    *out = NULL;
    CKPT_REQUIRE(evaluator);
    if (count > 0)
        CKPT_REQUIRE(inputs);
    CKPT_TRY(CKPT_ALLOC(outputs, 1));
    outputs->pool.limit = CKPT_MIN(evaluator->memory_limit, PTRDIFF_MAX);
    struct run run = {.evaluator = evaluator,
                      .replica = replica,
                      .call = {.pool = &outputs->pool, .opset = evaluator->graph.opset}};
    int status = run_all(&run, names, inputs, count, outputs);
    ckpt__evaluation_end(&run.call);
    for (size_t i = 0; run.slots && i < evaluator->slots.count; i++)
        ckpt__tensor_release(&outputs->pool, &run.slots[i]);
    ckpt__pool_clear(&outputs->pool);
    free(run.slots);
    free(run.variables);
    if (status == CKPT_OK)
        *out = outputs;
    else
        ckpt_outputs_free(outputs);
    return ckpt__prefix_error(status, "function '%s'", evaluator->name);
}

int ckpt_outputs_tensor(const ckpt_outputs *outputs, size_t index, ckpt_tensor *out)
{
    CKPT_REQUIRE(outputs);
    CKPT_REQUIRE(out);
    if (index >= outputs->count)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "there is no output %zu among %zu", index,
                          outputs->count);
    const ckpt__tensor *value = &outputs->values[index];
    ckpt_tensor tensor = CKPT_TENSOR(.dtype = value->dtype, .rank = (uint32_t)value->rank,
                                     .shape = value->shape, .data = value->data);
    return CKPT_EXPORT(ckpt_tensor, out, &tensor);
}

void ckpt_outputs_free(ckpt_outputs *outputs)
{
    if (!outputs)
        return;
    for (size_t i = 0; i < outputs->count; i++)
        ckpt__tensor_release(&outputs->pool, &outputs->values[i]);
    ckpt__pool_clear(&outputs->pool);
    free(outputs->values);
    free(outputs);
}
