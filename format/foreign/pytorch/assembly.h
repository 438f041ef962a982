/* Putting a DCP checkpoint's state together: tensors from their chunks, and the tree from paths. */
#pragma once

#include "format/foreign/pickle/pickle.h"
#include "format/foreign/pytorch/source.h"

typedef struct ckpt__dcp_chunk {
    ckpt__region box;
    uint32_t file;
    ckpt__torch_tensor tensor;
} ckpt__dcp_chunk;

/* What is stored under one name: a tensor, or any other value. */
typedef struct ckpt__dcp_item {
    const char *name;
    const ckpt__pickled *path; /* its keys in the nested state; NULL: its name is its key */
    ckpt__pickled *value;      /* set last for a tensor */
    ckpt_dtype dtype;          /* none unless it is a tensor */
    ckpt__region whole;        /* with no shape, it ends where its chunks do */
    CKPT_VECTOR(ckpt__dcp_chunk) chunks;
} ckpt__dcp_item;

typedef struct ckpt__dcp_assembly {
    ckpt__torch_source *torch;
    ckpt__pickles pickles;
    CKPT_VECTOR(ckpt__dcp_item) items;
    ckpt__index names;
    ckpt__index containers; /* by the address of their parent, and their key */
} ckpt__dcp_assembly;

/* Finds or adds an item, which moves when another is added. The name must last. */
int ckpt__dcp_item_named(ckpt__dcp_assembly *assembly, const char *name, ckpt__dcp_item **out);

/* Copies the chunk's box. One that repeats another, as a replica's does, is dropped later. */
int ckpt__dcp_add_chunk(ckpt__dcp_assembly *assembly, ckpt__dcp_item *item, ckpt__dcp_chunk chunk);

/* Fills the catalog. */
int ckpt__dcp_assemble(ckpt__dcp_assembly *assembly);
void ckpt__dcp_assembly_clear(ckpt__dcp_assembly *assembly);

/* Calls `add` with a probe of each file that matches a pattern, in the folder of a probed one. */
int ckpt__dcp_each_file(const ckpt__probe *sibling, const char *pattern, ckpt__probed_fn add,
                        void *context);
