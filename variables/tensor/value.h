/* A checked tensor or a component, whose elements are reached by their number in C order, whether
 * they are adjacent, strided or behind callbacks. */
#pragma once

#include "base/array.h"

#include <ckpt/variable.h>

enum {
    CKPT__BLOCK_BYTES = 8192 /* how much is worked on at a time, so that it stays in the cache */
};

typedef struct ckpt__value {
    ckpt_dtype dtype; /* none: there is no value */
    size_t rank;
    const int64_t *shape;
    uint64_t count;
    char *data;
    const int64_t *strides; /* NULL if it is dense */
    ckpt_read_fn read;      /* in place of `data` */
    ckpt_write_fn write;
    void *context;
} ckpt__value;

ckpt__value ckpt__value_over(ckpt_dtype dtype, size_t rank, const int64_t *shape, void *data,
                             const int64_t *strides);

/* Checks a caller's tensor. One that is to be written must not repeat an element. */
int ckpt__value_import(const ckpt_tensor *tensor, bool to_write, ckpt__value *out);
int ckpt__value_check_writable(const ckpt__value *value);

/* Refuses a value of another dtype or shape. */
int ckpt__value_check(const ckpt__value *value, ckpt_dtype dtype, size_t rank,
                      const int64_t *shape);

/* One element at `data`, repeated to the shape of `like`. */
ckpt__value ckpt__value_repeat(const ckpt__value *like, const void *data);

/* The box of a value in host memory where a shard lies. It borrows `strides`, which it fills. */
ckpt__value ckpt__value_box(const ckpt__value *whole, const int64_t *offset, const int64_t *shape,
                            int64_t strides[CKPT_MAX_RANK]);

/* A tensor that describes a value in host memory. */
ckpt_tensor ckpt__value_tensor(const ckpt__value *value);

/* Where element `start` is, if those after it are adjacent in host memory; otherwise NULL. */
static inline char *ckpt__value_at(const ckpt__value *value, uint64_t start)
{
    return value->strides || value->read ? NULL
                                         : value->data + start * ckpt_dtype_size(value->dtype);
}

/* Copy elements to or from dense memory. Only callbacks fail. */
int ckpt__value_get(const ckpt__value *value, uint64_t start, uint64_t count, void *to);
int ckpt__value_put(const ckpt__value *value, uint64_t start, uint64_t count, const void *from);

/* Text in a caller's buffer, which takes what fits. */
typedef struct ckpt__line {
    char *text;
    size_t size, length;
    bool is_cut;
} ckpt__line;

int ckpt__line_open(ckpt__line *line, char *text, size_t size);
void ckpt__line_add(ckpt__line *line, const char *text);
int ckpt__line_add_value(ckpt__line *line, const ckpt__value *value);
