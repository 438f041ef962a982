/* Entering the HDF5 library, which has global state and may not be thread-safe. */
#pragma once

#include <ckpt/types.h>
#include <hdf5.h>

/* Bracket every use of HDF5. In between, this thread alone of ours is in it, and it prints nothing.
 */
void ckpt__hdf5_enter(void);
void ckpt__hdf5_leave(void);

/* Fails with "WHAT: " and HDF5's own innermost reason. Call it before any other HDF5 function. */
int ckpt__hdf5_fail(int status, const char *what);

/* Closes an identifier of any type, unless it is invalid. */
void ckpt__hdf5_close(hid_t id);

/* The little-endian type that stores a dtype, as h5py spells bool and complex. The caller closes
 * it. Negative on failure. */
hid_t ckpt__hdf5_type(ckpt_dtype dtype);
