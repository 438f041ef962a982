/* Plain HDF5 files, such as h5py and Keras write: each dataset is a variable. */
#pragma once

#include "format/foreign/common/probe.h"
#include "format/foreign/common/staging.h"

/* The signature is at the start, or else after a block of the user's own. */
bool ckpt__is_hdf5(const ckpt__probe *probe);
bool ckpt__is_hdf5_after_user_block(const ckpt__probe *probe);

int ckpt__hdf5_open(const ckpt__probe *probe, ckpt__source **out);

/* Opens an HDF5 file that is a range of the probed one. */
int ckpt__hdf5_open_within(const ckpt__probe *probe, uint64_t offset, uint64_t size,
                           ckpt__source **out);

int ckpt__hdf5_write(ckpt__source *source, ckpt__staging *staging);
