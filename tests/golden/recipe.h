/* What the checkpoints in v1/ hold. Every value follows from its variable's name and its place, so
 * no expected value comes from reading a file. Change nothing that is here. */
#pragma once

#include <ckpt/ckpt.h>

enum {
    GOLDEN_REPLICAS = 4
};

typedef enum golden_pattern {
    COUNTING, /* float32 integers, whose sums and means are exact */
    NOISE,
    PERIODIC,
    WEIGHTS /* a skewed top byte; of any others, the lowest is noise and the rest are constant */
} golden_pattern;

/* Axes past a variable's rank are ignored. */
typedef struct golden_box {
    int64_t offset[2], shape[2];
} golden_box;

typedef struct golden_variable {
    const char *name; /* NULL ends a list */
    ckpt_dtype dtype;
    uint32_t rank;
    int64_t shape[2];
    golden_pattern pattern;
    ckpt_kind kind;
    ckpt_aggregation aggregation;
    bool diverged, tiled;    /* of a mirrored variable, as it was stored */
    const golden_box *boxes; /* one for each replica; NULL: each has the whole shape */
    const char *alias;
} golden_variable;

typedef struct golden_checkpoint {
    const char *folder;
    uint32_t ranks;
    int32_t compression;
    const golden_variable *variables;
} golden_checkpoint;

/* Ends with a NULL folder. */
extern const golden_checkpoint golden_checkpoints[];

/* Whether each replica has a value of its own. */
bool golden_is_per_replica(const golden_variable *variable);

golden_box golden_box_of(const golden_variable *variable, size_t replica);
size_t golden_size(const golden_variable *variable, golden_box box);

/* Writes a box of what a replica holds, or with CKPT_VALUE of the variable's value. */
void golden_fill(const golden_variable *variable, size_t replica, golden_box box, void *out);

/* Creates and tracks it, full of zeros. The list has GOLDEN_REPLICAS devices. */
int golden_create(const golden_variable *variable, ckpt_checkpoint *state, ckpt_devices *devices);

/* The job whose folder is v1/run. Zeroed, it is empty. */
typedef struct golden_job {
    ckpt_checkpoint *state;
    ckpt_variable *weight, *frozen;
    ckpt_cursor *cursor;
    ckpt_generator *generator;
    int64_t samples[4];  /* the last batch */
    uint32_t numbers[2]; /* the last random ones */
} golden_job;

enum {
    GOLDEN_FROZEN_COUNT = 1500
};

/* The seed is that of the cursor and the generator. */
int golden_job_begin(golden_job *self, uint64_t seed);
int golden_job_draw(golden_job *self);
void golden_job_end(golden_job *self);
