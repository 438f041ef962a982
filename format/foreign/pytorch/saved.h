/* What one call of torch.save() wrote: a pickle, and the storages that it refers to. */
#pragma once

#include "format/foreign/pickle/pickle.h"
#include "format/foreign/pytorch/source.h"

typedef struct ckpt__torch_saved {
    ckpt__torch_source *torch;
    ckpt__pickles *pickles;
    const ckpt__file *file;
    ckpt__torch_range range; /* which is within the file */

    /* These come back. Each persistent value of a storage is bound to its ckpt__torch_storage. */
    ckpt__pickled *root;
    bool checksummed, packed;
} ckpt__torch_saved;

/* These read the pickle and find the storages, without reading those. */
int ckpt__torch_read_archive(ckpt__torch_saved *saved);
int ckpt__torch_read_legacy(ckpt__torch_saved *saved);

/* What a persistent id says of a storage. */
typedef struct ckpt__torch_storage_id {
    const char *key;  /* NULL if it is of something else */
    const char *type; /* such as "FloatStorage" */
    ckpt_dtype dtype; /* none if we lack it */
    uint64_t size;    /* in bytes, if the type is known */
    size_t element_size;
    int64_t first; /* of the elements that this view of it has */
} ckpt__torch_storage_id;

int ckpt__torch_storage_id_parse(ckpt__pickles *pickles, const ckpt__pickled *persistent,
                                 ckpt__torch_storage_id *out);
