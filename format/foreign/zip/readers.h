/* The formats that are zip archives. After a failure, the caller still releases `*out`. */
#pragma once

#include "format/foreign/common/probe.h"
#include "format/foreign/zip/archive.h"
#include "format/source/source.h"

/* `index` is that of the member with the weights. */
int ckpt__keras_open(const ckpt__probe *probe, ckpt__archive *archive, uint64_t index,
                     ckpt__source **out);

int ckpt__npz_open(const ckpt__probe *probe, ckpt__archive *archive, ckpt__source **out);
