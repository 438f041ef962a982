/* The initial values of a variable.
 *
 * Mirrored and sync-on-read components all get one value, which is made once. With a seed, a random
 * value depends on nothing else but the shape and dtype, however it is sharded; each component of a
 * per-replica variable gets a stream of its own. */
#ifndef CKPT_INITIALIZER_H
#define CKPT_INITIALIZER_H

#include <ckpt/tensor.h>

CKPT_BEGIN_DECLS

/* Glorot's fans in and out are the last two extents, each multiplied by all the earlier ones. */
typedef enum ckpt_initializer_kind {
    CKPT_INIT_CONSTANT = 0,       /* `value` everywhere */
    CKPT_INIT_UNIFORM = 1,        /* from `low` up to, but not including, `high` */
    CKPT_INIT_NORMAL = 2,         /* around `value`, with `deviation` */
    CKPT_INIT_GLOROT_UNIFORM = 3, /* within sqrt(6 / (fan in + fan out)) of 0 */
    CKPT_INIT_GLOROT_NORMAL = 4,  /* around 0, with deviation sqrt(2 / (fan in + fan out)) */
    CKPT_INIT_TENSOR = 5,         /* a copy of `tensor`, which has the variable's shape and dtype */
    CKPT_INIT_CALLBACK = 6        /* what `callback` writes */
} ckpt_initializer_kind;

/* Your function that is given one component of a variable. `offset` is a shard's place, and
 * otherwise all zeros. Return CKPT_OK, or fail by ckpt_set_error(). */
typedef int (*ckpt_component_fn)(void *context, const ckpt_tensor *value, const int64_t *offset,
                                 size_t replica);

typedef struct ckpt_initializer {
    uint64_t struct_size;
    ckpt_initializer_kind kind;
    uint32_t flags; /* none yet */
    uint64_t seed;  /* 0: a new one each time. Processes that share a variable must give one */
    double value, deviation;
    double low, high;
    const ckpt_tensor *tensor;
    ckpt_component_fn callback; /* writes the value; each process calls it for its own components */
    void *context;
} ckpt_initializer;

#define CKPT_INITIALIZER(...) CKPT_SIZED(ckpt_initializer, __VA_ARGS__)

/* Initializers of each kind, in which `key` is the seed. */
#define CKPT_CONSTANT(number) CKPT_INITIALIZER(.value = (number))
#define CKPT_UNIFORM(least, limit, key)                                                            \
    CKPT_INITIALIZER(.kind = CKPT_INIT_UNIFORM, .seed = (key), .low = (least), .high = (limit))
#define CKPT_NORMAL(mean, spread, key)                                                             \
    CKPT_INITIALIZER(.kind = CKPT_INIT_NORMAL, .seed = (key), .value = (mean),                     \
                     .deviation = (spread))
#define CKPT_GLOROT_UNIFORM(key) CKPT_INITIALIZER(.kind = CKPT_INIT_GLOROT_UNIFORM, .seed = (key))
#define CKPT_GLOROT_NORMAL(key) CKPT_INITIALIZER(.kind = CKPT_INIT_GLOROT_NORMAL, .seed = (key))
#define CKPT_COPY_OF(...) CKPT_INITIALIZER(.kind = CKPT_INIT_TENSOR, .tensor = (__VA_ARGS__))
#define CKPT_FILLED_BY(function, pointer)                                                          \
    CKPT_INITIALIZER(.kind = CKPT_INIT_CALLBACK, .callback = (function), .context = (pointer))

CKPT_END_DECLS

#endif
