/* TensorFlow checkpoints: PREFIX.index, and PREFIX.data-00000-of-0000N beside it. */
#pragma once

#include "format/foreign/common/probe.h"

bool ckpt__is_bundle_index(const ckpt__probe *probe);
int ckpt__bundle_open_empty(const ckpt__probe *probe, ckpt__source **out);
int ckpt__bundle_open(const ckpt__probe *probe, ckpt__source **out);

/* A file that leads to an index: a data file, PREFIX.meta, `checkpoint`, or a SavedModel's. */
bool ckpt__is_bundle_companion(const ckpt__probe *probe);
int ckpt__bundle_open_companion(const ckpt__probe *probe, ckpt__source **out);
