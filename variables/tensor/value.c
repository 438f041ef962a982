#include "variables/tensor/value.h"

#include "base/error.h"

#include <string.h>

enum {
    LARGEST_CALLBACK_BOX = 1 << 20
};

ckpt__value ckpt__value_over(ckpt_dtype dtype, size_t rank, const int64_t *shape, void *data,
                             const int64_t *strides)
{
    if (strides && ckpt__array_is_dense((ckpt__array){data, dtype, strides}, rank, shape))
        strides = NULL;
    return (ckpt__value){.dtype = dtype,
                         .rank = rank,
                         .shape = shape,
                         .count = ckpt__shape_elements(rank, shape),
                         .data = data,
                         .strides = strides};
}

int ckpt__value_import(const ckpt_tensor *tensor, bool to_write, ckpt__value *out)
{
    if (!tensor)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "a tensor is NULL");
    ckpt_tensor ours;
    CKPT_TRY(CKPT_IMPORT(ckpt_tensor, &ours, tensor));
    if (!ckpt_dtype_name(ours.dtype))
        return ckpt__fail(CKPT_ERR_DTYPE, "a tensor has the unknown dtype %d", (int)ours.dtype);
    CKPT_TRY(ckpt__shape_check(ours.rank, ours.shape, ckpt_dtype_size(ours.dtype), NULL));
    *out = ckpt__value_over(ours.dtype, ours.rank, ours.shape, ours.data, ours.strides);
    if (out->count > 0 && !out->data)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "a tensor's data is NULL");
    return to_write ? ckpt__value_check_writable(out) : CKPT_OK;
}

int ckpt__value_check_writable(const ckpt__value *value)
{
    return ckpt__array_check_writable((ckpt__array){value->data, value->dtype, value->strides},
                                      value->rank, value->shape);
}

int ckpt__value_check(const ckpt__value *value, ckpt_dtype dtype, size_t rank, const int64_t *shape)
{
    if (value->dtype != dtype)
        return ckpt__fail(CKPT_ERR_DTYPE, "a tensor of %s was given where %s is due",
                          ckpt_dtype_name(value->dtype), ckpt_dtype_name(dtype));
    if (!ckpt__shape_equal(value->rank, value->shape, rank, shape))
        return ckpt__fail(CKPT_ERR_SHAPE, "a tensor of shape %s was given where %s is due",
                          ckpt__shape_text(value->rank, value->shape).text,
                          ckpt__shape_text(rank, shape).text);
    return CKPT_OK;
}

ckpt__value ckpt__value_repeat(const ckpt__value *like, const void *data)
{
    static const int64_t still[CKPT_MAX_RANK];
    return ckpt__value_over(like->dtype, like->rank, like->shape, (void *)data, still);
}

static ckpt__array array_of(const ckpt__value *value, int64_t *strides)
{
    if (value->strides)
        memcpy(strides, value->strides, value->rank * sizeof *strides);
    else
        ckpt__dense_strides(value->rank, value->shape, ckpt_dtype_size(value->dtype), strides);
    return (ckpt__array){value->data, value->dtype, strides};
}

ckpt__value ckpt__value_box(const ckpt__value *whole, const int64_t *offset, const int64_t *shape,
                            int64_t strides[CKPT_MAX_RANK])
{
    ckpt__array array = array_of(whole, strides);
    if (ckpt__shape_elements(whole->rank, shape) > 0)
        array = ckpt__array_at(array, whole->rank, offset);
    return ckpt__value_over(whole->dtype, whole->rank, shape, array.data, strides);
}

ckpt_tensor ckpt__value_tensor(const ckpt__value *value)
{
    return CKPT_TENSOR(.dtype = value->dtype, .rank = (uint32_t)value->rank, .shape = value->shape,
                       .data = value->data, .strides = value->strides);
}

static int move_box(const ckpt__value *value, const ckpt__box *box, char *dense, bool inwards)
{
    if (value->read)
        return inwards ? CKPT_CALLBACK("the write callback",
                                       value->write(value->context, box->offset, box->shape, dense))
                       : CKPT_CALLBACK("the read callback",
                                       value->read(value->context, box->offset, box->shape, dense));
    int64_t strides[CKPT_MAX_RANK];
    ckpt__dense_strides(box->rank, box->shape, ckpt_dtype_size(value->dtype), strides);
    ckpt__array outside = {dense, value->dtype, strides};
    ckpt__array inside = {value->data, value->dtype, value->strides};
    inside = ckpt__array_at(inside, box->rank, box->offset);
    return ckpt__array_copy(inwards ? inside : outside, inwards ? outside : inside, box->rank,
                            box->shape);
}

static int move(const ckpt__value *value, uint64_t start, uint64_t count, char *dense, bool inwards)
{
    size_t size = ckpt_dtype_size(value->dtype);
    char *adjacent = count > 0 ? ckpt__value_at(value, start) : NULL;
    if (adjacent && adjacent != dense)
        memmove(inwards ? adjacent : dense, inwards ? dense : adjacent, count * size);
    for (uint64_t done = 0; !adjacent && done < count;) {
        ckpt__box box;
        uint64_t most = CKPT_MIN(count - done, LARGEST_CALLBACK_BOX / size);
        uint64_t moved = ckpt__box_of_run(value->rank, value->shape, start + done, most, &box);
        CKPT_TRY(move_box(value, &box, dense + done * size, inwards));
        done += moved;
    }
    return CKPT_OK;
}

int ckpt__value_get(const ckpt__value *value, uint64_t start, uint64_t count, void *to)
{
    return move(value, start, count, to, false);
}

int ckpt__value_put(const ckpt__value *value, uint64_t start, uint64_t count, const void *from)
{
    return move(value, start, count, (char *)from, true);
}

uint64_t ckpt_tensor_count(const ckpt_tensor *tensor)
{
    ckpt__value value;
    return ckpt__value_import(tensor, false, &value) == CKPT_OK ? value.count : 0;
}

int ckpt_tensor_copy(const ckpt_tensor *to, const ckpt_tensor *from)
{
    ckpt__value target, source;
    CKPT_TRY(ckpt__value_import(to, true, &target));
    CKPT_TRY(ckpt__value_import(from, false, &source));
    CKPT_TRY(ckpt__value_check(&source, source.dtype, target.rank, target.shape));
    CKPT_TRY(ckpt_cast(NULL, target.dtype, NULL, source.dtype, 0));
    int64_t to_strides[CKPT_MAX_RANK], from_strides[CKPT_MAX_RANK];
    ckpt__array into = array_of(&target, to_strides), out_of = array_of(&source, from_strides);
    if (target.count == 0 || target.data != source.data)
        return ckpt__array_copy(into, out_of, target.rank, target.shape);
    if (target.dtype != source.dtype ||
        memcmp(to_strides, from_strides, target.rank * sizeof(int64_t)) != 0)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "a tensor cannot be converted or rearranged in place");
    return CKPT_OK;
}
