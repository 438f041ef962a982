/* The header of an .npy file: a Python dictionary literal after a signature. It does no I/O. */
#pragma once

#include "base/box.h"
#include "base/bytes.h"

#define CKPT__NPY_MAGIC "\x93NUMPY"

enum {
    CKPT__NPY_PREFIX_BYTES = 12 /* enough to tell a header's size; every header has more */
};

typedef struct ckpt__npy_header {
    ckpt_dtype dtype;
    bool big_endian;
    bool fortran; /* set only where the two orders differ */
    ckpt__box box;
    uint64_t size, data_size;
} ckpt__npy_header;

/* The size of all that goes before the data, from the first bytes of a file of `file_size`. */
int ckpt__npy_header_size(const void *bytes, size_t size, uint64_t file_size, uint64_t *out);

/* `bytes` must hold the whole header. CKPT_ERR_UNSUPPORTED, saying what the array holds, if its
 * dtype is none of ours. */
int ckpt__npy_parse(const void *bytes, size_t size, uint64_t file_size, ckpt__npy_header *out);

/* Of a spelling that is not empty, such as "<f4". It fails as above. */
int ckpt__npy_dtype_parse(const char *spelling, ckpt_dtype *out);

/* Replaces the buffer's contents. CKPT_ERR_DTYPE for a dtype that NumPy lacks. */
int ckpt__npy_print(ckpt_dtype dtype, size_t rank, const int64_t *shape, ckpt__buffer *out);
