/* A checkpoint folder as a source. */
#pragma once

#include "format/native/manifest/manifest.h"
#include "format/source/source.h"

/* Reads the folder's manifest, and no other file if that is intact. CKPT_ERR_NOT_FOUND if it has
 * none, and CKPT_ERR_FORMAT if its manifest.json cannot be shown to be ours. */
int ckpt__native_open(const char *folder, ckpt__source **out);

/* NULL for a source of another format. */
const ckpt__manifest *ckpt__native_manifest(const ckpt__source *source);

/* What a data file's table says of a component: its digest (see digest.h), and how many datasets
 * share its file. */
int ckpt__native_digest(ckpt__part part, ckpt__hash *digest, size_t *datasets_in_file);
