/* Finding the data of tensors that lie in files beside their model. */
#pragma once

#include "format/foreign/onnx/digests.h"
#include "format/foreign/onnx/scan.h"
#include "format/source/catalog.h"

/* Set `catalog`, whose first file is the model, and `digests`; zero the rest. */
typedef struct ckpt__onnx_files {
    ckpt__catalog *catalog;
    ckpt__onnx_digests *digests;
    ckpt__index positions;
} ckpt__onnx_files;

/* Adds an external tensor's file to the catalog if it is new, and gives its position and the
 * tensor's bytes in it. `size` is how many there must be, or UINT64_MAX if that is not known.
 * Refuses a file that is outside the model's folder, by its name or through a link. */
int ckpt__onnx_find_external(ckpt__onnx_files *files, const Ckpt__Onnx__Tensor *tensor,
                             uint64_t size, uint32_t *file, ckpt__span *out);
