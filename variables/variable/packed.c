#include "base/text.h"
#include "variables/variable/variable.h"

#include <ckpt/packed.h>

enum {
    QUOTE_BYTES = 150 + 1
};

/* `values` are what was given where `count` parts are due. */
static int refuse_unpacked(ckpt__values values, size_t count)
{
    char quote[QUOTE_BYTES];
    ckpt__line line;
    CKPT_TRY(ckpt__line_open(&line, quote, sizeof quote));
    for (size_t i = 0; i < values.count && !line.is_cut; i++) {
        ckpt__line_add(&line, i ? ", " : "");
        CKPT_TRY(ckpt__line_add_value(&line, ckpt__values_at(values, i)));
    }
    if (count == 0)
        return ckpt__fail(
            CKPT_ERR_ARGUMENT,
            "a packed value is due, so pack it first with ckpt_variable_pack(); got %s", quote);
    return ckpt__fail(CKPT_ERR_ARGUMENT,
                      "a value for each of %zu replicas is due, so pack that many first "
                      "with ckpt_variable_pack(); got %zu: %s",
                      count, values.count, quote);
}

int ckpt__check_packed(const ckpt_variable *variable, size_t count)
{
    bool has_one_each = variable->kind != CKPT_PLAIN && variable->kind != CKPT_SHARDED;
    if (has_one_each && (count == 0 || count == variable->devices->count))
        return CKPT_OK;
    return refuse_unpacked(ckpt__member_values(ckpt__all_members(variable)),
                           has_one_each ? count : 0);
}

/* The parts of a packed value or handle that is about to be made. */
struct packing {
    ckpt_variable_spec spec;
    size_t count;
    ckpt__value *values;
    ckpt_component *components;
    ckpt_variable *const *lenders; /* NULL for a packed value */
};

static int begin_packing(struct packing *packing, ckpt_devices *devices, const char *name,
                         size_t count)
{
    *packing = (struct packing){
        .spec = {.kind = CKPT_PER_REPLICA, .devices = devices, .name = name}, .count = count};
    if (count == 0)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "there is nothing to pack");
    CKPT_TRY(CKPT_ALLOC(packing->values, count));
    return CKPT_ALLOC(packing->components, count);
}

static int end_packing(struct packing *packing, int status)
{
    free(packing->values);
    free(packing->components);
    return status;
}

static void release_variable(void *variable)
{
    ckpt_variable_free(variable);
}

static int fill_packed(void *context, ckpt_variable *packed, bool *filled)
{
    const struct packing *packing = context;
    packed->is_packed = packing->lenders != NULL;
    packed->release = release_variable;
    for (size_t i = 0; i < packed->part_count; i++) {
        if (packing->lenders)
            packed->parts[i].lender = ckpt__variable_retain(packing->lenders[i]);
        else
            CKPT_TRY(
                ckpt__value_update(&packed->parts[i].value, CKPT__ASSIGN, &packing->values[i]));
        filled[i] = true;
    }
    return CKPT_OK;
}

static int make_packed(struct packing *packing, ckpt_variable **out)
{
    static const int64_t no_axes[1];
    ckpt_variable_spec *spec = &packing->spec;
    const ckpt__value *values = packing->values;
    if (packing->count != spec->devices->local_count)
        return refuse_unpacked((ckpt__values){values, packing->count, sizeof *values},
                               spec->devices->local_count);
    for (size_t i = 0; i < packing->count; i++) {
        if (values[i].dtype != values->dtype)
            return ckpt__fail(CKPT_ERR_DTYPE, "%s and %s cannot be packed together",
                              ckpt_dtype_name(values->dtype), ckpt_dtype_name(values[i].dtype));
        ckpt_component *component = &packing->components[i];
        component->struct_size = sizeof *component;
        component->replica = spec->devices->locals[i];
        component->rank = (uint32_t)values[i].rank;
        component->shape = values[i].shape ? values[i].shape : no_axes;
    }
    spec->dtype = values->dtype;
    spec->rank = (uint32_t)values->rank;
    spec->shape = values->shape;
    spec->components = packing->components;
    spec->component_count = packing->count;
    return ckpt__variable_make_own(spec, fill_packed, packing, out);
}

static int pack_values(struct packing *packing, const ckpt_tensor *values, ckpt_variable **out)
{
    for (size_t i = 0; i < packing->count; i++) {
        const void *tensor = (const char *)values + i * values->struct_size;
        CKPT_TRY(ckpt__value_import(tensor, false, &packing->values[i]));
    }
    packing->spec.flags = CKPT_VARIABLE_NOT_TRAINABLE;
    return make_packed(packing, out);
}

int ckpt_variable_pack(ckpt_devices *devices, const char *name, const ckpt_tensor *values,
                       size_t count, ckpt_variable **out)
{
    CKPT_REQUIRE(devices);
    CKPT_REQUIRE(values);
    CKPT_REQUIRE(out);
    struct packing packing;
    int status = begin_packing(&packing, devices, name, count);
    return end_packing(&packing, status == CKPT_OK ? pack_values(&packing, values, out) : status);
}

static int pack_handles(struct packing *packing, ckpt_variable *const *variables,
                        ckpt_variable **out)
{
    for (size_t i = 0; i < packing->count; i++) {
        ckpt__member *part;
        if (!variables[i] || variables[i]->kind != CKPT_PLAIN)
            return ckpt__fail(CKPT_ERR_ARGUMENT,
                              "only plain variables can be packed into a handle, "
                              "and number %zu is not one",
                              i);
        CKPT_TRY(ckpt__variable_lend(variables[i], 0, &part));
        packing->values[i] = part->value;
        packing->components[i] = part->component;
        packing->spec.flags |= variables[i]->flags & CKPT_VARIABLE_READ_ONLY;
    }
    packing->spec.flags |= ckpt_variable_is_trainable(*variables) ? CKPT_VARIABLE_TRAINABLE
                                                                  : CKPT_VARIABLE_NOT_TRAINABLE;
    packing->lenders = variables;
    return make_packed(packing, out);
}

int ckpt_variable_pack_handles(ckpt_devices *devices, const char *name,
                               ckpt_variable *const *variables, size_t count, ckpt_variable **out)
{
    CKPT_REQUIRE(devices);
    CKPT_REQUIRE(variables);
    CKPT_REQUIRE(out);
    struct packing packing;
    int status = begin_packing(&packing, devices, name, count);
    return end_packing(&packing,
                       status == CKPT_OK ? pack_handles(&packing, variables, out) : status);
}

int ckpt_variable_pack_replica_ids(ckpt_devices *devices, ckpt_variable **out)
{
    CKPT_REQUIRE(devices);
    CKPT_REQUIRE(out);
    ckpt_variable_spec spec = {.kind = CKPT_PER_REPLICA, .dtype = CKPT_INT64, .devices = devices};
    CKPT_TRY(ckpt__variable_make(&spec, "replica_id", out));
    for (size_t i = 0; i < devices->local_count; i++)
        *(int64_t *)(*out)->parts[i].component.data = (int64_t)devices->locals[i];
    return CKPT_OK;
}

bool ckpt_variable_is_packed_handle(const ckpt_variable *variable)
{
    return variable && variable->is_packed;
}

static int name_part(const ckpt_variable *variable, const ckpt__member *part, char **out)
{
    size_t replica = part->component.replica;
    if (variable->kind == CKPT_SHARDED)
        return ckpt__format(out, "%s/part_%zu", variable->name, (size_t)(part - variable->parts));
    if (replica == 0)
        return ckpt__copy_text(out, variable->name);
    return ckpt__format(out, "%s/replica_%zu", variable->name, replica);
}

static int alias_part(ckpt_variable *variable, const ckpt__member *part, ckpt_devices *device,
                      const char *name, ckpt_variable **out)
{
    ckpt_component component = part->component;
    component.replica = 0;
    component.offset = NULL;
    ckpt_variable_spec spec = {.dtype = variable->dtype,
                               .flags = variable->flags & CKPT_VARIABLE_READ_ONLY,
                               .rank = component.rank,
                               .shape = component.shape,
                               .devices = device,
                               .components = &component,
                               .component_count = 1,
                               .constraint = variable->constraint,
                               .constraint_context = variable->constraint_context};
    spec.flags |= ckpt_variable_is_trainable(variable) ? CKPT_VARIABLE_TRAINABLE
                                                       : CKPT_VARIABLE_NOT_TRAINABLE;
    CKPT_TRY(ckpt__variable_make(&spec, name, out));
    (*out)->parts->lender = ckpt__variable_retain(variable);
    (*out)->release = release_variable;
    return CKPT_OK;
}

/* A plain variable on the component's device: a copy, or if `lender` is given, an alias. */
static int single_out(const ckpt_variable *variable, const ckpt__member *part,
                      ckpt_variable *lender, ckpt_variable **out)
{
    ckpt_devices *device;
    char *name = NULL;
    CKPT_TRY(ckpt__devices_single(variable->devices, part->component.replica, &device));
    int status = name_part(variable, part, &name);
    if (status == CKPT_OK)
        status = lender ? alias_part(lender, part, device, name, out)
                        : ckpt__variable_copy_of(&part->value, device, name, out);
    free(name);
    ckpt_devices_free(device);
    return status;
}

int ckpt_variable_unpack(const ckpt_variable *packed, size_t index, ckpt_variable **out)
{
    CKPT_REQUIRE(packed);
    CKPT_REQUIRE(out);
    ckpt__member *part;
    CKPT_TRY(ckpt__variable_member(packed, index, &part));
    return single_out(packed, part, NULL, out);
}

int ckpt_variable_bind(ckpt_variable *variable, size_t index, ckpt_variable **out)
{
    CKPT_REQUIRE(variable);
    CKPT_REQUIRE(out);
    ckpt__member *part;
    CKPT_TRY(ckpt__variable_lend(variable, index, &part));
    if (!variable->is_packed)
        return single_out(variable, part, variable, out);
    *out = ckpt__variable_retain(part->lender);
    return CKPT_OK;
}

int ckpt_variable_common_shape(const ckpt_variable *packed, uint32_t *rank,
                               int64_t shape[CKPT_MAX_RANK])
{
    CKPT_REQUIRE(packed);
    CKPT_REQUIRE(rank);
    CKPT_REQUIRE(shape);
    ckpt__member *first;
    CKPT_TRY(ckpt__variable_member(packed, 0, &first));
    *rank = (uint32_t)first->value.rank;
    for (size_t i = 0; i < packed->part_count; i++) {
        const ckpt__value *value = &packed->parts[i].value;
        if (value->rank != *rank)
            return ckpt__fail(
                CKPT_ERR_SHAPE,
                "%s: its components have no shape in common, since the ranks of %s and %s differ",
                packed->name, ckpt__shape_text(*rank, first->value.shape).text,
                ckpt__shape_text(value->rank, value->shape).text);
        for (size_t axis = 0; axis < *rank; axis++)
            shape[axis] = i == 0 || shape[axis] == value->shape[axis] ? value->shape[axis]
                                                                      : CKPT_UNKNOWN_EXTENT;
    }
    return CKPT_OK;
}

int ckpt_variable_format(const ckpt_variable *variable, char *text, size_t size)
{
    CKPT_REQUIRE(variable);
    ckpt__line line;
    CKPT_TRY(ckpt__line_open(&line, text, size));
    ckpt__line_add(&line, "{");
    for (size_t i = 0; i < variable->part_count && !line.is_cut; i++) {
        ckpt__line_add(&line, i ? ", " : "");
        ckpt__line_add(&line,
                       ckpt_devices_name(variable->devices, variable->parts[i].component.replica));
        ckpt__line_add(&line, ": ");
        CKPT_TRY(ckpt__line_add_value(&line, &variable->parts[i].value));
    }
    ckpt__line_add(&line, "}");
    return CKPT_OK;
}
