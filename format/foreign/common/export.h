/* A request to write a source in a foreign format. */
#pragma once

#include "format/source/source.h"

typedef struct ckpt__export {
    const char *path;
    bool overwrite;
    int compression;             /* as in ckpt_save_options */
    uint64_t max_shard_bytes;    /* safetensors: the most tensor bytes in one file; 0: one file.
                                    ONNX: the size past which data is external; 0: 2 GiB */
    const char *function;        /* ONNX: the function to write; NULL: the only one */
    const ckpt__catalog *beside; /* safetensors: its attachments become files too; may be NULL */
    ckpt__job *job;              /* its total is set by the caller */
    uint64_t stored_bytes;       /* comes back */
    ckpt__catalog *warnings;     /* gets a warning for each thing that the format cannot hold */
} ckpt__export;
