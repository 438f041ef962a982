#include "base/types.h"

#include "base/error.h"

#include <string.h>

static const struct dtype {
    const char *name;
    size_t size;
    ckpt_dtype_class class;
} dtypes[] = {
    [CKPT_BOOL] = {"bool", 1, CKPT_CLASS_BOOL},
    [CKPT_INT8] = {"int8", 1, CKPT_CLASS_SIGNED},
    [CKPT_INT16] = {"int16", 2, CKPT_CLASS_SIGNED},
    [CKPT_INT32] = {"int32", 4, CKPT_CLASS_SIGNED},
    [CKPT_INT64] = {"int64", 8, CKPT_CLASS_SIGNED},
    [CKPT_UINT8] = {"uint8", 1, CKPT_CLASS_UNSIGNED},
    [CKPT_UINT16] = {"uint16", 2, CKPT_CLASS_UNSIGNED},
    [CKPT_UINT32] = {"uint32", 4, CKPT_CLASS_UNSIGNED},
    [CKPT_UINT64] = {"uint64", 8, CKPT_CLASS_UNSIGNED},
    [CKPT_FLOAT16] = {"float16", 2, CKPT_CLASS_FLOAT},
    [CKPT_BFLOAT16] = {"bfloat16", 2, CKPT_CLASS_FLOAT},
    [CKPT_FLOAT32] = {"float32", 4, CKPT_CLASS_FLOAT},
    [CKPT_FLOAT64] = {"float64", 8, CKPT_CLASS_FLOAT},
    [CKPT_COMPLEX64] = {"complex64", 8, CKPT_CLASS_COMPLEX},
    [CKPT_COMPLEX128] = {"complex128", 16, CKPT_CLASS_COMPLEX},
    [CKPT_FLOAT8_E4M3FN] = {"float8_e4m3fn", 1, CKPT_CLASS_FLOAT},
    [CKPT_FLOAT8_E4M3FNUZ] = {"float8_e4m3fnuz", 1, CKPT_CLASS_FLOAT},
    [CKPT_FLOAT8_E5M2] = {"float8_e5m2", 1, CKPT_CLASS_FLOAT},
    [CKPT_FLOAT8_E5M2FNUZ] = {"float8_e5m2fnuz", 1, CKPT_CLASS_FLOAT},
    [CKPT_FLOAT8_E8M0FNU] = {"float8_e8m0fnu", 1, CKPT_CLASS_FLOAT},
};

static const char *const kinds[] = {
    [CKPT_PLAIN] = "plain",
    [CKPT_MIRRORED] = "mirrored",
    [CKPT_SYNC_ON_READ] = "sync_on_read",
    [CKPT_PER_REPLICA] = "per_replica",
    [CKPT_SHARDED] = "sharded",
};

static const char *const aggregations[] = {
    [CKPT_AGGREGATE_NONE] = "none",
    [CKPT_AGGREGATE_SUM] = "sum",
    [CKPT_AGGREGATE_MEAN] = "mean",
    [CKPT_AGGREGATE_FIRST] = "first",
};

static const struct dtype *row(ckpt_dtype dtype)
{
    return &dtypes[(size_t)dtype < CKPT_COUNT(dtypes) ? dtype : CKPT_DTYPE_NONE];
}

const char *ckpt_dtype_name(ckpt_dtype dtype)
{
    return row(dtype)->name;
}

size_t ckpt_dtype_size(ckpt_dtype dtype)
{
    return row(dtype)->size;
}

ckpt_dtype_class ckpt_dtype_classify(ckpt_dtype dtype)
{
    return row(dtype)->class;
}

bool ckpt__dtype_has_arithmetic(ckpt_dtype dtype)
{
    const struct dtype *type = row(dtype);
    return type->size > 1 || type->class == CKPT_CLASS_SIGNED || type->class == CKPT_CLASS_UNSIGNED;
}

int ckpt_dtype_parse(const char *name, ckpt_dtype *out)
{
    CKPT_REQUIRE(name);
    CKPT_REQUIRE(out);
    for (size_t i = CKPT_BOOL; i < CKPT_COUNT(dtypes); i++) {
        if (strcmp(name, dtypes[i].name) == 0) {
            *out = (ckpt_dtype)i;
            return CKPT_OK;
        }
    }
    return ckpt__fail(CKPT_ERR_DTYPE, "unknown dtype '%s'", name);
}

const char *ckpt_kind_name(ckpt_kind kind)
{
    return (size_t)kind < CKPT_COUNT(kinds) ? kinds[kind] : NULL;
}

const char *ckpt_aggregation_name(ckpt_aggregation aggregation)
{
    return (size_t)aggregation < CKPT_COUNT(aggregations) ? aggregations[aggregation] : NULL;
}

static size_t position(const char *const *names, size_t count, const char *name)
{
    size_t i = 0;
    while (i < count && strcmp(names[i], name) != 0)
        i++;
    return i;
}

int ckpt__kind_parse(const char *name, ckpt_kind *out)
{
    *out = (ckpt_kind)position(kinds, CKPT_COUNT(kinds), name);
    return ckpt_kind_name(*out) ? CKPT_OK
                                : ckpt__fail(CKPT_ERR_ARGUMENT, "unknown kind '%s'", name);
}

int ckpt__aggregation_parse(const char *name, ckpt_aggregation *out)
{
    *out = (ckpt_aggregation)position(aggregations, CKPT_COUNT(aggregations), name);
    if (!ckpt_aggregation_name(*out))
        return ckpt__fail(CKPT_ERR_ARGUMENT, "unknown aggregation '%s'", name);
    return CKPT_OK;
}

int ckpt__check_types(ckpt_kind kind, ckpt_aggregation aggregation, ckpt_dtype dtype)
{
    if (!ckpt_kind_name(kind))
        return ckpt__fail(CKPT_ERR_ARGUMENT, "unknown kind %d", (int)kind);
    if (!ckpt_aggregation_name(aggregation))
        return ckpt__fail(CKPT_ERR_ARGUMENT, "unknown aggregation %d", (int)aggregation);
    if (!ckpt_dtype_name(dtype))
        return ckpt__fail(CKPT_ERR_DTYPE, "unknown dtype %d", (int)dtype);
    bool adds = aggregation == CKPT_AGGREGATE_SUM || aggregation == CKPT_AGGREGATE_MEAN;
    if ((adds && !ckpt__dtype_has_arithmetic(dtype)) ||
        (aggregation == CKPT_AGGREGATE_MEAN && row(dtype)->class != CKPT_CLASS_FLOAT))
        return ckpt__fail(CKPT_ERR_DTYPE, "the aggregation %s is not defined for %s",
                          aggregations[aggregation], row(dtype)->name);
    return CKPT_OK;
}
