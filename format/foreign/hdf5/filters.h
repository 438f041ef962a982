/* The filters that a foreign dataset may use: HDF5's own, zstd, and h5py's LZF. No plugin is ever
 * loaded. Call these inside the library. */
#pragma once

#include "format/foreign/hdf5/library.h"

/* What to put back in a process that may use HDF5 itself. */
typedef struct ckpt__filter_scope {
    unsigned plugin_state;
} ckpt__filter_scope;

/* Bracket all work on a foreign file. */
void ckpt__filters_begin(ckpt__filter_scope *scope);
void ckpt__filters_end(const ckpt__filter_scope *scope);

/* CKPT_ERR_UNSUPPORTED, naming the filter, unless all of a creation list's can be decoded. */
int ckpt__filters_check(hid_t creation);

/* Makes the decoders ready for a dataset whose chunks have this size, until the scope ends. */
int ckpt__filters_supply(hid_t creation, uint64_t chunk_bytes);
