/* The calls with which a pickle would rebuild a tensor or a NumPy array, as views of storages. */
#pragma once

#include "format/foreign/pytorch/saved.h"

typedef struct ckpt__torch_value {
    const char *tag; /* as the Python package notes a leaf's type; NULL if this is no array */
    ckpt_dtype dtype;
    ckpt__box box;
    ckpt__torch_tensor tensor;

    /* Of a tensor that is of a subclass, or has attributes; otherwise "" and NULL. */
    const char *subclass;
    ckpt__pickled *attributes;
} ckpt__torch_value;

/* CKPT_ERR_UNSUPPORTED, with the reason, for an array that libckpt cannot hold. */
int ckpt__torch_value_parse(ckpt__torch_source *torch, ckpt__pickles *pickles,
                            const ckpt__pickled *pickled, ckpt__torch_value *out);
int ckpt__numpy_value_parse(ckpt__torch_source *torch, ckpt__pickles *pickles,
                            const ckpt__pickled *pickled, ckpt__torch_value *out);

/* Of a global such as torch.float32. CKPT_ERR_UNSUPPORTED if we lack it. */
int ckpt__torch_dtype_parse(const ckpt__pickled *global, ckpt_dtype *out);

/* Gives a value whose dtype and box are set a storage of its own, with a copy of these bytes. */
int ckpt__torch_value_hold(ckpt__torch_source *torch, ckpt__pickles *pickles, const void *bytes,
                           size_t size, ckpt__torch_value *value);

/* Gives a value with a storage these strides, in elements, and checks that it lies within that. */
int ckpt__torch_value_lay_out(ckpt__torch_source *torch, const int64_t *strides,
                              ckpt__torch_value *value);

/* The contents of bytes or a bytearray, however the protocol spells them. `out` is None if the
 * value is neither. */
int ckpt__pickled_bytes(ckpt__pickles *pickles, const ckpt__pickled *value, ckpt__pickled *out);
