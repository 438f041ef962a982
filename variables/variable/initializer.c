#include "variables/tensor/random.h"
#include "variables/variable/variable.h"

#include <errno.h>
#include <math.h>
#include <sys/random.h>

/* An initializer, checked against a variable. */
struct recipe {
    ckpt_initializer given;
    char constant[2 * sizeof(double)];
    ckpt__value tensor;
    ckpt__distribution distribution;
};

ckpt__fans ckpt__glorot_fans(size_t rank, const int64_t *shape)
{
    if (rank < 2)
        return (ckpt__fans){ckpt__shape_elements(rank, shape), ckpt__shape_elements(rank, shape)};
    uint64_t field = ckpt__shape_elements(rank - 2, shape);
    return (ckpt__fans){field * (uint64_t)shape[rank - 2], field * (uint64_t)shape[rank - 1]};
}

static int prepare_glorot(struct recipe *recipe, const ckpt_variable *variable)
{
    if (ckpt_dtype_classify(variable->dtype) != CKPT_CLASS_FLOAT)
        return ckpt__fail(CKPT_ERR_DTYPE, "Glorot values cannot be drawn as %s",
                          ckpt_dtype_name(variable->dtype));
    ckpt__fans fans = ckpt__glorot_fans(variable->rank, variable->shape);
    double variance = 1 / fmax(1, (double)(fans.in + fans.out) / 2), limit = sqrt(3 * variance);
    if (recipe->given.kind == CKPT_INIT_GLOROT_NORMAL)
        return ckpt__distribution_normal(variable->dtype, 0, sqrt(variance), &recipe->distribution);
    return ckpt__distribution_uniform(variable->dtype, -limit, limit, &recipe->distribution);
}

static int prepare_constant(struct recipe *recipe, ckpt_dtype dtype)
{
    double value = recipe->given.value;
    ckpt_dtype_class class = ckpt_dtype_classify(dtype);
    if (class != CKPT_CLASS_FLOAT && class != CKPT_CLASS_COMPLEX && value != trunc(value))
        return ckpt__fail(CKPT_ERR_DTYPE, "%s cannot hold %g", ckpt_dtype_name(dtype), value);
    return ckpt_cast(recipe->constant, dtype, &value, CKPT_FLOAT64, 1);
}

static int prepare_random(struct recipe *recipe, const ckpt_variable *variable)
{
    ckpt_initializer *given = &recipe->given;
    if (given->kind == CKPT_INIT_UNIFORM)
        CKPT_TRY(ckpt__distribution_uniform(variable->dtype, given->low, given->high,
                                            &recipe->distribution));
    else if (given->kind == CKPT_INIT_NORMAL)
        CKPT_TRY(ckpt__distribution_normal(variable->dtype, given->value, given->deviation,
                                           &recipe->distribution));
    else
        CKPT_TRY(prepare_glorot(recipe, variable));
    if (given->seed != 0)
        return CKPT_OK;
    if (ckpt__devices_are_spread(variable->devices) && variable->kind != CKPT_PLAIN &&
        variable->kind != CKPT_PER_REPLICA)
        return ckpt__fail(
            CKPT_ERR_ARGUMENT,
            "it spans processes, which must draw the same values, so its initializer needs a seed");
    if (getentropy(&given->seed, sizeof given->seed) != 0)
        return ckpt__fail_errno(CKPT_ERR_IO, errno, "cannot get a random seed");
    return CKPT_OK;
}

static int prepare(struct recipe *recipe, const ckpt_variable *variable)
{
    CKPT_TRY(ckpt__check_flags(recipe->given.flags, 0, "ckpt_initializer"));
    switch (recipe->given.kind) {
    case CKPT_INIT_CONSTANT:
        return prepare_constant(recipe, variable->dtype);
    case CKPT_INIT_UNIFORM:
    case CKPT_INIT_NORMAL:
    case CKPT_INIT_GLOROT_UNIFORM:
    case CKPT_INIT_GLOROT_NORMAL:
        return prepare_random(recipe, variable);
    case CKPT_INIT_TENSOR:
        CKPT_TRY(ckpt__value_import(recipe->given.tensor, false, &recipe->tensor));
        return ckpt__value_check(&recipe->tensor, variable->dtype, variable->rank, variable->shape);
    case CKPT_INIT_CALLBACK:
        return recipe->given.callback
                   ? CKPT_OK
                   : ckpt__fail(CKPT_ERR_ARGUMENT, "the initializer's callback is NULL");
    }
    return ckpt__fail(CKPT_ERR_ARGUMENT, "unknown initializer %d", (int)recipe->given.kind);
}

/* The number in the whole value of a shard's element. */
static uint64_t number_in_whole(const ckpt_variable *variable, const ckpt_component *shard,
                                uint64_t element)
{
    uint64_t number = 0, stride = 1;
    for (size_t i = variable->rank; i-- > 0; stride *= (uint64_t)variable->shape[i]) {
        number += stride * ((uint64_t)shard->offset[i] + element % (uint64_t)shard->shape[i]);
        element /= (uint64_t)shard->shape[i];
    }
    return number;
}

static int draw(const struct recipe *recipe, const ckpt_variable *variable,
                const ckpt__member *part)
{
    const ckpt__value *value = &part->value;
    ckpt__philox stream = {.key = recipe->given.seed};
    if (variable->kind == CKPT_PER_REPLICA)
        stream.key = ckpt__philox_derive(stream.key, part->component.replica);
    if (variable->kind != CKPT_SHARDED)
        return ckpt__distribution_draw(&recipe->distribution, stream, 0, value, 0, value->count);
    /* Elements are adjacent in the whole up to the innermost axis that the shard cuts. */
    uint64_t row = 1;
    for (size_t i = value->rank; i-- > 0;) {
        row *= (uint64_t)value->shape[i];
        if (value->shape[i] != variable->shape[i])
            break;
    }
    for (uint64_t at = 0; at < value->count; at += row)
        CKPT_TRY(ckpt__distribution_draw(&recipe->distribution, stream,
                                         number_in_whole(variable, &part->component, at), value, at,
                                         row));
    return CKPT_OK;
}

static int follow(const struct recipe *recipe, const ckpt_variable *variable,
                  const ckpt__member *part)
{
    int64_t strides[CKPT_MAX_RANK];
    ckpt__value source = recipe->tensor;
    switch (recipe->given.kind) {
    case CKPT_INIT_CONSTANT:
        source = ckpt__value_repeat(&part->value, recipe->constant);
        break;
    case CKPT_INIT_TENSOR:
        if (variable->kind == CKPT_SHARDED)
            source = ckpt__value_box(&recipe->tensor, part->component.offset, part->component.shape,
                                     strides);
        CKPT_TRY(ckpt__value_check(&source, variable->dtype, part->value.rank, part->value.shape));
        break;
    case CKPT_INIT_CALLBACK:
        return ckpt__member_visit(part, recipe->given.callback, recipe->given.context);
    default:
        return draw(recipe, variable, part);
    }
    return ckpt__value_update(&part->value, CKPT__ASSIGN, &source);
}

static int import_recipe(struct recipe *recipe, const ckpt_variable *variable,
                         const ckpt_initializer *initializer)
{
    if (variable->flags & CKPT_VARIABLE_READ_ONLY)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "a read-only variable cannot have an initializer");
    CKPT_TRY(CKPT_IMPORT(ckpt_initializer, &recipe->given, initializer));
    return prepare(recipe, variable);
}

int ckpt__member_initialize(const ckpt_variable *variable, const ckpt__member *part,
                            const ckpt_initializer *initializer)
{
    struct recipe recipe = {0};
    CKPT_TRY(import_recipe(&recipe, variable, initializer));
    CKPT_TRY(ckpt__value_check_writable(&part->value));
    return follow(&recipe, variable, part);
}

int ckpt__variable_initialize(ckpt_variable *variable, const ckpt_initializer *initializer,
                              const bool *filled)
{
    if (!initializer)
        return CKPT_OK;
    struct recipe recipe = {0};
    CKPT_TRY(import_recipe(&recipe, variable, initializer));
    bool has_copies = variable->kind == CKPT_MIRRORED || variable->kind == CKPT_SYNC_ON_READ;
    const ckpt__value *made = NULL;
    for (size_t i = 0; i < variable->part_count; i++) {
        const ckpt__value *value = &variable->parts[i].value;
        if (filled && filled[i])
            continue;
        CKPT_TRY(ckpt__value_check_writable(value));
        if (has_copies && made &&
            ckpt__shape_equal(made->rank, made->shape, value->rank, value->shape))
            CKPT_TRY(ckpt__value_update(value, CKPT__ASSIGN, made));
        else
            CKPT_TRY(follow(&recipe, variable, &variable->parts[i]));
        made = value;
    }
    return CKPT_OK;
}
