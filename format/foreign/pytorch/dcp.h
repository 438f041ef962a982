/* The data files of a DCP checkpoint. Each is ranges of bytes, which its metadata lists. */
#pragma once

#include "format/foreign/pytorch/source.h"

typedef struct ckpt__dcp_place {
    const char *name; /* DCP's own, with dots */
    ckpt__torch_range range;
} ckpt__dcp_place;

/* Finds the values of a component, whose `unresolved` is its place. */
int ckpt__dcp_resolve(ckpt__torch_source *torch, ckpt__part part, ckpt__torch_tensor *tensor);

/* Gives a tensor the storage of one in a safetensors image, which starts at `start` in a file. */
int ckpt__dcp_from_safetensors(ckpt__torch_source *torch, const ckpt__entry *entry, uint32_t file,
                               uint64_t start, ckpt__torch_tensor *out);
