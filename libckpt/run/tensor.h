/* The evaluator's tensors, and the operations that its operators are composed of.
 *
 * Each operation returns a value that lasts until the end of the call, or NULL with the failure in
 * the call. Given a NULL value, it returns NULL. So a formula needs one check, at its end. */
#pragma once

#include "base/array.h"
#include "format/graph/graph.h"

typedef struct ckpt__block ckpt__block;
typedef struct ckpt__evaluation ckpt__evaluation;

/* Dense, aligned and in C order. Only the code that made its memory writes to it. */
typedef struct ckpt__tensor {
    ckpt_dtype dtype;
    size_t rank, count;
    void *data;
    ckpt__block *block; /* that it holds a reference to; NULL if the memory is borrowed */
    int64_t shape[CKPT_MAX_RANK];
} ckpt__tensor;

/* The memory of one run. Reusing blocks spares it a page fault for every few thousand bytes. */
typedef struct ckpt__pool {
    uint64_t limit, held;
    ckpt__block *spare[32];
} ckpt__pool;

void ckpt__pool_clear(ckpt__pool *pool);

/* Makes `to` the same value as `from`, with a reference of its own. */
void ckpt__tensor_share(ckpt__tensor *to, const ckpt__tensor *from);

/* Leaves it zeroed. */
void ckpt__tensor_release(ckpt__pool *pool, ckpt__tensor *value);

/* The evaluation of one node. */
struct ckpt__evaluation {
    ckpt__pool *pool;
    int status; /* its first failure */
    ckpt__arena arena;
    CKPT_VECTOR(ckpt__tensor *) made;

    const ckpt__node *node;
    int64_t opset;
    int variant;      /* from the operator's row */
    ckpt_dtype dtype; /* of the data inputs, before they were widened */
    /* NULL for one that is left out. Both have room for all that the operator can have. */
    ckpt__tensor **inputs, **outputs;
    unsigned settled; /* a bit for each output whose dtype is not to be narrowed */
};

/* Records a failure unless there is one already, and yields NULL. */
#define ckpt__refuse(call, code, ...)                                                              \
    ((call)->status = (call)->status ? (call)->status : ckpt__fail(code, __VA_ARGS__), NULL)

/* Records `status`, and says whether all is still well. */
static inline bool ckpt__going(ckpt__evaluation *call, int status)
{
    call->status = call->status ? call->status : status;
    return call->status == CKPT_OK && status == CKPT_OK;
}

/* Releases all that the call made, and forgets its node. */
void ckpt__evaluation_end(ckpt__evaluation *call);

#define CKPT_SHAPE_OF(value) (ckpt__shape_text((value)->rank, (value)->shape).text)
#define CKPT_AXES(...) ((const int64_t[]){__VA_ARGS__})

/* The product of the extents from axis `first` up to `end`. */
int64_t ckpt__tensor_extent(const ckpt__tensor *x, size_t first, size_t end);

/* Its contents are undefined. */
ckpt__tensor *ckpt__tensor_new(ckpt__evaluation *call, ckpt_dtype dtype, size_t rank,
                               const int64_t *shape);

/* Over memory that outlasts the run. It is copied if it is not dense and aligned. */
ckpt__tensor *ckpt__tensor_borrow(ckpt__evaluation *call, ckpt__array array, size_t rank,
                                  const int64_t *shape);

/* A constant of the graph, or of an attribute. */
ckpt__tensor *ckpt__tensor_constant(ckpt__evaluation *call, const ckpt__port *constant);
ckpt__tensor *ckpt__tensor_scalar(ckpt__evaluation *call, ckpt_dtype dtype, double number);

/* The same elements, without a copy. */
ckpt__tensor *ckpt__tensor_reshape(ckpt__evaluation *call, ckpt__tensor *x, size_t rank,
                                   const int64_t *shape);

/* Moving elements (layout.c). */

/* The byte strides with which `x` fills a shape that it broadcasts to. */
void ckpt__tensor_strides(const ckpt__tensor *x, size_t rank, int64_t *strides);

/* Grows a shape so that `other` broadcasts to it. False, with no message, if it cannot. */
bool ckpt__broadcast_into(size_t *rank, int64_t *shape, size_t other_rank, const int64_t *other);

/* The elements of `x` that lie at `start` and the strides from there, all in bytes. */
ckpt__tensor *ckpt__tensor_pick(ckpt__evaluation *call, ckpt__tensor *x, size_t rank,
                                const int64_t *shape, int64_t start, const int64_t *strides);
ckpt__tensor *ckpt__tensor_copy(ckpt__evaluation *call, ckpt__tensor *x);
ckpt__tensor *ckpt__tensor_transpose(ckpt__evaluation *call, ckpt__tensor *x, const int64_t *order);
ckpt__tensor *ckpt__tensor_slice(ckpt__evaluation *call, ckpt__tensor *x, size_t axis,
                                 int64_t start, int64_t extent);
ckpt__tensor *ckpt__tensor_concat(ckpt__evaluation *call, ckpt__tensor *const *parts, size_t count,
                                  size_t axis);

/* Fails unless `x` broadcasts to exactly this shape. */
ckpt__tensor *ckpt__tensor_fitting(ckpt__evaluation *call, ckpt__tensor *x, size_t rank,
                                   const int64_t *shape);
ckpt__tensor *ckpt__tensor_expand(ckpt__evaluation *call, ckpt__tensor *x, size_t rank,
                                  const int64_t *shape);
ckpt__tensor *ckpt__tensor_select(ckpt__evaluation *call, ckpt__tensor *condition,
                                  ckpt__tensor *yes, ckpt__tensor *no);
ckpt__tensor *ckpt__tensor_gather(ckpt__evaluation *call, ckpt__tensor *x, size_t axis,
                                  ckpt__tensor *indices);

/* As int64, and counted from the start. Fails if one is outside an axis of this extent. */
ckpt__tensor *ckpt__tensor_indices(ckpt__evaluation *call, ckpt__tensor *indices, int64_t extent);

/* Dtypes (convert.c). Arithmetic is done in four working dtypes, and other dtypes are widened. */

enum {
    CKPT__F32,
    CKPT__F64,
    CKPT__I64,
    CKPT__U64,
    CKPT__WORKING_DTYPES
};

ckpt_dtype ckpt__working_dtype(ckpt_dtype dtype);

/* Which of the four a dtype works in. */
size_t ckpt__working_index(ckpt_dtype dtype);

/* As ONNX's Cast: integers wrap. A float outside the range of 64 bits saturates, and NaN is 0. */
ckpt__tensor *ckpt__tensor_convert(ckpt__evaluation *call, ckpt__tensor *x, ckpt_dtype dtype);

/* Arithmetic, on values of one working dtype. */

typedef enum ckpt__unary {
    CKPT__ABS,
    CKPT__NEGATE,
    CKPT__SIGN,
    CKPT__RELU,
    CKPT__CEIL,
    CKPT__FLOOR,
    CKPT__ROUND,
    CKPT__RECIPROCAL,
    CKPT__SQRT,
    CKPT__EXP,
    CKPT__LOG,
    CKPT__LOG1P,
    CKPT__SIN,
    CKPT__COS,
    CKPT__TANH,
    CKPT__ERF,
    CKPT__SIGMOID,
    CKPT__SOFTPLUS,
    CKPT__SOFTSIGN,
    CKPT__MISH,
    CKPT__HARD_SWISH,
    CKPT__GELU,
    CKPT__GELU_TANH,
    CKPT__IS_NAN,
    CKPT__IS_INFINITE,
    CKPT__LEAKY_RELU,
    CKPT__ELU,
    CKPT__SELU,
    CKPT__HARD_SIGMOID,
    CKPT__SWISH
} ckpt__unary;

typedef enum ckpt__binary {
    CKPT__ADD,
    CKPT__SUBTRACT,
    CKPT__MULTIPLY,
    CKPT__DIVIDE,
    CKPT__FLOOR_MODULO,
    CKPT__TRUNCATED_MODULO,
    CKPT__POWER,
    CKPT__MAXIMUM,
    CKPT__MINIMUM,
    CKPT__PRELU,
    CKPT__EQUAL, /* this and the rest give bool */
    CKPT__UNEQUAL,
    CKPT__LESS,
    CKPT__LESS_EQUAL,
    CKPT__GREATER,
    CKPT__GREATER_EQUAL
} ckpt__binary;

ckpt__tensor *ckpt__tensor_unary(ckpt__evaluation *call, ckpt__unary operation, ckpt__tensor *x);
ckpt__tensor *ckpt__tensor_binary(ckpt__evaluation *call, ckpt__binary operation, ckpt__tensor *a,
                                  ckpt__tensor *b);
ckpt__tensor *ckpt__tensor_by_number(ckpt__evaluation *call, ckpt__binary operation,
                                     ckpt__tensor *a, double b);

/* Folds the axes whose bits are set, which keep an extent of 1. The operation is an addition, a
 * multiplication, a maximum or a minimum. */
ckpt__tensor *ckpt__tensor_reduce(ckpt__evaluation *call, ckpt__binary operation, ckpt__tensor *x,
                                  uint64_t axes);
ckpt__tensor *ckpt__tensor_mean(ckpt__evaluation *call, ckpt__tensor *x, uint64_t axes);
ckpt__tensor *ckpt__tensor_softmax(ckpt__evaluation *call, ckpt__tensor *x, uint64_t axes);

/* The product of the last two axes of each, where `b` may be transposed. The others broadcast. */
ckpt__tensor *ckpt__tensor_matmul(ckpt__evaluation *call, ckpt__tensor *a, ckpt__tensor *b,
                                  bool b_transposed);

static inline uint64_t ckpt__axis_bit(size_t axis)
{
    return (uint64_t)1 << axis;
}

/* The bits of the axes from `first` up to `end`. */
static inline uint64_t ckpt__axis_bits(size_t first, size_t end)
{
    return ckpt__axis_bit(end) - ckpt__axis_bit(first);
}
