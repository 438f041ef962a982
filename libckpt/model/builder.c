#include "base/text.h"
#include "format/foreign/onnx/onnx.h"

#include <ckpt/model.h>

enum {
    DEFAULT_OPSET = 17
};

struct ckpt_builder {
    ckpt__graph graph;
    ckpt__error failure;
};

/* Makes the call unless an earlier one has failed, and returns the first failure. */
#define REMEMBER(builder, call)                                                                    \
    do {                                                                                           \
        CKPT_REQUIRE(builder);                                                                     \
        if ((builder)->failure.status == CKPT_OK)                                                  \
            ckpt__error_keep(&(builder)->failure, call);                                           \
        return ckpt__error_raise(&(builder)->failure);                                             \
    } while (0)

int ckpt_builder_new(uint32_t opset, ckpt_builder **out)
{
    CKPT_REQUIRE(out);
    CKPT_TRY(CKPT_ALLOC(*out, 1));
    (*out)->graph.opset = opset ? opset : DEFAULT_OPSET;
    return CKPT_OK;
}

static int missing(const char *what)
{
    return ckpt__fail(CKPT_ERR_ARGUMENT, "the builder was given NULL for %s", what);
}

static int copy_name(ckpt__graph *graph, const char *name, const char **out)
{
    CKPT_TRY(name ? ckpt__check_name(name) : missing("a name"));
    return ckpt__arena_text(&graph->arena, name, out);
}

static int add_typed(ckpt__graph *graph, ckpt__ports *list, const char *name, const char *type)
{
    ckpt__port port = {0};
    CKPT_TRY(copy_name(graph, name, &port.name));
    int status = type ? ckpt__port_parse_type(&graph->arena, type, &port) : missing("its type");
    CKPT_TRY(ckpt__prefix_error(status, "'%s'", name));
    return CKPT_PUSH(list, port);
}

int ckpt_builder_input(ckpt_builder *builder, const char *name, const char *type)
{
    REMEMBER(builder, add_typed(&builder->graph, &builder->graph.inputs, name, type));
}

int ckpt_builder_output(ckpt_builder *builder, const char *name, const char *type)
{
    REMEMBER(builder, add_typed(&builder->graph, &builder->graph.outputs, name, type));
}

static int set_type(ckpt__graph *graph, ckpt__port *port, ckpt_dtype dtype, size_t rank,
                    const int64_t *shape)
{
    port->dtype = dtype;
    port->ranked = true;
    port->rank = rank;
    port->shape = ckpt__arena_copy(&graph->arena, shape, rank * sizeof *shape);
    return port->shape ? CKPT_OK : CKPT_ERR_MEMORY;
}

static int add_weight(ckpt__graph *graph, const char *name, const ckpt_variable *like)
{
    ckpt__port port = {0};
    CKPT_TRY(copy_name(graph, name, &port.name));
    if (!like)
        return ckpt__prefix_error(missing("its variable"), "'%s'", name);
    port.variable = port.name;
    CKPT_TRY(set_type(graph, &port, ckpt_variable_dtype(like), ckpt_variable_rank(like),
                      ckpt_variable_shape(like)));
    return CKPT_PUSH(&graph->weights, port);
}

int ckpt_builder_variable(ckpt_builder *builder, const char *name, const ckpt_variable *like)
{
    REMEMBER(builder, add_weight(&builder->graph, name, like));
}

static int copy_tensor(ckpt__graph *graph, const ckpt_tensor *value, ckpt__port *out)
{
    ckpt_tensor copy;
    CKPT_TRY(value ? CKPT_IMPORT(ckpt_tensor, &copy, value) : missing("its tensor"));
    copy.strides = NULL;
    copy.data =
        ckpt__arena_alloc(&graph->arena, ckpt_tensor_count(value), ckpt_dtype_size(copy.dtype));
    CKPT_TRY(copy.data ? ckpt_tensor_copy(&copy, value) : CKPT_ERR_MEMORY);
    out->data = copy.data;
    return set_type(graph, out, copy.dtype, copy.rank, copy.shape);
}

static int add_constant(ckpt__graph *graph, const char *name, const ckpt_tensor *value)
{
    ckpt__port port = {0};
    CKPT_TRY(copy_name(graph, name, &port.name));
    CKPT_TRY(ckpt__prefix_error(copy_tensor(graph, value, &port), "'%s'", name));
    return CKPT_PUSH(&graph->constants, port);
}

int ckpt_builder_constant(ckpt_builder *builder, const char *name, const ckpt_tensor *value)
{
    REMEMBER(builder, add_constant(&builder->graph, name, value));
}

static int copy_names(ckpt__graph *graph, const char *const *names, const char *const **out,
                      size_t *count)
{
    const char **copies;
    for (*count = 0; names && names[*count];)
        ++*count;
    CKPT_TRY(CKPT_ARENA_ALLOC(&graph->arena, copies, *count));
    for (size_t i = 0; i < *count; i++) {
        copies[i] = "";
        if (*names[i])
            CKPT_TRY(copy_name(graph, names[i], &copies[i]));
    }
    *out = copies;
    return CKPT_OK;
}

static int add_node(ckpt__graph *graph, const char *type, const char *const *inputs,
                    const char *const *outputs)
{
    ckpt__node node = {.name = "", .domain = "", .position = graph->nodes.count};
    CKPT_TRY(copy_name(graph, type, &node.type));
    CKPT_TRY(copy_names(graph, inputs, &node.inputs, &node.input_count));
    CKPT_TRY(copy_names(graph, outputs, &node.outputs, &node.output_count));
    return CKPT_PUSH(&graph->nodes, node);
}

int ckpt_builder_node(ckpt_builder *builder, const char *type, const char *const *inputs,
                      const char *const *outputs)
{
    REMEMBER(builder, add_node(&builder->graph, type, inputs, outputs));
}

static int add_attribute(ckpt__graph *graph, const char *name, int type, const void *values,
                         size_t count, size_t size)
{
    ckpt__attribute added = {.type = type, .count = count}, *longer;
    CKPT_TRY(copy_name(graph, name, &added.name));
    if (graph->nodes.count == 0)
        return ckpt__fail(CKPT_ERR_STATE, "the attribute '%s' comes before any node", name);
    if (!values && (count > 0 || type == CKPT__ATTRIBUTE_TEXT))
        return ckpt__prefix_error(missing("its value"), "the attribute '%s'", name);
    ckpt__node *node = &graph->nodes.items[graph->nodes.count - 1];
    void *copy = ckpt__arena_alloc(&graph->arena, count, size);
    CKPT_TRY(copy ? CKPT_ARENA_ALLOC(&graph->arena, longer, node->attribute_count + 1)
                  : CKPT_ERR_MEMORY);
    added.values = count ? memcpy(copy, values, count * size) : copy;
    for (size_t i = 0; i < node->attribute_count; i++) {
        longer[i] = node->attributes[i];
        if (strcmp(longer[i].name, name) == 0)
            return ckpt__node_prefix_error(
                ckpt__fail(CKPT_ERR_EXISTS, "its attribute '%s' is set twice", name), node);
    }
    longer[node->attribute_count++] = added;
    node->attributes = longer;
    return CKPT_OK;
}

int ckpt_builder_set_int(ckpt_builder *builder, const char *name, int64_t value)
{
    REMEMBER(builder,
             add_attribute(&builder->graph, name, CKPT__ATTRIBUTE_INT, &value, 1, sizeof value));
}

int ckpt_builder_set_ints(ckpt_builder *builder, const char *name, const int64_t *values,
                          size_t count)
{
    REMEMBER(builder, add_attribute(&builder->graph, name, CKPT__ATTRIBUTE_INTS, values, count,
                                    sizeof *values));
}

int ckpt_builder_set_float(ckpt_builder *builder, const char *name, float value)
{
    REMEMBER(builder,
             add_attribute(&builder->graph, name, CKPT__ATTRIBUTE_FLOAT, &value, 1, sizeof value));
}

int ckpt_builder_set_floats(ckpt_builder *builder, const char *name, const float *values,
                            size_t count)
{
    REMEMBER(builder, add_attribute(&builder->graph, name, CKPT__ATTRIBUTE_FLOATS, values, count,
                                    sizeof *values));
}

int ckpt_builder_set_text(ckpt_builder *builder, const char *name, const char *value)
{
    REMEMBER(builder, add_attribute(&builder->graph, name, CKPT__ATTRIBUTE_TEXT, value,
                                    value ? strlen(value) : 0, 1));
}

static int add_tensor_attribute(ckpt__graph *graph, const char *name, const ckpt_tensor *value)
{
    ckpt__port port = {0};
    CKPT_TRY(ckpt__prefix_error(copy_tensor(graph, value, &port), "the attribute '%s'",
                                name ? name : ""));
    return add_attribute(graph, name, CKPT__ATTRIBUTE_TENSOR, &port, 1, sizeof port);
}

int ckpt_builder_set_tensor(ckpt_builder *builder, const char *name, const ckpt_tensor *value)
{
    REMEMBER(builder, add_tensor_attribute(&builder->graph, name, value));
}

static int finish(ckpt_builder *builder, ckpt__buffer *bytes, ckpt_function **out)
{
    CKPT_TRY(ckpt__error_raise(&builder->failure));
    if (builder->graph.outputs.count == 0)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the function has no output");
    CKPT_TRY(ckpt__graph_sort(&builder->graph));
    CKPT_TRY(ckpt__onnx_encode(&builder->graph, bytes));
    return ckpt_function_parse(bytes->items, bytes->count, out);
}

int ckpt_builder_finish(ckpt_builder *builder, ckpt_function **out)
{
    if (out)
        *out = NULL;
    CKPT_REQUIRE(builder);
    ckpt__buffer bytes = {0};
    int status = out ? finish(builder, &bytes, out) : CKPT_OK;
    ckpt__buffer_clear(&bytes);
    ckpt__graph_clear(&builder->graph);
    free(builder);
    return status;
}
