/* The names of the variables in an object-based checkpoint. Nothing here does I/O. */
#pragma once

#include "base/bytes.h"

#define CKPT__OBJECT_GRAPH_KEY "_CHECKPOINTABLE_OBJECT_GRAPH"
#define CKPT__VARIABLE_SUFFIX "/.ATTRIBUTES/VARIABLE_VALUE"

/* Sets `out` to a key without its suffix and escapes, with an uncounted zero byte after it. The
 * keys of other checkpoints stay as they are. */
int ckpt__name_of_key(const char *key, ckpt__buffer *out);

/* Told a path from the graph's root to the variable that is stored under `key`. */
typedef int (*ckpt__path_fn)(void *context, const void *key, size_t key_size, const char *path);

/* Visits paths to the graph's variables, shortest first. A graph can have endlessly many, so it
 * takes a few to each object, and the first through each reference to a variable. */
int ckpt__object_paths(const void *graph, size_t size, ckpt__path_fn visit, void *context);
