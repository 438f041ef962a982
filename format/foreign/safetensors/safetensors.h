/* safetensors: one file, or shards and a JSON index. */
#pragma once

#include "format/foreign/common/probe.h"
#include "format/foreign/common/staging.h"

bool ckpt__is_safetensors(const ckpt__probe *probe);
/* Adds the tensors of the image that runs from `start` to the end of a file, which has this
 * position in the catalog. See ckpt__safetensors_parse(); the offsets are from `start`. */
int ckpt__safetensors_read(const ckpt__file *file, uint64_t start, uint32_t position,
                           ckpt__catalog *catalog, ckpt__index *omitted);

int ckpt__safetensors_open(const ckpt__probe *probe, ckpt__source **out);

bool ckpt__is_safetensors_index(const ckpt__probe *probe);
int ckpt__safetensors_open_index(const ckpt__probe *probe, ckpt__source **out);

int ckpt__safetensors_write(ckpt__source *source, ckpt__staging *staging);
