#include "base/box.h"
#include "format/foreign/onnx/onnx.h"
#include "format/foreign/onnx/tensor.h"

/* Points `pointer` at a new message. Yields a status. */
#define NEW(arena, pointer, type)                                                                  \
    (((pointer) = ckpt__message_new(arena, &ckpt__onnx__##type##__descriptor)) ? CKPT_OK           \
                                                                               : CKPT_ERR_MEMORY)

/* The oldest version of the file format that has an opset, since runtimes refuse newer ones. */
static int64_t format_version(int64_t opset)
{
    static const struct {
        int64_t opset, version;
    } firsts[] = {{28, 14}, {25, 13}, {24, 12}, {23, 11}, {21, 10}, {19, 9}, {15, 8}};
    for (size_t i = 0; i < CKPT_COUNT(firsts); i++)
        if (opset >= firsts[i].opset)
            return firsts[i].version;
    return 7;
}

static int encode_tensor(ckpt__arena *arena, const ckpt__port *port, Ckpt__Onnx__Tensor **out)
{
    CKPT_TRY(NEW(arena, *out, tensor));
    Ckpt__Onnx__Tensor *tensor = *out;
    tensor->name = (char *)port->name;
    tensor->has_data_type = true;
    tensor->data_type = ckpt__dtype_to_onnx(port->dtype);
    tensor->n_dims = port->rank;
    tensor->dims = (int64_t *)port->shape;
    if (port->variable)
        return ckpt__onnx_bind(arena, tensor, port->variable);
    size_t size = ckpt__shape_elements(port->rank, port->shape) * ckpt_dtype_size(port->dtype);
    tensor->has_raw_data = true;
    tensor->raw_data = (ProtobufCBinaryData){size, (uint8_t *)port->data};
    return CKPT_OK;
}

static int encode_axes(ckpt__arena *arena, const ckpt__port *port, Ckpt__Onnx__Shape *shape)
{
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, shape->dim, port->rank));
    shape->n_dim = port->rank;
    for (size_t i = 0; i < port->rank; i++) {
        CKPT_TRY(NEW(arena, shape->dim[i], dimension));
        shape->dim[i]->has_dim_value = port->shape[i] >= 0;
        shape->dim[i]->dim_value = port->shape[i];
        shape->dim[i]->dim_param = port->symbols ? (char *)port->symbols[i] : NULL;
    }
    return CKPT_OK;
}

static int encode_values(ckpt__arena *arena, const ckpt__ports *ports, Ckpt__Onnx__Value ***out,
                         size_t *count)
{
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, *out, ports->count));
    for (*count = 0; *count < ports->count; ++*count) {
        const ckpt__port *port = &ports->items[*count];
        Ckpt__Onnx__Value *value;
        Ckpt__Onnx__TensorType *type;
        CKPT_TRY(NEW(arena, value, value));
        CKPT_TRY(NEW(arena, value->type, type));
        CKPT_TRY(NEW(arena, type, tensor_type));
        (*out)[*count] = value;
        value->name = (char *)port->name;
        value->type->tensor_type = type;
        type->has_elem_type = true;
        type->elem_type = ckpt__dtype_to_onnx(port->dtype);
        if (port->ranked) {
            CKPT_TRY(NEW(arena, type->shape, shape));
            CKPT_TRY(encode_axes(arena, port, type->shape));
        }
    }
    return CKPT_OK;
}

static int encode_attribute(ckpt__arena *arena, const ckpt__attribute *from,
                            Ckpt__Onnx__Attribute *to)
{
    to->name = (char *)from->name;
    to->has_type = true;
    to->type = from->type;
    if (from->type == CKPT__ATTRIBUTE_FLOAT) {
        to->has_f = true;
        to->f = *(const float *)from->values;
    } else if (from->type == CKPT__ATTRIBUTE_INT) {
        to->has_i = true;
        to->i = *(const int64_t *)from->values;
    } else if (from->type == CKPT__ATTRIBUTE_TEXT) {
        to->has_s = true;
        to->s = (ProtobufCBinaryData){from->count, (uint8_t *)from->values};
    } else if (from->type == CKPT__ATTRIBUTE_FLOATS) {
        to->n_floats = from->count;
        to->floats = (float *)from->values;
    } else if (from->type == CKPT__ATTRIBUTE_INTS) {
        to->n_ints = from->count;
        to->ints = (int64_t *)from->values;
    } else {
        return encode_tensor(arena, from->values, &to->t);
    }
    return CKPT_OK;
}

static int encode_node(ckpt__arena *arena, const ckpt__node *from, Ckpt__Onnx__Node *to)
{
    to->name = *from->name ? (char *)from->name : NULL;
    to->op_type = (char *)from->type;
    to->n_input = from->input_count;
    to->input = (char **)from->inputs;
    to->n_output = from->output_count;
    to->output = (char **)from->outputs;
    to->n_attribute = from->attribute_count;
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, to->attribute, from->attribute_count));
    for (size_t i = 0; i < from->attribute_count; i++) {
        CKPT_TRY(NEW(arena, to->attribute[i], attribute));
        CKPT_TRY(encode_attribute(arena, &from->attributes[i], to->attribute[i]));
    }
    return CKPT_OK;
}

static int encode_graph(ckpt__arena *arena, const ckpt__graph *from, Ckpt__Onnx__Graph *to)
{
    const ckpt__ports *tensors[] = {&from->weights, &from->constants};
    to->name = "main";
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, to->initializer, tensors[0]->count + tensors[1]->count));
    for (size_t list = 0; list < CKPT_COUNT(tensors); list++)
        for (size_t i = 0; i < tensors[list]->count; i++)
            CKPT_TRY(encode_tensor(arena, &tensors[list]->items[i],
                                   &to->initializer[to->n_initializer++]));
    to->n_node = from->nodes.count;
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, to->node, to->n_node));
    for (size_t i = 0; i < to->n_node; i++) {
        CKPT_TRY(NEW(arena, to->node[i], node));
        CKPT_TRY(encode_node(arena, &from->nodes.items[i], to->node[i]));
    }
    CKPT_TRY(encode_values(arena, &from->inputs, &to->input, &to->n_input));
    return encode_values(arena, &from->outputs, &to->output, &to->n_output);
}

int ckpt__onnx_encode(const ckpt__graph *graph, ckpt__buffer *out)
{
    Ckpt__Onnx__OperatorSet opset = CKPT__ONNX__OPERATOR_SET__INIT, *opsets = &opset;
    Ckpt__Onnx__Graph encoded = CKPT__ONNX__GRAPH__INIT;
    Ckpt__Onnx__Model model = CKPT__ONNX__MODEL__INIT;
    opset.domain = "";
    opset.has_version = model.has_ir_version = true;
    opset.version = graph->opset;
    model.ir_version = format_version(graph->opset);
    model.producer_name = "libckpt";
    model.n_opset_import = 1;
    model.opset_import = &opsets;
    model.graph = &encoded;
    ckpt__arena arena = {0};
    int status = encode_graph(&arena, graph, &encoded);
    if (status == CKPT_OK)
        ckpt__message_put(out, &model.base);
    ckpt__arena_clear(&arena);
    return status == CKPT_OK ? out->status : status;
}

static int rebind(ckpt__arena *arena, const void *bytes, size_t size, ckpt__rebind_fn rename,
                  void *context, ckpt__buffer *out)
{
    Ckpt__Onnx__Model *model;
    CKPT_TRY(ckpt__message_unpack_model(arena, bytes, size, &model));
    for (size_t i = 0; i < model->graph->n_initializer; i++) {
        const char *variable = ckpt__onnx_binding(model->graph->initializer[i]);
        if (!variable)
            continue;
        CKPT_TRY(rename(context, &variable));
        CKPT_TRY(ckpt__onnx_bind(arena, model->graph->initializer[i], variable));
    }
    ckpt__message_put(out, &model->base);
    return out->status;
}

int ckpt__onnx_rebind(const void *bytes, size_t size, ckpt__rebind_fn rename, void *context,
                      ckpt__buffer *out)
{
    ckpt__arena arena = {0};
    int status = rebind(&arena, bytes, size, rename, context, out);
    ckpt__arena_clear(&arena);
    return status;
}
