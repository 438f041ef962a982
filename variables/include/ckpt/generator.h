/* Random numbers from Philox4x32-10, in streams that are saved and restored.
 *
 * A generator's whole state is one variable, the int64 [counter low, counter high, key] of each
 * replica. Track it to save it. A replica's stream does not depend on how many others there are.
 * The replicas of a run may share a generator. */
#ifndef CKPT_GENERATOR_H
#define CKPT_GENERATOR_H

#include <ckpt/variable.h>

CKPT_BEGIN_DECLS

typedef struct ckpt_generator ckpt_generator;

enum {
    /* All replicas draw the same numbers, and the state is mirrored. Otherwise each mixes its
     * number into the key as it draws, and the state is per-replica. */
    CKPT_GENERATOR_SAME = 1 << 0
};

typedef struct ckpt_generator_spec {
    uint64_t struct_size;
    uint64_t seed;         /* the first counter */
    uint64_t key;          /* generators with different keys are independent */
    ckpt_devices *devices; /* NULL: one stream, at which threads take turns */
    const char *name;      /* of the state; NULL: "generator" */
    uint32_t flags;
    uint32_t reserved; /* 0 */
} ckpt_generator_spec;

#define CKPT_GENERATOR_SPEC(...) CKPT_SIZED(ckpt_generator_spec, __VA_ARGS__)

/* The state is made as by ckpt_variable_new(). So in a run, each replica keeps the seed and key
 * that it gave, if the spec has devices and no CKPT_GENERATOR_SAME. */
CKPT_API int ckpt_generator_new(const ckpt_generator_spec *spec, ckpt_generator **out);
CKPT_API void ckpt_generator_free(ckpt_generator *generator);

/* The variable to track. */
CKPT_API ckpt_variable *ckpt_generator_state(const ckpt_generator *generator);

/* Each of the calls below fills `out` from the current device's stream. With no current device, it
 * draws from a stream that is no replica's, and moves every replica's counter on. */

/* Every bit is random. For integer dtypes. */
CKPT_API int ckpt_generator_bits(ckpt_generator *generator, const ckpt_tensor *out);

/* From `low` up to, but not including, `high`. For integers, and floats of 16 bits or more. */
CKPT_API int ckpt_generator_uniform(ckpt_generator *generator, double low, double high,
                                    const ckpt_tensor *out);

/* For floats of 16 bits or more. */
CKPT_API int ckpt_generator_normal(ckpt_generator *generator, double mean, double deviation,
                                   const ckpt_tensor *out);

CKPT_END_DECLS

#endif
