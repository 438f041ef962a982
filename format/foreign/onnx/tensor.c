#include "format/foreign/onnx/tensor.h"

#include "base/box.h"
#include "format/graph/graph.h"

#include <inttypes.h>

enum {
    EXTERNAL = 1 /* a value of data_location */
};

static const char binding_key[] = "ckpt.variable";

uint32_t ckpt__onnx_typed_field(ckpt_dtype dtype)
{
    switch (dtype) {
    case CKPT_FLOAT32:
    case CKPT_COMPLEX64:
        return CKPT__TENSOR_FLOATS;
    case CKPT_FLOAT64:
    case CKPT_COMPLEX128:
        return CKPT__TENSOR_DOUBLES;
    case CKPT_INT64:
        return CKPT__TENSOR_INT64S;
    case CKPT_UINT32:
    case CKPT_UINT64:
        return CKPT__TENSOR_UINT64S;
    default:
        return CKPT__TENSOR_INT32S;
    }
}

size_t ckpt__onnx_number_size(ckpt_dtype dtype)
{
    return ckpt_dtype_size(dtype) / (ckpt_dtype_classify(dtype) == CKPT_CLASS_COMPLEX ? 2 : 1);
}

int ckpt__onnx_tensor_size(const Ckpt__Onnx__Tensor *tensor, uint64_t *out)
{
    if (tensor->has_segment)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "it is a segment of a larger tensor");
    size_t element_size = ckpt_dtype_size(ckpt__dtype_from_onnx(tensor->data_type));
    int status = ckpt__shape_check(tensor->n_dims, tensor->dims, element_size, out);
    return status == CKPT_OK || status == CKPT_ERR_LIMIT ? status : CKPT_ERR_DAMAGED;
}

int ckpt__onnx_check_size(const Ckpt__Onnx__Tensor *tensor, uint64_t found, uint64_t wanted)
{
    if (found == wanted)
        return CKPT_OK;
    return ckpt__fail(CKPT_ERR_DAMAGED, "it has %" PRIu64 " bytes of data, but %s%s needs %" PRIu64,
                      found, ckpt_dtype_name(ckpt__dtype_from_onnx(tensor->data_type)),
                      ckpt__shape_text(tensor->n_dims, tensor->dims).text, wanted);
}

bool ckpt__onnx_is_external(const Ckpt__Onnx__Tensor *tensor)
{
    return tensor->data_location == EXTERNAL;
}

const char *ckpt__onnx_binding(const Ckpt__Onnx__Tensor *tensor)
{
    if (!ckpt__onnx_is_external(tensor))
        return NULL;
    return ckpt__pairs_get(tensor->external_data, tensor->n_external_data, binding_key);
}

void ckpt__onnx_strip(Ckpt__Onnx__Tensor *tensor)
{
    tensor->n_float_data = tensor->n_double_data = tensor->n_external_data = 0;
    tensor->n_int32_data = tensor->n_int64_data = tensor->n_uint64_data = 0;
    tensor->has_raw_data = tensor->has_data_location = tensor->data_location = 0;
}

int ckpt__onnx_refer(ckpt__arena *arena, Ckpt__Onnx__Tensor *tensor, const char *key,
                     const char *value)
{
    tensor->has_data_location = true;
    tensor->data_location = EXTERNAL;
    return ckpt__pairs_set(arena, &tensor->external_data, &tensor->n_external_data, key, value);
}

int ckpt__onnx_bind(ckpt__arena *arena, Ckpt__Onnx__Tensor *tensor, const char *variable)
{
    ckpt__onnx_strip(tensor);
    return ckpt__onnx_refer(arena, tensor, binding_key, variable);
}
