/* The table of formats: recognising one by content, and writing one by a path's ending. */
#pragma once

#include "format/source.h"

/* Opens a source of any format. `raw_names` keeps a TensorFlow checkpoint's keys as they are.
 * CKPT_ERR_NOT_FOUND if nothing is there, and CKPT_ERR_FORMAT, saying what it is if that can be
 * told, if it is no supported format. */
int ckpt__source_open(const char *path, bool raw_names, ckpt__source **out);

typedef struct ckpt__export {
    const char *path;
    bool overwrite;
    int compression;          /* as in ckpt_save_options */
    uint64_t max_shard_bytes; /* safetensors: the most tensor bytes in one file; 0: one file.
                                 ONNX: the size past which data is external; 0: 2 GiB */
    const char *function;     /* ONNX: the function to write; NULL: the only one */
    ckpt__job *job;           /* its total is set by the caller */
    uint64_t stored_bytes;    /* comes back */
    ckpt__catalog *warnings;  /* gets a warning for each thing that the format cannot hold */
} ckpt__export;

/* Whether the path's ending names a foreign format. If not, it is for a checkpoint folder. */
bool ckpt__is_export_path(const char *path);

/* Writes a source whose entries are all plain, under their names and their aliases. The result is
 * synced and appears in one step; a failure leaves the destination as it was. */
int ckpt__export_source(ckpt__source *source, ckpt__export *request);
