#include "format/foreign/pytorch/saved.h"

#include <string.h>

static const struct storage_type {
    const char *name;
    ckpt_dtype dtype;
} types[] = {
    {"FloatStorage", CKPT_FLOAT32},
    {"BFloat16Storage", CKPT_BFLOAT16},
    {"HalfStorage", CKPT_FLOAT16},
    {"DoubleStorage", CKPT_FLOAT64},
    {"LongStorage", CKPT_INT64},
    {"IntStorage", CKPT_INT32},
    {"ShortStorage", CKPT_INT16},
    {"CharStorage", CKPT_INT8},
    {"ByteStorage", CKPT_UINT8},
    {"BoolStorage", CKPT_BOOL},
    {"ComplexFloatStorage", CKPT_COMPLEX64},
    {"ComplexDoubleStorage", CKPT_COMPLEX128},
    {"UntypedStorage", CKPT_UINT8},
    {"_UntypedStorage", CKPT_UINT8},
    {"QInt8Storage", CKPT_INT8},
    {"QUInt8Storage", CKPT_UINT8},
    {"QInt32Storage", CKPT_INT32},
    {"QUInt4x2Storage", CKPT_UINT8},
    {"QUInt2x4Storage", CKPT_UINT8},
};

/* It is ("storage", CLASS, KEY, DEVICE, COUNT), and in legacy files then None or a view. */
int ckpt__torch_storage_id_parse(ckpt__pickles *pickles, const ckpt__pickled *persistent,
                                 ckpt__torch_storage_id *out)
{
    const ckpt__pickled *id = persistent->object->arguments, *view = ckpt__pickled_at(id, 5);
    const char *class = strrchr(ckpt__pickled_name(ckpt__pickled_at(id, 1)), '.');
    int64_t count;
    *out = (ckpt__torch_storage_id){0};
    if (!ckpt__pickled_equals(ckpt__pickled_at(id, 0), "storage"))
        return CKPT_OK;
    CKPT_TRY(ckpt__pickled_text(pickles, ckpt__pickled_at(id, 2), &out->key));
    if (!class || !out->key || !ckpt__pickled_count(ckpt__pickled_at(id, 4), &count) ||
        (ckpt__pickled_length(view) > 0 &&
         !ckpt__pickled_count(ckpt__pickled_at(view, 1), &out->first)))
        return ckpt__fail(CKPT_ERR_DAMAGED, "the description of a storage is invalid");
    out->type = class + 1;
    for (size_t i = 0; i < CKPT_COUNT(types); i++)
        if (strcmp(types[i].name, out->type) == 0)
            out->dtype = types[i].dtype;
    out->element_size = ckpt_dtype_size(out->dtype);
    if (out->first > count || __builtin_mul_overflow(count, out->element_size, &count))
        return ckpt__fail(CKPT_ERR_DAMAGED, "the storage %s has an impossible size", out->key);
    out->size = (uint64_t)count;
    return CKPT_OK;
}
