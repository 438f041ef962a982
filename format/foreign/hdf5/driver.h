/* An HDF5 file driver that reads through the storage interface, so from any backend. */
#pragma once

#include "format/storage/file.h"

#include <hdf5.h>

/* A range of a file that holds an HDF5 file. It must outlast HDF5's use of that. */
typedef struct ckpt__hdf5_range {
    ckpt__file file;
    uint64_t start, size;
    ckpt__error failure; /* of a read, which HDF5 would report as it does damage */
    hid_t driver, access;

    /* Where a request costs more than reading a large gap, small reads share one. */
    ckpt__buffer window;
    uint64_t window_start;
} ckpt__hdf5_range;

/* Call these inside the library. The first returns the file's identifier, negative on failure. */
hid_t ckpt__hdf5_range_open(ckpt__hdf5_range *range);
void ckpt__hdf5_range_clear(ckpt__hdf5_range *range);
