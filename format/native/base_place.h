/* Where a delta's base is, and which checkpoint it is. The caller frees each `char **out`. */
#pragma once

#include "format/native/native.h"

/* The way from a folder to an absolute path. Both are without links. It is the path itself if the
 * two are on different storage. */
int ckpt__path_between(const char *folder, const char *path, char **out);

/* The reverse. It looks at no storage. */
int ckpt__path_follow(const char *folder, const char *way, char **out);

/* The absolute path that a delta's manifest gives for its base. */
int ckpt__base_place(const ckpt__source *delta, char **out);

/* What the manifest says of its base; NULL unless the source is a delta. */
const ckpt__base_record *ckpt__base_record_of(const ckpt__source *source);

/* Differs between any two checkpoints whose data does. Zero for a source of another format. */
int ckpt__checkpoint_id(const ckpt__source *source, ckpt__hash *out);
int ckpt__manifest_id(const ckpt__manifest *manifest, ckpt__hash *out);
