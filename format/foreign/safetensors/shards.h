/* Reading the files that an index of shards lists. PyTorch's files have the same index. */
#pragma once

#include "format/foreign/common/probe.h"
#include "format/foreign/safetensors/header.h"

typedef struct ckpt__shard_reader {
    /* Whether a file is of the right kind, and the kind's name. */
    bool (*recognise)(const ckpt__probe *probe);
    const char *kind;

    /* Reads a shard, which is the catalog's last file. */
    ckpt__probed_fn add;

    /* The position of the file that holds a tensor, or CKPT__NONE. */
    size_t (*holder_of)(void *context, const char *name);
    void *context;
} ckpt__shard_reader;

/* The catalog has the index as its first file. Checks that each shard has what the index says. */
int ckpt__read_shards(const ckpt__probe *index, ckpt__catalog *catalog,
                      const ckpt__shard_reader *reader);
