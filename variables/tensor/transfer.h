/* The one way that values move: some are aggregated, and the result is applied to others. */
#pragma once

#include "variables/tensor/value.h"

/* Values that are members of the elements of an array. */
typedef struct ckpt__values {
    const ckpt__value *first;
    size_t count, step;
} ckpt__values;

static inline ckpt__values ckpt__one_value(const ckpt__value *value)
{
    return (ckpt__values){value, 1, 0};
}

static inline const ckpt__value *ckpt__values_at(ckpt__values values, size_t index)
{
    return (const void *)((const char *)values.first + index * values.step);
}

typedef enum ckpt__operation {
    CKPT__ASSIGN,
    CKPT__ADD,
    CKPT__SUBTRACT
} ckpt__operation;

typedef struct ckpt__transfer {
    ckpt_dtype dtype;
    uint64_t count;               /* of elements, in every source and target */
    ckpt_aggregation aggregation; /* none is taken as first */
    ckpt__values sources;
    ckpt__values targets; /* those with no dtype are passed over */
    ckpt__operation operation;
} ckpt__transfer;

/* Does the elements from `start` to `end`. It allocates nothing, and only callbacks fail. */
int ckpt__transfer_range(const ckpt__transfer *transfer, uint64_t start, uint64_t end);

/* Applies an aggregate that was worked out elsewhere. */
int ckpt__transfer_apply(const ckpt__transfer *transfer, uint64_t start, uint64_t count,
                         const char *aggregate);

int ckpt__value_update(const ckpt__value *target, ckpt__operation operation,
                       const ckpt__value *source);

/* Refuses an aggregation that is none, or that the dtype lacks. */
int ckpt__check_reduction(ckpt_aggregation aggregation, ckpt_dtype dtype);
