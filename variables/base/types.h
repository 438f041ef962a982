/* The closed sets of <ckpt/types.h>, as the library needs them. */
#pragma once

#include <ckpt/types.h>

int ckpt__kind_parse(const char *name, ckpt_kind *out);
int ckpt__aggregation_parse(const char *name, ckpt_aggregation *out);

/* Refuses an unknown dtype, kind or aggregation, a sum of a dtype without arithmetic, and a mean
 * of anything but floats. */
int ckpt__check_types(ckpt_kind kind, ckpt_aggregation aggregation, ckpt_dtype dtype);

/* A plain variable that several ranks have is a mirrored one. */
static inline ckpt_kind ckpt__kind_on_several(ckpt_kind kind)
{
    return kind == CKPT_PLAIN ? CKPT_MIRRORED : kind;
}

/* True for all dtypes but bool and the 8-bit floats. */
bool ckpt__dtype_has_arithmetic(ckpt_dtype dtype);
