/* The table of formats: recognising one by content, and writing one by a path's ending. */
#pragma once

#include "format/foreign/common/export.h"

/* Opens a source of any format. `raw_names` keeps a TensorFlow checkpoint's keys as they are.
 * CKPT_ERR_NOT_FOUND if nothing is there, and CKPT_ERR_FORMAT, saying what it is if that can be
 * told, if it is no supported format. */
int ckpt__source_open(const char *path, bool raw_names, ckpt__source **out);

/* Whether the path's ending names a foreign format. If not, it is for a checkpoint folder. */
bool ckpt__is_export_path(const char *path);

/* Writes a source whose entries are all plain, under their names and their aliases. The result is
 * synced and appears in one step; a failure leaves the destination as it was. */
int ckpt__export_source(ckpt__source *source, ckpt__export *request);
