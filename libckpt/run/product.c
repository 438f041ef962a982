/* Matrix products. This is the one file that calls CBLAS. */
#include "libckpt/run/operator.h"

#include <cblas.h>
#include <limits.h>
#include <string.h>

struct product {
    ckpt_dtype dtype;
    int m, n, k;
    bool b_transposed;
    char *out;
};

static void multiply_integers(const struct product *p, const uint64_t *a, const uint64_t *b)
{
    size_t n = (size_t)p->n, k = (size_t)p->k;
    uint64_t *out = (void *)p->out;
    for (int row = 0; row < p->m; row++, a += k) {
        for (size_t column = 0; column < n; column++) {
            uint64_t sum = 0;
            for (size_t i = 0; i < k; i++)
                sum += a[i] * b[p->b_transposed ? column * k + i : i * n + column];
            *out++ = sum;
        }
    }
}

static int multiply_each(void *context, char *a, char *b, const int64_t steps[2], size_t count)
{
    struct product *p = context;
    enum CBLAS_TRANSPOSE b_order = p->b_transposed ? CblasTrans : CblasNoTrans;
    int b_row = p->b_transposed ? p->k : p->n;
    for (int64_t i = 0; i < (int64_t)count; i++) {
        const void *left = a + i * steps[0], *right = b + i * steps[1];
        if (p->dtype == CKPT_FLOAT32)
            cblas_sgemm(CblasRowMajor, CblasNoTrans, b_order, p->m, p->n, p->k, 1, left, p->k,
                        right, b_row, 0, (void *)p->out, p->n);
        else if (p->dtype == CKPT_FLOAT64)
            cblas_dgemm(CblasRowMajor, CblasNoTrans, b_order, p->m, p->n, p->k, 1, left, p->k,
                        right, b_row, 0, (void *)p->out, p->n);
        else
            multiply_integers(p, left, right);
        p->out += (size_t)p->m * (size_t)p->n * ckpt_dtype_size(p->dtype);
    }
    return CKPT_OK;
}

ckpt__tensor *ckpt__tensor_matmul(ckpt__evaluation *call, ckpt__tensor *a, ckpt__tensor *b,
                                  bool b_transposed)
{
    int64_t shape[CKPT_MAX_RANK], strides[2][CKPT_MAX_RANK];
    if (!a || !b)
        return NULL;
    size_t batch = a->rank - 2;
    int64_t m = a->shape[batch], k = a->shape[batch + 1], n = b->shape[b->rank - 1 - b_transposed];
    memcpy(shape, a->shape, sizeof shape);
    if (b->shape[b->rank - 2 + b_transposed] != k ||
        !ckpt__broadcast_into(&batch, shape, b->rank - 2, b->shape))
        return ckpt__refuse(call, CKPT_ERR_SHAPE, "the shapes %s and %s%s cannot be multiplied",
                            CKPT_SHAPE_OF(a), CKPT_SHAPE_OF(b), b_transposed ? " transposed" : "");
    shape[batch] = m;
    shape[batch + 1] = n;
    ckpt__tensor *out = ckpt__tensor_new(call, a->dtype, batch + 2, shape);
    if (out && k == 0)
        memset(out->data, 0, out->count * ckpt_dtype_size(out->dtype));
    if (!out || out->count == 0 || k == 0)
        return out;
    ckpt__tensor_strides(a, out->rank, strides[0]);
    ckpt__tensor_strides(b, out->rank, strides[1]);
    /* With one matrix on the right, the whole batch is one product. */
    if (b->rank == 2) {
        m = (int64_t)a->count / k;
        batch = 0;
    }
    if (m > INT_MAX || n > INT_MAX || k > INT_MAX)
        return ckpt__refuse(call, CKPT_ERR_LIMIT, "a side of %s or %s is too long for CBLAS",
                            CKPT_SHAPE_OF(a), CKPT_SHAPE_OF(b));
    struct product product = {a->dtype, (int)m, (int)n, (int)k, b_transposed, out->data};
    ckpt__array_rows((ckpt__array){a->data, a->dtype, strides[0]},
                     (ckpt__array){b->data, b->dtype, strides[1]}, batch, shape, multiply_each,
                     &product);
    return out;
}

/* As NumPy's: a vector is a matrix of one row on the left, or one column on the right, and the
 * result lacks that axis. */
static ckpt__tensor *multiply(ckpt__evaluation *call, ckpt__tensor *a, ckpt__tensor *b,
                              bool b_transposed)
{
    if (!a)
        return NULL;
    if (a->rank == 0 || b->rank == 0)
        return ckpt__refuse(call, CKPT_ERR_SHAPE, "a scalar is not a matrix");
    bool row = a->rank == 1, column = b->rank == 1;
    a = row ? ckpt__tensor_reshape(call, a, 2, CKPT_AXES(1, a->shape[0])) : a;
    b = column ? ckpt__tensor_reshape(call, b, 2, CKPT_AXES(b->shape[0], 1)) : b;
    ckpt__tensor *out = ckpt__tensor_matmul(call, a, b, b_transposed);
    if (!out)
        return NULL;
    int64_t shape[CKPT_MAX_RANK];
    memcpy(shape, out->shape, sizeof shape);
    if (row)
        shape[out->rank - 2] = shape[out->rank - 1];
    return ckpt__tensor_reshape(call, out, out->rank - row - column, shape);
}

static ckpt__tensor *matmul(ckpt__evaluation *call)
{
    return multiply(call, call->inputs[0], call->inputs[1], false);
}

static ckpt__tensor *scaled(ckpt__evaluation *call, ckpt__tensor *x, double factor)
{
    return factor == 1 ? x : ckpt__tensor_by_number(call, CKPT__MULTIPLY, x, factor);
}

static ckpt__tensor *gemm(ckpt__evaluation *call)
{
    ckpt__tensor *a = call->inputs[0], *b = call->inputs[1], *c = call->inputs[2];
    if (b->rank != 2 || (call->opset < 29 && a->rank != 2))
        return ckpt__refuse(call, CKPT_ERR_SHAPE, "the shapes %s and %s are not both matrices",
                            CKPT_SHAPE_OF(a), CKPT_SHAPE_OF(b));
    if (a->rank >= 2 && ckpt__int_attribute(call, "transA", 0)) {
        int64_t order[CKPT_MAX_RANK];
        for (size_t i = 0; i < a->rank; i++)
            order[i] = (int64_t)(i + 2 < a->rank ? i : 2 * a->rank - 3 - i);
        a = ckpt__tensor_transpose(call, a, order);
    }
    ckpt__tensor *out = multiply(call, a, b, ckpt__int_attribute(call, "transB", 0) != 0);
    double beta = ckpt__float_attribute(call, "beta", 1);
    out = scaled(call, out, ckpt__float_attribute(call, "alpha", 1));
    if (!out || !c || beta == 0)
        return out;
    c = ckpt__tensor_fitting(call, c, out->rank, out->shape);
    return ckpt__tensor_binary(call, CKPT__ADD, out, scaled(call, c, beta));
}

const ckpt__operator ckpt__product_operators[] = {
    {"MatMul", 1, "TT", 1, CKPT__NUMBERS, "", CKPT__COMPUTES(matmul, 0)},
    {"Gemm", 7, "TT|T", 1, CKPT__FLOATS, "alpha:f beta:f transA:i transB:i",
     CKPT__COMPUTES(gemm, 0)},
    {0},
};
