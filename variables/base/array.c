#include "base/array.h"

#include "base/error.h"

#include <string.h>

enum {
    LARGEST_ELEMENT = 16,
    CAST_BLOCK = 256
};

ckpt__array ckpt__array_at(ckpt__array array, size_t rank, const int64_t *offset)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < rank; i++)
        bytes += offset[i] * array.strides[i];
    if (bytes != 0)
        array.data = (char *)array.data + bytes;
    return array;
}

bool ckpt__array_is_dense(ckpt__array array, size_t rank, const int64_t *shape)
{
    int64_t stride = (int64_t)ckpt_dtype_size(array.dtype);
    for (size_t i = rank; i-- > 0; stride *= shape[i])
        if (shape[i] > 1 && array.strides[i] != stride)
            return false;
    return true;
}

struct axis {
    int64_t extent, steps[2], at;
};

/* Lists the axes from the innermost, without those of extent 1, and joined where they run on. */
static size_t join_axes(ckpt__array a, ckpt__array b, size_t rank, const int64_t *shape,
                        struct axis *axes)
{
    size_t count = 0;
    axes[0] =
        (struct axis){1, {(int64_t)ckpt_dtype_size(a.dtype), (int64_t)ckpt_dtype_size(b.dtype)}, 0};
    for (size_t i = rank; i-- > 0;) {
        if (shape[i] == 1)
            continue;
        struct axis *inner = count ? &axes[count - 1] : NULL;
        if (inner && a.strides[i] == inner->extent * inner->steps[0] &&
            b.strides[i] == inner->extent * inner->steps[1])
            inner->extent *= shape[i];
        else
            axes[count++] = (struct axis){shape[i], {a.strides[i], b.strides[i]}, 0};
    }
    return CKPT_MAX(count, 1);
}

int ckpt__array_rows(ckpt__array a, ckpt__array b, size_t rank, const int64_t *shape,
                     ckpt__row_fn visit, void *context)
{
    if (ckpt__shape_elements(rank, shape) == 0)
        return CKPT_OK;
    struct axis axes[CKPT_MAX_RANK];
    size_t count = join_axes(a, b, rank, shape, axes);
    int64_t in_a = 0, in_b = 0;
    for (size_t i = 0; i < count;) {
        CKPT_TRY(visit(context, (char *)a.data + in_a, (char *)b.data + in_b, axes->steps,
                       (size_t)axes->extent));
        for (i = 1; i < count; i++) {
            int64_t move = ++axes[i].at < axes[i].extent ? 1 : 1 - axes[i].extent;
            in_a += move * axes[i].steps[0];
            in_b += move * axes[i].steps[1];
            if (move == 1)
                break;
            axes[i].at = 0;
        }
    }
    return CKPT_OK;
}

static inline void move_each(char *to, int64_t to_step, const char *from, int64_t from_step,
                             size_t count, size_t size)
{
    for (int64_t i = 0; i < (int64_t)count; i++)
        memcpy(to + i * to_step, from + i * from_step, size);
}

/* A constant size lets the compiler turn each element's memcpy into one move. */
static void move_row(char *to, int64_t to_step, const char *from, int64_t from_step, size_t count,
                     size_t size)
{
    if (to_step == (int64_t)size && from_step == (int64_t)size)
        memcpy(to, from, count * size);
    else if (size == 1)
        move_each(to, to_step, from, from_step, count, 1);
    else if (size == 2)
        move_each(to, to_step, from, from_step, count, 2);
    else if (size == 4)
        move_each(to, to_step, from, from_step, count, 4);
    else if (size == 8)
        move_each(to, to_step, from, from_step, count, 8);
    else
        move_each(to, to_step, from, from_step, count, LARGEST_ELEMENT);
}

static int copy_row(void *size, char *to, char *from, const int64_t steps[2], size_t count)
{
    move_row(to, steps[0], from, steps[1], count, *(const size_t *)size);
    return CKPT_OK;
}

static int cast_row(void *context, char *to, char *from, const int64_t steps[2], size_t count)
{
    const ckpt_dtype *dtypes = context;
    size_t to_size = ckpt_dtype_size(dtypes[0]), from_size = ckpt_dtype_size(dtypes[1]);
    if (steps[0] == (int64_t)to_size && steps[1] == (int64_t)from_size)
        return ckpt_cast(to, dtypes[0], from, dtypes[1], count);
    char before[CAST_BLOCK * LARGEST_ELEMENT], after[CAST_BLOCK * LARGEST_ELEMENT];
    for (size_t at = 0; at < count; at += CAST_BLOCK) {
        size_t block = CKPT_MIN(count - at, CAST_BLOCK);
        move_row(before, (int64_t)from_size, from + (int64_t)at * steps[1], steps[1], block,
                 from_size);
        CKPT_TRY(ckpt_cast(after, dtypes[0], before, dtypes[1], block));
        move_row(to + (int64_t)at * steps[0], steps[0], after, (int64_t)to_size, block, to_size);
    }
    return CKPT_OK;
}

int ckpt__array_copy(ckpt__array to, ckpt__array from, size_t rank, const int64_t *shape)
{
    ckpt_dtype dtypes[] = {to.dtype, from.dtype};
    size_t size = ckpt_dtype_size(to.dtype);
    if (to.dtype != from.dtype)
        return ckpt__array_rows(to, from, rank, shape, cast_row, dtypes);
    return ckpt__array_rows(to, from, rank, shape, copy_row, &size);
}

static int zero_row(void *context, char *row, char *same, const int64_t steps[2], size_t count)
{
    static const char zero[LARGEST_ELEMENT];
    size_t size = *(const size_t *)context;
    (void)same;
    if (steps[0] == (int64_t)size)
        memset(row, 0, count * size);
    else
        move_row(row, steps[0], zero, 0, count, size);
    return CKPT_OK;
}

void ckpt__array_zero(ckpt__array array, size_t rank, const int64_t *shape)
{
    size_t size = ckpt_dtype_size(array.dtype);
    ckpt__array_rows(array, array, rank, shape, zero_row, &size);
}
