/* Element types, kinds of variable, and limits.
 *
 * Shapes and offsets are arrays of `int64_t`, one for each axis. Strides count bytes. */
#ifndef CKPT_TYPES_H
#define CKPT_TYPES_H

#include <ckpt/status.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

CKPT_BEGIN_DECLS

/* The most axes, bytes in a name, variables in a checkpoint, components of a variable, bytes in a
 * manifest or a foreign header, and levels of JSON. More is CKPT_ERR_LIMIT. */
#define CKPT_MAX_RANK 32
#define CKPT_MAX_NAME_BYTES 4096
#define CKPT_MAX_VARIABLES 1000000
#define CKPT_MAX_COMPONENTS 65536
#define CKPT_MAX_HEADER_BYTES (256 << 20)
#define CKPT_MAX_JSON_DEPTH 64

/* A component's name is its variable's, one of these, and its number. */
#define CKPT_SHARD_MARK "@shard_"
#define CKPT_REPLICA_MARK "@parallel_component_"

typedef enum ckpt_dtype {
    CKPT_DTYPE_NONE = 0,
    CKPT_BOOL = 1,
    CKPT_INT8 = 2,
    CKPT_INT16 = 3,
    CKPT_INT32 = 4,
    CKPT_INT64 = 5,
    CKPT_UINT8 = 6,
    CKPT_UINT16 = 7,
    CKPT_UINT32 = 8,
    CKPT_UINT64 = 9,
    CKPT_FLOAT16 = 10,
    CKPT_BFLOAT16 = 11,
    CKPT_FLOAT32 = 12,
    CKPT_FLOAT64 = 13,
    CKPT_COMPLEX64 = 14,
    CKPT_COMPLEX128 = 15,
    CKPT_FLOAT8_E4M3FN = 16,
    CKPT_FLOAT8_E4M3FNUZ = 17,
    CKPT_FLOAT8_E5M2 = 18,
    CKPT_FLOAT8_E5M2FNUZ = 19,
    CKPT_FLOAT8_E8M0FNU = 20
} ckpt_dtype;

typedef enum ckpt_dtype_class {
    CKPT_CLASS_NONE = 0,
    CKPT_CLASS_BOOL = 1,
    CKPT_CLASS_SIGNED = 2,
    CKPT_CLASS_UNSIGNED = 3,
    CKPT_CLASS_FLOAT = 4,
    CKPT_CLASS_COMPLEX = 5
} ckpt_dtype_class;

typedef enum ckpt_kind {
    CKPT_PLAIN = 0,        /* one component, on one device */
    CKPT_MIRRORED = 1,     /* one for each replica, meant to be equal */
    CKPT_SYNC_ON_READ = 2, /* one for each replica; the value is their aggregate */
    CKPT_PER_REPLICA = 3,  /* one for each replica, independent; shapes may differ */
    CKPT_SHARDED = 4       /* boxes that tile one global shape */
} ckpt_kind;

/* How the replicas' values become one. */
typedef enum ckpt_aggregation {
    CKPT_AGGREGATE_NONE = 0,
    CKPT_AGGREGATE_SUM = 1,
    CKPT_AGGREGATE_MEAN = 2,
    CKPT_AGGREGATE_FIRST = 3
} ckpt_aggregation;

/* Names as the manifest spells them, such as "bfloat16"; NULL for an invalid value. */
CKPT_API const char *ckpt_dtype_name(ckpt_dtype dtype);
CKPT_API const char *ckpt_kind_name(ckpt_kind kind);
CKPT_API const char *ckpt_aggregation_name(ckpt_aggregation aggregation);

/* The dtype that has this name. */
CKPT_API int ckpt_dtype_parse(const char *name, ckpt_dtype *out);

/* The bytes in one element; 0 for an invalid dtype. */
CKPT_API size_t ckpt_dtype_size(ckpt_dtype dtype);

/* CKPT_CLASS_NONE for an invalid dtype. */
CKPT_API ckpt_dtype_class ckpt_dtype_classify(ckpt_dtype dtype);

/* Converts `count` adjacent elements, which need no alignment. Floats round to the nearest, ties
 * to even, and overflow to infinity, or to NaN in a dtype that has none. To an integer they round
 * towards zero. CKPT_ERR_DTYPE for a value that an integer dtype cannot hold, and for complex to
 * real, even when `count` is 0. */
CKPT_API int ckpt_cast(void *to, ckpt_dtype to_dtype, const void *from, ckpt_dtype from_dtype,
                       size_t count);

/* Whether a glob picks a variable's name, by the rule that the commands and Python use. `*`, `?`
 * and
 * `[...]` are the shell's, but match '/' too. A glob also picks all that is under what it matches,
 * so "model" picks "model/bias". A name needs no quoting to match itself, and a backslash may stand
 * for itself or quote the next character. */
CKPT_API bool ckpt_glob_matches(const char *glob, const char *name);

/* Your function that is told how many tensor bytes a call has moved. It runs on the thread that
 * runs the call. Return 0 to go on, or anything else to make the call fail with
 * CKPT_ERR_CANCELLED. */
typedef int (*ckpt_progress_fn)(void *context, uint64_t done, uint64_t total);

CKPT_END_DECLS

#endif
