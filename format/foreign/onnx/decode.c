#include "base/index.h"
#include "format/foreign/onnx/onnx.h"
#include "format/foreign/onnx/tensor.h"

static int decode_numbers(ckpt__arena *arena, const Ckpt__Onnx__Tensor *tensor, uint64_t size,
                          ckpt__port *out)
{
    const struct {
        const void *numbers;
        size_t count, size;
    } fields[] =
        {
            [CKPT__TENSOR_FLOATS] = {tensor->float_data, tensor->n_float_data, 4},
            [CKPT__TENSOR_INT32S] = {tensor->int32_data, tensor->n_int32_data, 4},
            [CKPT__TENSOR_INT64S] = {tensor->int64_data, tensor->n_int64_data, 8},
            [CKPT__TENSOR_DOUBLES] = {tensor->double_data, tensor->n_double_data, 8},
            [CKPT__TENSOR_UINT64S] = {tensor->uint64_data, tensor->n_uint64_data, 8},
        },
      *field = &fields[ckpt__onnx_typed_field(out->dtype)];
    size_t kept = ckpt__onnx_number_size(out->dtype);
    CKPT_TRY(ckpt__onnx_check_size(tensor, field->count * kept, size));
    char *bytes;
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, bytes, size));
    for (size_t i = 0; i < field->count; i++)
        memcpy(bytes + i * kept, (const char *)field->numbers + i * field->size, kept);
    out->data = bytes;
    return CKPT_OK;
}

static int decode_tensor(ckpt__arena *arena, const Ckpt__Onnx__Tensor *tensor, ckpt__port *out)
{
    static const int64_t nothing[1];
    *out = (ckpt__port){.name = ckpt__text_or_empty(tensor->name),
                        .dtype = ckpt__dtype_from_onnx(tensor->data_type),
                        .shape = nothing,
                        .variable = ckpt__onnx_binding(tensor)};
    if (!out->variable && ckpt__onnx_is_external(tensor))
        return ckpt__fail(CKPT_ERR_UNSUPPORTED,
                          "its data is in another file; open the model by its path");
    if (!out->dtype)
        return CKPT_OK;
    uint64_t size;
    CKPT_TRY(ckpt__onnx_tensor_size(tensor, &size));
    out->ranked = true;
    if ((out->rank = tensor->n_dims) > 0)
        out->shape = tensor->dims;
    if (out->variable)
        return CKPT_OK;
    if (!tensor->has_raw_data)
        return decode_numbers(arena, tensor, size, out);
    out->data = tensor->raw_data.len ? (const void *)tensor->raw_data.data : nothing;
    return ckpt__onnx_check_size(tensor, tensor->raw_data.len, size);
}

static int decode_attribute(ckpt__arena *arena, const Ckpt__Onnx__Attribute *from,
                            ckpt__attribute *out)
{
    *out = (ckpt__attribute){ckpt__text_or_empty(from->name), from->type, 1, NULL};
    if (from->type == CKPT__ATTRIBUTE_FLOAT) {
        out->values = &from->f;
    } else if (from->type == CKPT__ATTRIBUTE_INT) {
        out->values = &from->i;
    } else if (from->type == CKPT__ATTRIBUTE_FLOATS) {
        out->values = from->floats;
        out->count = from->n_floats;
    } else if (from->type == CKPT__ATTRIBUTE_INTS) {
        out->values = from->ints;
        out->count = from->n_ints;
    } else if (from->type == CKPT__ATTRIBUTE_TEXT) {
        char *text;
        CKPT_TRY(CKPT_ARENA_ALLOC(arena, text, from->s.len + 1));
        out->count = from->s.len;
        out->values = out->count ? memcpy(text, from->s.data, out->count) : text;
    } else if (from->type == CKPT__ATTRIBUTE_TENSOR) {
        ckpt__port *tensor;
        CKPT_TRY(CKPT_ARENA_ALLOC(arena, tensor, 1));
        out->values = tensor;
        if (!from->t || ckpt__onnx_binding(from->t))
            return ckpt__fail(CKPT_ERR_DAMAGED, "it has no data");
        return decode_tensor(arena, from->t, tensor);
    }
    return CKPT_OK;
}

static const char *plain_domain(const char *domain)
{
    return !domain || strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

static int decode_node(ckpt__graph *graph, const Ckpt__Onnx__Node *from)
{
    ckpt__attribute *attributes;
    CKPT_TRY(CKPT_ARENA_ALLOC(&graph->arena, attributes, from->n_attribute));
    ckpt__node node = {.name = ckpt__text_or_empty(from->name),
                       .type = ckpt__text_or_empty(from->op_type),
                       .domain = plain_domain(from->domain),
                       .position = graph->nodes.count,
                       .input_count = from->n_input,
                       .output_count = from->n_output,
                       .attribute_count = from->n_attribute,
                       .inputs = (const char *const *)from->input,
                       .outputs = (const char *const *)from->output,
                       .attributes = attributes};
    for (size_t i = 0; i < from->n_attribute; i++) {
        int status = decode_attribute(&graph->arena, from->attribute[i], &attributes[i]);
        CKPT_TRY(ckpt__node_prefix_error(
            ckpt__prefix_error(status, "attribute '%s'", attributes[i].name), &node));
    }
    return CKPT_PUSH(&graph->nodes, node);
}

static int decode_axes(ckpt__arena *arena, const Ckpt__Onnx__Shape *from, ckpt__port *port)
{
    int64_t *shape;
    const char **symbols;
    if (from->n_dim > CKPT_MAX_RANK)
        return ckpt__fail(CKPT_ERR_LIMIT, "'%s' has %zu axes; the limit is %d", port->name,
                          from->n_dim, CKPT_MAX_RANK);
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, shape, from->n_dim));
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, symbols, from->n_dim));
    for (size_t i = 0; i < from->n_dim; i++) {
        const Ckpt__Onnx__Dimension *axis = from->dim[i];
        const char *symbol = ckpt__text_or_empty(axis->dim_param);
        shape[i] = axis->has_dim_value ? CKPT_MAX(axis->dim_value, -1) : -1;
        symbols[i] = shape[i] < 0 && *symbol && strcmp(symbol, "?") != 0 ? symbol : NULL;
    }
    port->ranked = true;
    port->rank = from->n_dim;
    port->shape = shape;
    port->symbols = symbols;
    return CKPT_OK;
}

static int decode_value(ckpt__arena *arena, const Ckpt__Onnx__Value *from, ckpt__ports *list)
{
    const Ckpt__Onnx__TensorType *type = from->type ? from->type->tensor_type : NULL;
    ckpt__port port = {.name = ckpt__text_or_empty(from->name),
                       .dtype = ckpt__dtype_from_onnx(type ? type->elem_type : 0)};
    if (type && type->shape)
        CKPT_TRY(decode_axes(arena, type->shape, &port));
    return CKPT_PUSH(list, port);
}

static int add_initializer(ckpt__graph *graph, ckpt__index *initialized, ckpt__port port)
{
    ckpt__ports *list = port.variable ? &graph->weights : &graph->constants;
    CKPT_TRY(ckpt__index_put(initialized, port.name, 0));
    return CKPT_PUSH(list, port);
}

static int decode_graph(const Ckpt__Onnx__Graph *from, ckpt__index *initialized, ckpt__graph *out)
{
    for (size_t i = 0; i < from->n_initializer; i++) {
        ckpt__port port;
        int status = decode_tensor(&out->arena, from->initializer[i], &port);
        CKPT_TRY(ckpt__prefix_error(status, "initializer '%s'", port.name));
        CKPT_TRY(add_initializer(out, initialized, port));
    }
    for (size_t i = 0; i < from->n_sparse_initializer; i++) {
        const Ckpt__Onnx__Tensor *values = from->sparse_initializer[i]->values;
        if (values && values->name)
            CKPT_TRY(add_initializer(out, initialized, (ckpt__port){.name = values->name}));
    }
    /* Older models list each initializer as an input too. */
    for (size_t i = 0; i < from->n_input; i++)
        if (ckpt__index_find(initialized, ckpt__text_or_empty(from->input[i]->name)) == CKPT__NONE)
            CKPT_TRY(decode_value(&out->arena, from->input[i], &out->inputs));
    for (size_t i = 0; i < from->n_output; i++)
        CKPT_TRY(decode_value(&out->arena, from->output[i], &out->outputs));
    for (size_t i = 0; i < from->n_node; i++)
        CKPT_TRY(decode_node(out, from->node[i]));
    return CKPT_OK;
}

int ckpt__onnx_decode(const void *bytes, size_t size, ckpt__graph *out)
{
    Ckpt__Onnx__Model *model;
    CKPT_TRY(ckpt__message_unpack_model(&out->arena, bytes, size, &model));
    for (size_t i = 0; i < model->n_opset_import; i++)
        if (!*plain_domain(model->opset_import[i]->domain))
            out->opset = model->opset_import[i]->version;
    ckpt__index initialized = {0};
    int status = decode_graph(model->graph, &initialized, out);
    ckpt__index_clear(&initialized);
    return status;
}
