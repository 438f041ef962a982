#include "format/foreign/pytorch/tensor.h"

#include "base/array.h"
#include "base/text.h"

#include <inttypes.h>
#include <string.h>

#define UTILS "torch._utils."

enum {
    MOST_WRAPPERS = 8
};

int ckpt__torch_dtype_parse(const ckpt__pickled *global, ckpt_dtype *out)
{
    const char *name = ckpt__pickled_name(global);
    if (!ckpt__starts_with(name, "torch."))
        return ckpt__fail(CKPT_ERR_DAMAGED, "its dtype is invalid");
    for (*out = CKPT_BOOL; ckpt_dtype_name(*out); ++*out)
        if (strcmp(ckpt_dtype_name(*out), name + strlen("torch.")) == 0)
            return CKPT_OK;
    return ckpt__fail(CKPT_ERR_UNSUPPORTED, "libckpt has no dtype %s", name);
}

int ckpt__torch_value_hold(ckpt__torch_source *torch, ckpt__pickles *pickles, const void *bytes,
                           size_t size, ckpt__torch_value *value)
{
    CKPT_TRY(ckpt__pickles_spend(pickles, size));
    CKPT_TRY(ckpt__torch_storage_new(torch, size, &value->tensor.storage));
    value->tensor.storage->bytes = ckpt__arena_copy(&torch->arena, bytes, size);
    return value->tensor.storage->bytes ? CKPT_OK : CKPT_ERR_MEMORY;
}

int ckpt__torch_value_lay_out(ckpt__torch_source *torch, const int64_t *strides,
                              ckpt__torch_value *value)
{
    const ckpt__box *box = &value->box;
    ckpt__torch_tensor *tensor = &value->tensor;
    int64_t size = (int64_t)ckpt_dtype_size(value->dtype), bytes[CKPT_MAX_RANK] = {0}, end, reach;
    uint64_t total;
    if (ckpt__shape_check(box->rank, box->shape, (size_t)size, &total) != CKPT_OK)
        return CKPT_ERR_DAMAGED;
    if (total == 0) {
        tensor->offset = 0;
        return CKPT_OK;
    }
    bool overflows = __builtin_add_overflow(tensor->offset, size, &end);
    for (size_t axis = 0; axis < box->rank; axis++)
        overflows |= box->shape[axis] > 1 &&
                     (__builtin_mul_overflow(strides[axis], size, &bytes[axis]) ||
                      __builtin_mul_overflow(bytes[axis], box->shape[axis] - 1, &reach) ||
                      __builtin_add_overflow(end, reach, &end));
    if (overflows || (uint64_t)end > tensor->storage->extent.size)
        return ckpt__fail(CKPT_ERR_DAMAGED, "it reaches past its storage of %" PRIu64 " bytes",
                          tensor->storage->extent.size);
    if (ckpt__array_is_dense((ckpt__array){NULL, value->dtype, bytes}, box->rank, box->shape))
        return CKPT_OK;
    tensor->strides = bytes;
    return ckpt__arena_numbers(&torch->arena, box->rank, &tensor->strides);
}

/* Starts a view of a whole storage. */
static int take_storage(ckpt__pickles *pickles, const ckpt__pickled *persistent,
                        ckpt__torch_value *out)
{
    ckpt__torch_storage_id id;
    if (!ckpt__pickled_is(persistent, CKPT__PICKLED_PERSISTENT) || !persistent->object->bound)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "its storage is not one of the file's");
    CKPT_TRY(ckpt__torch_storage_id_parse(pickles, persistent, &id));
    if (id.dtype == CKPT_DTYPE_NONE)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "libckpt has no dtype for a %s", id.type);
    out->tag = "torch";
    out->dtype = id.dtype;
    out->box = (ckpt__box){.rank = 1, .shape = {(int64_t)(id.size / id.element_size) - id.first}};
    out->tensor.storage = persistent->object->bound;
    out->tensor.offset = (uint64_t)id.first * id.element_size;
    return CKPT_OK;
}

static bool has_flag(const ckpt__pickled *flags, const char *name)
{
    const ckpt__pickled *flag = ckpt__pickled_get(flags, name);
    return ckpt__pickled_is(flag, CKPT__PICKLED_BOOL) && flag->integer;
}

static int take_flags(const ckpt__pickled *flags, ckpt__torch_value *out)
{
    ckpt_dtype_class class = ckpt_dtype_classify(out->dtype);
    out->tensor.conjugate = has_flag(flags, "conj") && class == CKPT_CLASS_COMPLEX;
    out->tensor.negate = has_flag(flags, "neg");
    if (out->tensor.negate && (class < CKPT_CLASS_FLOAT || ckpt_dtype_size(out->dtype) == 1))
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "it is a lazily negated tensor of %s",
                          ckpt_dtype_name(out->dtype));
    return CKPT_OK;
}

/* The arguments are a storage, an offset, a shape, strides, requires_grad and hooks; then perhaps
 * a dtype; then perhaps flags. */
static int parse_view(ckpt__torch_source *torch, ckpt__pickles *pickles,
                      const ckpt__pickled *arguments, bool has_dtype, ckpt__torch_value *out)
{
    int64_t offset, strides[CKPT_MAX_RANK];
    size_t rank;
    CKPT_TRY(take_storage(pickles, ckpt__pickled_at(arguments, 0), out));
    if (has_dtype)
        CKPT_TRY(ckpt__torch_dtype_parse(ckpt__pickled_at(arguments, 6), &out->dtype));
    if (ckpt__pickled_length(ckpt__pickled_at(arguments, 2)) > CKPT_MAX_RANK)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "it has more axes than the limit of %d",
                          CKPT_MAX_RANK);
    if (!ckpt__pickled_count(ckpt__pickled_at(arguments, 1), &offset) ||
        !ckpt__pickled_shape(ckpt__pickled_at(arguments, 2), &out->box.rank, out->box.shape) ||
        !ckpt__pickled_shape(ckpt__pickled_at(arguments, 3), &rank, strides) ||
        rank != out->box.rank ||
        __builtin_mul_overflow(offset, ckpt_dtype_size(out->dtype), &offset))
        return ckpt__fail(CKPT_ERR_DAMAGED, "its offset, shape or strides are invalid");
    out->tensor.offset += (uint64_t)offset;
    CKPT_TRY(take_flags(ckpt__pickled_at(arguments, 6 + has_dtype), out));
    return ckpt__torch_value_lay_out(torch, strides, out);
}

static bool is_any(const char *name, const char *const *names)
{
    while (*names && strcmp(*names, name) != 0)
        names++;
    return *names;
}

#define IS_ANY(name, ...) is_any(name, (const char *const[]){__VA_ARGS__, NULL})

/* Replaces a call that only dresses up a tensor by the call that makes that tensor. */
static bool unwrap(const char **function, const ckpt__pickled **arguments, ckpt__torch_value *out)
{
    const ckpt__pickled *first = ckpt__pickled_at(*arguments, 0), *outer = *arguments;
    if (IS_ANY(*function, "torch._tensor._rebuild_from_type_v2", "torch._tensor._rebuild_from_type",
               "torch.tensor._rebuild_from_type")) {
        const char *class = ckpt__pickled_name(ckpt__pickled_at(outer, 1));
        if (!IS_ANY(class, "torch.Tensor", "torch.nn.parameter.Parameter"))
            out->subclass = class;
        out->attributes = ckpt__pickled_at(outer, 3);
        *function = ckpt__pickled_name(first);
        *arguments = ckpt__pickled_at(outer, 2);
        return true;
    }
    if (!IS_ANY(*function, UTILS "_rebuild_parameter", UTILS "_rebuild_parameter_with_state",
                UTILS "_rebuild_device_tensor_from_cpu_tensor", "torch.nn.parameter.Parameter") ||
        !ckpt__pickled_is(first, CKPT__PICKLED_OBJECT))
        return false;
    if (ckpt__ends_with(*function, "_with_state"))
        out->attributes = ckpt__pickled_at(outer, 3);
    *function = ckpt__pickled_maker(first);
    *arguments = first->object->arguments;
    return true;
}

int ckpt__torch_value_parse(ckpt__torch_source *torch, ckpt__pickles *pickles,
                            const ckpt__pickled *pickled, ckpt__torch_value *out)
{
    *out = (ckpt__torch_value){.subclass = ""};
    if (pickled->kind == CKPT__PICKLED_PERSISTENT && pickled->object->bound) {
        CKPT_TRY(take_storage(pickles, pickled, out));
        return ckpt__torch_value_lay_out(torch, &(int64_t){1}, out);
    }
    if (pickled->kind != CKPT__PICKLED_OBJECT)
        return CKPT_OK;
    const char *function = ckpt__pickled_maker(pickled);
    const ckpt__pickled *arguments = pickled->object->arguments;
    for (int i = 0; i < MOST_WRAPPERS && unwrap(&function, &arguments, out);)
        i++;
    if (IS_ANY(function, UTILS "_rebuild_tensor_v2", UTILS "_rebuild_tensor_v3",
               UTILS "_rebuild_tensor"))
        return parse_view(torch, pickles, arguments, ckpt__ends_with(function, "_v3"), out);
    if (IS_ANY(function, UTILS "_rebuild_meta_tensor_no_storage"))
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "it is a meta tensor, which has no values");
    return ckpt__numpy_value_parse(torch, pickles, pickled, out);
}
