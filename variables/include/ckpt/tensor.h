/* Tensors, which describe values in host memory.
 *
 * A tensor owns nothing, and no call keeps one. For a value with memory of its own, make a plain
 * variable. A tensor that a call writes may be exactly one that it reads, but must not otherwise
 * overlap it. */
#ifndef CKPT_TENSOR_H
#define CKPT_TENSOR_H

#include <ckpt/types.h>

CKPT_BEGIN_DECLS

typedef struct ckpt_tensor {
    uint64_t struct_size;
    ckpt_dtype dtype;
    uint32_t rank;
    const int64_t *shape;
    void *data;             /* the first element */
    const int64_t *strides; /* NULL: C order. In a tensor that is only read, 0 repeats an element */
} ckpt_tensor;

#define CKPT_TENSOR(...) CKPT_SIZED(ckpt_tensor, __VA_ARGS__)

/* A tensor of no axes, and one of one axis. The second is for C only. */
#define CKPT_SCALAR(type, pointer) CKPT_TENSOR(.dtype = (type), .data = (pointer))
#ifndef __cplusplus
#define CKPT_ARRAY(type, pointer, length)                                                          \
    CKPT_TENSOR(.dtype = (type), .rank = 1, .shape = (const int64_t[]){(int64_t)(length)},         \
                .data = (pointer))
#endif

/* The number of elements; 0 for a tensor that is not valid. */
CKPT_API uint64_t ckpt_tensor_count(const ckpt_tensor *tensor);

/* The shapes must be equal. Where the dtypes differ it converts, as ckpt_cast() does. */
CKPT_API int ckpt_tensor_copy(const ckpt_tensor *to, const ckpt_tensor *from);

/* Writes the values as "[[1, 2], [3, 4]]". Text that does not fit in `size` bytes, of which there
 * must be at least 4, is cut and ends in "...". */
CKPT_API int ckpt_tensor_format(const ckpt_tensor *tensor, char *text, size_t size);

CKPT_END_DECLS

#endif
