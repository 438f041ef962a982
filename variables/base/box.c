#include "base/box.h"

#include "base/error.h"

#include <inttypes.h>
#include <stdio.h>

/* Leaves room to widen every element in a cast, and to add up offsets. */
#define LARGEST_SIZE ((uint64_t)1 << 58)

int ckpt__shape_check(size_t rank, const int64_t *shape, size_t element_size, uint64_t *bytes)
{
    if (rank > CKPT_MAX_RANK)
        return ckpt__fail(CKPT_ERR_LIMIT, "%zu axes; the limit is %d", rank, CKPT_MAX_RANK);
    if (rank > 0 && !shape)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the shape is NULL, but has %zu axes", rank);
    uint64_t size = element_size;
    for (size_t i = 0; i < rank; i++) {
        if (shape[i] < 0)
            return ckpt__fail(CKPT_ERR_SHAPE, "the shape %s has a negative extent",
                              ckpt__shape_text(rank, shape).text);
        if (shape[i] > 0 &&
            (__builtin_mul_overflow(size, (uint64_t)shape[i], &size) || size > LARGEST_SIZE))
            return ckpt__fail(CKPT_ERR_SHAPE, "the shape %s is too large",
                              ckpt__shape_text(rank, shape).text);
    }
    if (bytes)
        *bytes = ckpt__shape_elements(rank, shape) * element_size;
    return CKPT_OK;
}

uint64_t ckpt__shape_elements(size_t rank, const int64_t *shape)
{
    uint64_t elements = 1;
    for (size_t i = 0; i < rank; i++)
        elements *= (uint64_t)shape[i];
    return elements;
}

bool ckpt__shape_equal(size_t a_rank, const int64_t *a, size_t b_rank, const int64_t *b)
{
    if (a_rank != b_rank)
        return false;
    for (size_t i = 0; i < a_rank; i++)
        if (a[i] != b[i])
            return false;
    return true;
}

void ckpt__dense_strides(size_t rank, const int64_t *shape, size_t element_size, int64_t *strides)
{
    int64_t stride = (int64_t)element_size;
    for (size_t i = rank; i-- > 0;) {
        strides[i] = stride;
        stride *= CKPT_MAX(shape[i], 1);
    }
}

ckpt__shape_string ckpt__shape_text(size_t rank, const int64_t *shape)
{
    ckpt__shape_string out = {"["};
    size_t at = 1;
    for (size_t i = 0; i < CKPT_MIN(rank, CKPT_MAX_RANK); i++)
        at += (size_t)snprintf(out.text + at, sizeof out.text - at, "%s%" PRId64, i ? ", " : "",
                               shape[i]);
    out.text[at] = ']';
    return out;
}

void ckpt__box_set(ckpt__box *box, size_t rank, const int64_t *offset, const int64_t *shape)
{
    box->rank = rank;
    for (size_t i = 0; i < rank; i++) {
        box->offset[i] = offset ? offset[i] : 0;
        box->shape[i] = shape[i];
    }
}

int ckpt__box_check(const ckpt__box *box, const int64_t *shape)
{
    for (size_t i = 0; i < box->rank; i++)
        if (box->offset[i] < 0 || box->shape[i] < 0 || box->offset[i] > shape[i] - box->shape[i])
            return ckpt__fail(CKPT_ERR_SHAPE, "the box of shape %s at %s is not inside %s",
                              ckpt__shape_text(box->rank, box->shape).text,
                              ckpt__shape_text(box->rank, box->offset).text,
                              ckpt__shape_text(box->rank, shape).text);
    return CKPT_OK;
}

bool ckpt__box_intersect(const ckpt__box *a, const ckpt__box *b, ckpt__box *out)
{
    out->rank = a->rank;
    for (size_t i = 0; i < a->rank; i++) {
        int64_t start = CKPT_MAX(a->offset[i], b->offset[i]);
        int64_t end = CKPT_MIN(a->offset[i] + a->shape[i], b->offset[i] + b->shape[i]);
        if (end <= start)
            return false;
        out->offset[i] = start;
        out->shape[i] = end - start;
    }
    return true;
}

void ckpt__split_evenly(int64_t length, size_t parts, size_t index, int64_t *offset,
                        int64_t *extent)
{
    int64_t share = length / (int64_t)parts, longer = length % (int64_t)parts, i = (int64_t)index;
    *offset = i * share + CKPT_MIN(i, longer);
    *extent = share + (i < longer);
}

uint64_t ckpt__box_of_run(size_t rank, const int64_t *shape, uint64_t first, uint64_t count,
                          ckpt__box *out)
{
    uint64_t elements = 1;
    bool grows = true;
    out->rank = rank;
    for (size_t i = rank; i-- > 0; first /= (uint64_t)shape[i]) {
        out->offset[i] = (int64_t)(first % (uint64_t)shape[i]);
        out->shape[i] =
            grows ? CKPT_MIN(shape[i] - out->offset[i], (int64_t)(count / elements)) : 1;
        elements *= (uint64_t)out->shape[i];
        grows &= out->shape[i] == shape[i];
    }
    return elements;
}
