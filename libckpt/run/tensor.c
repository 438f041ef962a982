#include "libckpt/run/tensor.h"

#include <inttypes.h>
#include <string.h>

enum {
    WIDEST_ELEMENT = 8,
    LEAST_SPARE_BYTES = 4096 /* malloc() keeps smaller ones at hand by itself */
};

struct ckpt__block {
    size_t references, size;
    max_align_t bytes[];
};

static void free_block(ckpt__pool *pool, ckpt__block *block)
{
    pool->held -= block ? block->size : 0;
    free(block);
}

void ckpt__pool_clear(ckpt__pool *pool)
{
    for (size_t i = 0; i < CKPT_COUNT(pool->spare); i++) {
        free_block(pool, pool->spare[i]);
        pool->spare[i] = NULL;
    }
}

static ckpt__block *take_spare(ckpt__pool *pool, size_t size)
{
    for (size_t i = 0; size >= LEAST_SPARE_BYTES && i < CKPT_COUNT(pool->spare); i++) {
        ckpt__block *block = pool->spare[i];
        if (!block || block->size != size)
            continue;
        memmove(pool->spare + i, pool->spare + i + 1,
                (CKPT_COUNT(pool->spare) - 1 - i) * sizeof *pool->spare);
        pool->spare[CKPT_COUNT(pool->spare) - 1] = NULL;
        return block;
    }
    return NULL;
}

static int take_block(ckpt__pool *pool, uint64_t size, ckpt__block **out)
{
    if ((*out = take_spare(pool, size)))
        return CKPT_OK;
    if (size > pool->limit - pool->held)
        ckpt__pool_clear(pool);
    if (size > pool->limit - pool->held)
        return ckpt__fail(CKPT_ERR_LIMIT,
                          "a tensor of %" PRIu64 " bytes would pass the memory limit of %" PRIu64,
                          size, pool->limit);
    if (!(*out = malloc(sizeof **out + size)))
        return ckpt__fail(CKPT_ERR_MEMORY, "out of memory: cannot allocate %" PRIu64 " bytes",
                          size);
    (*out)->size = size;
    pool->held += size;
    return CKPT_OK;
}

void ckpt__tensor_share(ckpt__tensor *to, const ckpt__tensor *from)
{
    *to = *from;
    if (to->block)
        to->block->references++;
}

void ckpt__tensor_release(ckpt__pool *pool, ckpt__tensor *value)
{
    ckpt__block *block = value->block;
    *value = (ckpt__tensor){0};
    if (!block || --block->references > 0)
        return;
    if (block->size < LEAST_SPARE_BYTES) {
        free_block(pool, block);
        return;
    }
    /* The newest is first, as it is the likeliest to be in the cache. */
    size_t last = CKPT_COUNT(pool->spare) - 1;
    free_block(pool, pool->spare[last]);
    memmove(pool->spare + 1, pool->spare, last * sizeof *pool->spare);
    pool->spare[0] = block;
}

void ckpt__evaluation_end(ckpt__evaluation *call)
{
    for (size_t i = 0; i < call->made.count; i++)
        ckpt__tensor_release(call->pool, call->made.items[i]);
    CKPT_CLEAR(&call->made);
    ckpt__arena_clear(&call->arena);
    *call = (ckpt__evaluation){.pool = call->pool, .opset = call->opset};
}

int64_t ckpt__tensor_extent(const ckpt__tensor *x, size_t first, size_t end)
{
    return (int64_t)ckpt__shape_elements(end - first, x->shape + first);
}

/* A value without memory. Its shape is checked for any dtype, so it can always be widened. */
static ckpt__tensor *describe(ckpt__evaluation *call, ckpt_dtype dtype, size_t rank,
                              const int64_t *shape)
{
    ckpt__tensor *value;
    if (call->status || !ckpt__going(call, ckpt__shape_check(rank, shape, WIDEST_ELEMENT, NULL)) ||
        !ckpt__going(call, CKPT_ARENA_ALLOC(&call->arena, value, 1)) ||
        !ckpt__going(call, CKPT_PUSH(&call->made, value)))
        return NULL;
    value->dtype = dtype;
    value->rank = rank;
    value->count = ckpt__shape_elements(rank, shape);
    for (size_t i = 0; i < rank; i++)
        value->shape[i] = shape[i];
    return value;
}

ckpt__tensor *ckpt__tensor_new(ckpt__evaluation *call, ckpt_dtype dtype, size_t rank,
                               const int64_t *shape)
{
    ckpt__tensor *value = describe(call, dtype, rank, shape);
    if (!value)
        return NULL;
    uint64_t size = value->count * ckpt_dtype_size(dtype);
    if (!ckpt__going(call, take_block(call->pool, size, &value->block)))
        return NULL;
    value->block->references = 1;
    value->data = value->block->bytes;
    return value;
}

ckpt__tensor *ckpt__tensor_borrow(ckpt__evaluation *call, ckpt__array array, size_t rank,
                                  const int64_t *shape)
{
    size_t size = ckpt_dtype_size(array.dtype);
    int64_t dense[CKPT_MAX_RANK];
    ckpt__tensor *value = describe(call, array.dtype, rank, shape);
    if (!value)
        return NULL;
    ckpt__dense_strides(rank, shape, size, dense);
    array.strides = array.strides ? array.strides : dense;
    if (array.data && (uintptr_t)array.data % size == 0 &&
        ckpt__array_is_dense(array, rank, shape)) {
        value->data = array.data;
        return value;
    }
    if ((value = ckpt__tensor_new(call, array.dtype, rank, shape)))
        ckpt__array_copy((ckpt__array){value->data, array.dtype, dense}, array, rank, shape);
    return value;
}

ckpt__tensor *ckpt__tensor_constant(ckpt__evaluation *call, const ckpt__port *constant)
{
    if (!constant->dtype)
        return ckpt__refuse(call, CKPT_ERR_UNSUPPORTED,
                            "a constant is sparse, or of a type that the evaluator lacks");
    return ckpt__tensor_borrow(call, (ckpt__array){(void *)constant->data, constant->dtype, NULL},
                               constant->rank, constant->shape);
}

ckpt__tensor *ckpt__tensor_scalar(ckpt__evaluation *call, ckpt_dtype dtype, double number)
{
    ckpt__tensor *value = ckpt__tensor_new(call, CKPT_FLOAT64, 0, NULL);
    if (value)
        *(double *)value->data = number;
    return ckpt__tensor_convert(call, value, dtype);
}

ckpt__tensor *ckpt__tensor_reshape(ckpt__evaluation *call, ckpt__tensor *x, size_t rank,
                                   const int64_t *shape)
{
    ckpt__tensor *value = x ? describe(call, x->dtype, rank, shape) : NULL;
    if (!value)
        return NULL;
    if (value->count != x->count)
        return ckpt__refuse(call, CKPT_ERR_SHAPE, "the shape %s cannot become %s", CKPT_SHAPE_OF(x),
                            CKPT_SHAPE_OF(value));
    value->data = x->data;
    if ((value->block = x->block))
        value->block->references++;
    return value;
}
