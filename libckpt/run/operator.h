/* The operators of the evaluator. Each is one row in the table that ends its family's file. */
#pragma once

#include "libckpt/run/tensor.h"

enum {
    CKPT__OLDEST_OPSET = 1,
    CKPT__NEWEST_OPSET = 29,
    CKPT__MANY = 1 << 16 /* outputs */
};

#define CKPT__DTYPE_BIT(dtype) (1U << (dtype))

enum {
    CKPT__BOOLS = CKPT__DTYPE_BIT(CKPT_BOOL),
    CKPT__INTEGERS = CKPT__DTYPE_BIT(CKPT_UINT64 + 1) - CKPT__DTYPE_BIT(CKPT_INT8),
    CKPT__FLOATS = CKPT__DTYPE_BIT(CKPT_FLOAT64 + 1) - CKPT__DTYPE_BIT(CKPT_FLOAT16),
    CKPT__NUMBERS = CKPT__INTEGERS | CKPT__FLOATS,
    CKPT__ANY = CKPT__BOOLS | CKPT__NUMBERS
};

/* Returns output 0, and sets any others in the call. */
typedef ckpt__tensor *(*ckpt__kernel)(ckpt__evaluation *call);

typedef struct ckpt__operator {
    const char *name;
    int64_t since; /* the first opset that has it, in the form that it has in opset 7 or later */
    /* A letter for each input. T is data: all such inputs have one dtype, which is in `dtypes`. The
     * kernel checks the dtype of an x. Those after '|' are optional, and '*' repeats the last. */
    const char *inputs;
    size_t most_outputs;
    uint64_t dtypes;
    /* All that it takes, as NAME:TYPE and '!' if it is required. The types are i, f, s and t for an
     * integer, a float, a text and a tensor, and I and F for lists. */
    const char *attributes;
    ckpt__kernel kernel;
    int variant; /* for a kernel that serves several rows */
    bool widens; /* the kernel gets its data in a working dtype, and its outputs are narrowed */
} ckpt__operator;

#define CKPT__MOVES(kernel) kernel, 0, false
#define CKPT__COMPUTES(kernel, variant) kernel, variant, true

/* Each ends with a row that has no name. */
extern const ckpt__operator ckpt__cast_operators[], ckpt__unary_operators[],
    ckpt__binary_operators[], ckpt__reduction_operators[], ckpt__normalization_operators[],
    ckpt__product_operators[], ckpt__einsum_operators[], ckpt__attention_operators[],
    ckpt__shape_operators[], ckpt__indexing_operators[], ckpt__generating_operators[];

/* All the rows in turn; NULL past the end. */
const ckpt__operator *ckpt__operator_at(size_t index);
const ckpt__operator *ckpt__operator_of(const ckpt__node *node);

/* Checks a node's inputs, outputs and attributes against its row. */
int ckpt__operator_check(const ckpt__operator *row, const ckpt__node *node, int64_t opset);

/* Gives the call room for its node's inputs and outputs. */
int ckpt__operator_prepare(ckpt__evaluation *call, const ckpt__node *node);

/* Runs a checked node on the call's inputs, and fills its outputs. */
int ckpt__operator_run(const ckpt__operator *row, ckpt__evaluation *call);

/* What kernels read their attributes with. The row has vouched for each one's type. */

const ckpt__attribute *ckpt__find_attribute(const ckpt__evaluation *call, const char *name);
int64_t ckpt__int_attribute(const ckpt__evaluation *call, const char *name, int64_t fallback);
double ckpt__float_attribute(const ckpt__evaluation *call, const char *name, double fallback);
const char *ckpt__text_attribute(const ckpt__evaluation *call, const char *name,
                                 const char *fallback);

typedef struct ckpt__integers {
    bool given;
    size_t count;
    const int64_t *items;
} ckpt__integers;

/* An input of integers, or else the attribute that it was in older opsets. `attribute` may be NULL.
 * On failure the list is empty. */
ckpt__integers ckpt__integers_of(ckpt__evaluation *call, size_t input, const char *attribute);

/* An input that must have one element, as a scalar of this dtype. NULL if it is left out. */
ckpt__tensor *ckpt__scalar_input(ckpt__evaluation *call, size_t input, ckpt_dtype dtype);

/* These count negative axes from the end. They are false if the call has failed. */
bool ckpt__resolve_axis(ckpt__evaluation *call, int64_t axis, size_t rank, size_t *out);
bool ckpt__axis_attribute(ckpt__evaluation *call, int64_t fallback, size_t rank, size_t *out);
bool ckpt__resolve_axes(ckpt__evaluation *call, ckpt__integers axes, size_t rank, uint64_t *bits);
