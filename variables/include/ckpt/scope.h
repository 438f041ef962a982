/* Scopes, which are named collections of variables.
 *
 * A variable that is made while a thread is in a scope joins it, under a path that is unique there:
 * "dense/bias", then "dense/bias_1". A run that begins outside any scope has one of its own while
 * it lasts. Threads may share a scope. */
#ifndef CKPT_SCOPE_H
#define CKPT_SCOPE_H

#include <ckpt/variable.h>

CKPT_BEGIN_DECLS

typedef struct ckpt_scope ckpt_scope;

/* Where variables go whose spec has no devices. */
typedef struct ckpt_scope_options {
    uint64_t struct_size;
    ckpt_devices *devices; /* for all kinds but plain */
    ckpt_devices *servers; /* parameter servers, which take plain variables in turn */
} ckpt_scope_options;

#define CKPT_SCOPE_OPTIONS(...) CKPT_SIZED(ckpt_scope_options, __VA_ARGS__)

/* An empty scope, which no thread is in. */
CKPT_API int ckpt_scope_new(const ckpt_scope_options *options, ckpt_scope **out);

/* A scope keeps its variables alive, and a thread that is in it keeps it alive. */
CKPT_API void ckpt_scope_free(ckpt_scope *scope);

/* Puts this thread in `scope`, or leaves it in the current one if that is NULL. If `name` is not
 * NULL, new variables get "NAME/" added to their paths. Entering another scope starts a new
 * path. */
CKPT_API int ckpt_scope_enter(ckpt_scope *scope, const char *name);

/* Undoes the last ckpt_scope_enter(). A replica's function or a merge function can leave only the
 * scopes that it entered, and leaves them all when it returns. */
CKPT_API int ckpt_scope_leave(void);

/* The variable with this whole path, or NULL. */
CKPT_API ckpt_variable *ckpt_scope_find(ckpt_scope *scope, const char *path);

typedef enum ckpt_listing {
    CKPT_LIST_ALL = 0,
    CKPT_LIST_TRAINABLE = 1
} ckpt_listing;

/* The variables in the order that they were made. NULL past the end. */
CKPT_API size_t ckpt_scope_count(ckpt_scope *scope, ckpt_listing listing);
CKPT_API ckpt_variable *ckpt_scope_variable(ckpt_scope *scope, ckpt_listing listing, size_t index);

CKPT_END_DECLS

#endif
