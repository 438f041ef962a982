/* HDF5's types and attributes in our terms. Call these inside the library. */
#pragma once

#include "base/bytes.h"
#include "format/foreign/hdf5/library.h"

/* The dtype that holds every value of a dataset's type. CKPT_ERR_UNSUPPORTED, saying what the
 * dataset holds, if there is none. */
int ckpt__hdf5_dtype(hid_t dataset, hid_t type, ckpt_dtype *out);

/* The type that reads a stored one as `dtype`. The caller closes it. */
hid_t ckpt__hdf5_memory_type(hid_t stored, ckpt_dtype dtype);

/* Sets `out` to an attribute that is one string or number, with an uncounted zero byte after it.
 * CKPT_ERR_UNSUPPORTED if it is anything else. */
int ckpt__hdf5_attribute_text(hid_t object, const char *name, ckpt__buffer *out);
