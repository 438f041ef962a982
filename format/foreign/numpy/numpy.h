/* NumPy's .npy files, and .npz archives of them. */
#pragma once

#include "format/foreign/common/probe.h"
#include "format/foreign/common/staging.h"

bool ckpt__is_npy(const ckpt__probe *probe);
int ckpt__npy_open(const ckpt__probe *probe, ckpt__source **out);

/* Any zip archive. In a build without libzip, opening and writing give CKPT_ERR_UNSUPPORTED. */
bool ckpt__is_zip(const ckpt__probe *probe);
int ckpt__zip_open(const ckpt__probe *probe, ckpt__source **out);
int ckpt__npz_write(ckpt__source *source, ckpt__staging *staging);
