#include "variables/variable.h"

#include "base/box.h"
#include "base/memory.h"
#include "base/types.h"

static int check_spec(const ckpt_variable_spec *spec)
{
    CKPT_TRY(ckpt__check_types(spec->kind, spec->aggregation, spec->dtype));
    CKPT_TRY(ckpt__check_flags(spec->flags, CKPT_VARIABLE_RESIZABLE | CKPT_VARIABLE_READ_ONLY,
                               "ckpt_variable_spec"));
    if (spec->flags & CKPT_VARIABLE_RESIZABLE &&
        (spec->kind == CKPT_SHARDED || spec->kind == CKPT_SYNC_ON_READ))
        return ckpt__fail(CKPT_ERR_ARGUMENT, "a %s variable cannot be resizable",
                          ckpt_kind_name(spec->kind));
    return ckpt__shape_check(spec->rank, spec->shape, ckpt_dtype_size(spec->dtype), NULL);
}

static int fill_variable(ckpt_variable *variable, ckpt__fill_fn fill, void *context)
{
    bool *filled;
    CKPT_TRY(CKPT_ALLOC(filled, variable->part_count));
    int status = fill(context, variable, filled);
    free(filled);
    return status;
}

int ckpt__variable_create(const ckpt_variable_spec *spec, const char *name, ckpt__fill_fn fill,
                          void *context, ckpt_variable **out)
{
    ckpt_variable_spec ours;
    CKPT_TRY(CKPT_IMPORT(ckpt_variable_spec, &ours, spec));
    name = name ? name : "Variable";
    CKPT_TRY(ckpt__blame(check_spec(&ours), "%s", name));
    ckpt_variable *variable = ckpt__calloc(1, sizeof *variable + ours.rank * sizeof(int64_t));
    if (!variable)
        return CKPT_ERR_MEMORY;
    *variable = (ckpt_variable){.references = 1,
                                .kind = ours.kind,
                                .aggregation = ours.aggregation,
                                .dtype = ours.dtype,
                                .flags = ours.flags,
                                .devices = ckpt__devices_retain(ours.devices),
                                .rank = ours.rank};
    for (size_t i = 0; i < ours.rank; i++)
        variable->shape[i] = ours.shape[i];
    int status = ckpt__blame(ckpt__variable_add_parts(variable, &ours), "%s", name);
    if (status == CKPT_OK && fill)
        status = fill_variable(variable, fill, context);
    if (status != CKPT_OK)
        ckpt_variable_free(variable);
    *out = status == CKPT_OK ? variable : NULL;
    return status;
}

int ckpt_variable_new(const ckpt_variable_spec *spec, ckpt_variable **out)
{
    CKPT_REQUIRE(spec);
    CKPT_REQUIRE(out);
    return ckpt__variable_create(spec, NULL, NULL, NULL, out);
}

ckpt_variable *ckpt__variable_retain(ckpt_variable *variable)
{
    if (variable)
        variable->references++;
    return variable;
}

void ckpt_variable_free(ckpt_variable *variable)
{
    if (!variable || --variable->references > 0)
        return;
    for (size_t i = 0; i < variable->part_count; i++)
        ckpt__part_clear(&variable->parts[i]);
    free(variable->parts);
    ckpt_devices_free(variable->devices);
    free(variable);
}

uint32_t ckpt__variable_flags(const ckpt_variable *variable)
{
    return variable->flags;
}

ckpt_kind ckpt_variable_kind(const ckpt_variable *variable)
{
    return variable ? variable->kind : CKPT_PLAIN;
}

ckpt_aggregation ckpt_variable_aggregation(const ckpt_variable *variable)
{
    return variable ? variable->aggregation : CKPT_AGGREGATE_NONE;
}

ckpt_dtype ckpt_variable_dtype(const ckpt_variable *variable)
{
    return variable ? variable->dtype : CKPT_DTYPE_NONE;
}

/* A resizable variable has the shape of its first component. */
static bool follows_first_part(const ckpt_variable *variable)
{
    return variable->flags & CKPT_VARIABLE_RESIZABLE && variable->part_count > 0;
}

size_t ckpt_variable_rank(const ckpt_variable *variable)
{
    if (!variable)
        return 0;
    return follows_first_part(variable) ? variable->parts->component.rank : variable->rank;
}

const int64_t *ckpt_variable_shape(const ckpt_variable *variable)
{
    if (!variable)
        return NULL;
    return follows_first_part(variable) ? variable->parts->component.shape : variable->shape;
}

ckpt_devices *ckpt_variable_devices(const ckpt_variable *variable)
{
    return variable ? variable->devices : NULL;
}

size_t ckpt_variable_component_count(const ckpt_variable *variable)
{
    return variable ? variable->part_count : 0;
}

const ckpt_component *ckpt__variable_component(const ckpt_variable *variable, size_t index)
{
    return &variable->parts[index].component;
}

int ckpt_variable_component(const ckpt_variable *variable, size_t index, ckpt_component *out)
{
    CKPT_REQUIRE(variable);
    CKPT_REQUIRE(out);
    if (index >= variable->part_count)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "there is no component %zu among this process's %zu",
                          index, variable->part_count);
    return CKPT_EXPORT(ckpt_component, out, &variable->parts[index].component);
}

void *ckpt_variable_data(const ckpt_variable *variable, size_t index)
{
    return index < ckpt_variable_component_count(variable) ? variable->parts[index].component.data
                                                           : NULL;
}
