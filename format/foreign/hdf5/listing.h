/* Filling a catalog from an open HDF5 file. Call it inside the library. */
#pragma once

#include "format/foreign/hdf5/library.h"
#include "format/source/catalog.h"
#include "format/source/chunking.h"

#define CKPT__NOT_PLAIN UINT64_MAX

/* An entry's detail. */
typedef struct ckpt__hdf5_dataset {
    uint64_t offset;      /* of its little-endian bytes in the HDF5 file, or CKPT__NOT_PLAIN */
    uint64_t chunk_bytes; /* 0 if it has no chunks */
    bool filtered;
    size_t slab_axis;
    int64_t slab_rows;
} ckpt__hdf5_dataset;

/* `links` is a list of link access properties that refuses external links. */
int ckpt__hdf5_list(hid_t file, hid_t links, uint64_t file_size, ckpt__catalog *catalog);
