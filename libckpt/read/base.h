/* Finding a delta's values in its base. */
#pragma once

#include "format/source/base.h"

/* A stored component, as a base is asked for it. */
typedef struct ckpt__base_query {
    const char *name; /* of the variable */
    size_t component; /* 0 for a tile */
    ckpt_dtype dtype;
    ckpt__box box; /* within the variable's value */
} ckpt__base_query;

/* Feeds a component of a view with the values that `base` has for the query, if it has any. Saving
 * and reading a delta share this rule. */
int ckpt__base_feed(ckpt__part to, ckpt__source *base, const ckpt__base_query *query, bool *found);

/* Lets a source that is a delta read its base, from `path` or, if that is NULL, from where its
 * manifest says. The base is opened only when it is needed. Any other source is left as it is. */
int ckpt__base_attach(ckpt__source *source, const char *path);

/* Gives an attached delta the base at `path`, unless it has found one of its own elsewhere. */
int ckpt__base_offer(ckpt__source *source, const char *path);

/* Opens the base of a delta. `*same` is set if it is the very checkpoint that the delta was saved
 * against. If not, only its values can show whether it will do. */
int ckpt__base_open(ckpt__source *delta, bool *same);

/* ckpt__source_open() or ckpt__native_open(), and then ckpt__base_attach(). */
int ckpt__open_for_reading(const char *path, bool raw_names, ckpt__source **out);
int ckpt__open_checkpoint_for_reading(const char *folder, ckpt__source **out);
