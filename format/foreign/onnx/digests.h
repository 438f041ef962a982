/* The SHA-1 that a model may give for a file of external data. */
#pragma once

#include "format/source/catalog.h"

/* For each of a catalog's files, as far as any has one. Zeroed, it is empty. */
typedef CKPT_VECTOR(struct ckpt__onnx_digest *) ckpt__onnx_digests;

int ckpt__onnx_digest_note(ckpt__onnx_digests *digests, ckpt__catalog *catalog, uint32_t file,
                           const char *text);

/* Reads all of a file that has a digest, unless it has passed already. Any thread may call this. */
int ckpt__onnx_digest_check(const ckpt__onnx_digests *digests, const ckpt__catalog *catalog,
                            uint32_t file);
