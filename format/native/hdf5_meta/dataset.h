/* The header of a dataset whose values are in the file already, and the index of its chunks. */
#pragma once

#include "base/box.h"
#include "format/native/hdf5_meta/members.h"
#include "format/native/manifest/table.h"

/* The attribute that names the dtype of a dataset of 8-bit floats, which is stored as uint8. */
#define CKPT__DTYPE_ATTRIBUTE "dtype"

typedef struct ckpt__hdf5_meta_dataset {
    ckpt_dtype dtype;
    const ckpt__box *box;
    const ckpt__dataset *stored;
    const ckpt__chunk *chunks; /* its own */
    unsigned level;            /* for a program that adds chunks */
    size_t paths;              /* that lead to it */
} ckpt__hdf5_meta_dataset;

/* `attributes` must be empty, and is left so. */
int ckpt__hdf5_meta_dataset_write(ckpt__tail *tail, const ckpt__hdf5_meta_dataset *dataset,
                                  ckpt__hdf5_meta_members *attributes, uint64_t *address);
