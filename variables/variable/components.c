/* Laying out a variable's components, and their memory. */
#include "base/box.h"
#include "base/memory.h"
#include "variables/variable/variable.h"

#include <inttypes.h>
#include <string.h>

enum {
    ALIGNMENT = 64
};

void ckpt__member_clear(ckpt__member *part)
{
    free(part->numbers);
    free(part->allocation);
    *part = (ckpt__member){0};
}

/* calloc() leaves large blocks untouched, so memory that a restore fills is written only once. */
static int allocate(ckpt__member *part, uint64_t bytes)
{
    if (!(part->allocation = ckpt__calloc(bytes + ALIGNMENT, 1)))
        return CKPT_ERR_MEMORY;
    part->component.data = (char *)part->allocation + -(uintptr_t)part->allocation % ALIGNMENT;
    return CKPT_OK;
}

/* Copies what `given` points to, and fills in its defaults. */
static int make_part(ckpt__member *part, const ckpt_component *given, ckpt_dtype dtype)
{
    size_t rank = given->rank;
    uint64_t bytes;
    CKPT_TRY(ckpt__shape_check(rank, given->shape, ckpt_dtype_size(dtype), &bytes));
    CKPT_TRY(CKPT_ALLOC(part->numbers, 3 * rank));
    int64_t *shape = part->numbers, *offset = shape + rank, *strides = offset + rank;
    ckpt__dense_strides(rank, given->shape, ckpt_dtype_size(dtype), strides);
    for (size_t i = 0; i < rank; i++) {
        shape[i] = given->shape[i];
        offset[i] = given->offset ? given->offset[i] : 0;
        strides[i] = given->strides && given->data ? given->strides[i] : strides[i];
    }
    part->component = *given;
    part->component.struct_size = sizeof part->component;
    part->component.shape = shape;
    part->component.offset = offset;
    part->component.strides = strides;
    if (!given->data && !given->read)
        CKPT_TRY(allocate(part, bytes));
    part->value = ckpt__value_over(dtype, rank, shape, part->component.data, strides);
    part->value.read = given->read;
    part->value.write = given->write;
    part->value.context = given->context;
    return CKPT_OK;
}

static int remake(ckpt_variable *variable, size_t index, size_t rank, const int64_t *shape,
                  const ckpt__value *value)
{
    if (!(variable->flags & CKPT_VARIABLE_RESIZABLE))
        return ckpt__fail(CKPT_ERR_STATE, "the variable is not resizable");
    ckpt__member *part = &variable->parts[index], resized = {0};
    ckpt_component wanted = {
        .replica = part->component.replica, .rank = (uint32_t)rank, .shape = shape};
    int status = make_part(&resized, &wanted, variable->dtype);
    if (status == CKPT_OK && value)
        status = ckpt__value_update(&resized.value, CKPT__ASSIGN, value);
    ckpt__member_clear(status == CKPT_OK ? part : &resized);
    if (status == CKPT_OK)
        *part = resized;
    return status;
}

int ckpt__variable_resize(ckpt_variable *variable, size_t index, size_t rank, const int64_t *shape)
{
    return remake(variable, index, rank, shape, NULL);
}

int ckpt__variable_replace(ckpt_variable *variable, size_t index, const ckpt__value *value)
{
    return remake(variable, index, value->rank, value->shape, value);
}

static int visit_copy(const ckpt__member *part, ckpt_tensor *tensor, ckpt_component_fn function,
                      void *context)
{
    CKPT_TRY(ckpt__value_get(&part->value, 0, part->value.count, tensor->data));
    CKPT_TRY(CKPT_CALLBACK("the callback", function(context, tensor, part->component.offset,
                                                    part->component.replica)));
    return ckpt__value_put(&part->value, 0, part->value.count, tensor->data);
}

int ckpt__member_visit(const ckpt__member *part, ckpt_component_fn function, void *context)
{
    ckpt_tensor tensor = ckpt__value_tensor(&part->value);
    if (!part->value.read)
        return CKPT_CALLBACK("the callback", function(context, &tensor, part->component.offset,
                                                      part->component.replica));
    void *copy = tensor.data = ckpt__calloc(part->value.count, ckpt_dtype_size(tensor.dtype));
    int status = copy ? visit_copy(part, &tensor, function, context) : CKPT_ERR_MEMORY;
    free(copy);
    return status;
}

static size_t replica_count(const ckpt_variable *variable)
{
    return variable->kind == CKPT_PLAIN ? 1 : ckpt_devices_count(variable->devices);
}

static size_t local_count(const ckpt_variable *variable)
{
    return variable->kind == CKPT_PLAIN ? ckpt__replica_is_local(variable->devices, 0)
                                        : variable->devices->local_count;
}

static int reserve_parts(ckpt_variable *variable, size_t count)
{
    CKPT_TRY(CKPT_ALLOC(variable->parts, count));
    variable->part_count = count;
    return CKPT_OK;
}

static int add_default_parts(ckpt_variable *variable, size_t axis)
{
    bool is_sharded = variable->kind == CKPT_SHARDED;
    if (is_sharded && axis >= variable->rank)
        return ckpt__fail(CKPT_ERR_SHAPE, "the shape %s has no axis %zu to split",
                          ckpt__shape_text(variable->rank, variable->shape).text, axis);
    CKPT_TRY(reserve_parts(variable, local_count(variable)));
    variable->is_tiled = is_sharded;
    ckpt__box box;
    ckpt__box_set(&box, variable->rank, NULL, variable->shape);
    for (size_t i = 0; i < variable->part_count; i++) {
        ckpt_component wanted = {.replica = variable->devices->locals[i],
                                 .rank = (uint32_t)box.rank,
                                 .shape = box.shape,
                                 .offset = box.offset};
        if (is_sharded)
            ckpt__split_evenly(variable->shape[axis], replica_count(variable), wanted.replica,
                               &box.offset[axis], &box.shape[axis]);
        CKPT_TRY(make_part(&variable->parts[i], &wanted, variable->dtype));
    }
    return CKPT_OK;
}

static int check_memory(const ckpt_variable *variable, const ckpt_component *given)
{
    bool has_callbacks = given->read || given->write;
    if (given->data && has_callbacks)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "it has both data and callbacks");
    if (has_callbacks &&
        (!given->read || (!given->write && !(variable->flags & CKPT_VARIABLE_READ_ONLY))))
        return ckpt__fail(CKPT_ERR_ARGUMENT,
                          "it needs a read callback, and a write callback unless it is read-only");
    if ((given->data || has_callbacks) && variable->flags & CKPT_VARIABLE_RESIZABLE)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "a resizable variable cannot borrow memory");
    return CKPT_OK;
}

static int check_place(const ckpt_variable *variable, const ckpt_component *part)
{
    if (part->replica >= replica_count(variable))
        return ckpt__fail(CKPT_ERR_ARGUMENT, "there is no replica %" PRIu64 " among %zu",
                          part->replica, replica_count(variable));
    if (!ckpt__replica_is_local(variable->devices, part->replica))
        return ckpt__fail(CKPT_ERR_ARGUMENT, "replica %" PRIu64 " is in another process",
                          part->replica);
    if (variable->kind == CKPT_SHARDED && part->rank == variable->rank) {
        ckpt__box box;
        ckpt__box_set(&box, part->rank, part->offset, part->shape);
        return ckpt__box_check(&box, variable->shape);
    }
    bool may_differ =
        variable->kind == CKPT_PER_REPLICA || variable->flags & CKPT_VARIABLE_RESIZABLE;
    if (!may_differ && !ckpt__shape_equal(part->rank, part->shape, variable->rank, variable->shape))
        return ckpt__fail(CKPT_ERR_SHAPE, "its shape %s does not fit the variable's, %s",
                          ckpt__shape_text(part->rank, part->shape).text,
                          ckpt__shape_text(variable->rank, variable->shape).text);
    for (size_t i = 0; i < part->rank; i++)
        if (part->offset[i] != 0)
            return ckpt__fail(CKPT_ERR_ARGUMENT, "only a shard has an offset");
    return CKPT_OK;
}

static int add_given_part(const ckpt_variable *variable, ckpt__member *part, const void *theirs)
{
    ckpt_component given;
    CKPT_TRY(CKPT_IMPORT(ckpt_component, &given, theirs));
    CKPT_TRY(ckpt__check_reserved(given.reserved, "ckpt_component"));
    if (!given.shape) {
        given.rank = (uint32_t)variable->rank;
        given.shape = variable->shape;
    }
    CKPT_TRY(check_memory(variable, &given));
    CKPT_TRY(make_part(part, &given, variable->dtype));
    CKPT_TRY(check_place(variable, &part->component));
    return ckpt__member_locate(variable, part);
}

/* A counting sort, which is stable. */
static int order_by_replica(ckpt_variable *variable)
{
    size_t count = variable->part_count, sorted = 1;
    const ckpt__member *parts = variable->parts;
    while (sorted < count && parts[sorted - 1].component.replica <= parts[sorted].component.replica)
        sorted++;
    if (sorted >= count)
        return CKPT_OK;
    size_t *starts;
    ckpt__member *ordered;
    CKPT_TRY(CKPT_ALLOC(starts, replica_count(variable) + 1));
    int status = CKPT_ALLOC(ordered, count);
    if (status == CKPT_OK) {
        for (size_t i = 0; i < count; i++)
            starts[parts[i].component.replica + 1]++;
        for (size_t i = 1; i < replica_count(variable); i++)
            starts[i] += starts[i - 1];
        for (size_t i = 0; i < count; i++)
            ordered[starts[parts[i].component.replica]++] = parts[i];
        free(variable->parts);
        variable->parts = ordered;
    }
    free(starts);
    return status;
}

static int check_one_each(const ckpt_variable *variable)
{
    if (variable->part_count != local_count(variable))
        return ckpt__fail(CKPT_ERR_ARGUMENT, "%zu components were given for %zu replicas",
                          variable->part_count, local_count(variable));
    for (size_t i = 1; i < variable->part_count; i++)
        if (variable->parts[i].component.replica == variable->parts[i - 1].component.replica)
            return ckpt__fail(CKPT_ERR_ARGUMENT, "two components are for replica %" PRIu64,
                              variable->parts[i].component.replica);
    return CKPT_OK;
}

int ckpt__variable_add_parts(ckpt_variable *variable, const ckpt_variable_spec *spec)
{
    if (!spec->components && spec->component_count > 0)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "component_count is set, but components is NULL");
    if (!spec->components)
        return add_default_parts(variable, spec->shard_axis);
    if (spec->component_count > CKPT_MAX_COMPONENTS)
        return ckpt__fail(CKPT_ERR_LIMIT, "%" PRIu64 " components; the limit is %d",
                          spec->component_count, CKPT_MAX_COMPONENTS);
    CKPT_TRY(reserve_parts(variable, spec->component_count));
    for (size_t i = 0; i < variable->part_count; i++) {
        const char *theirs = (const char *)spec->components + i * spec->components->struct_size;
        CKPT_TRY(ckpt__prefix_error(add_given_part(variable, &variable->parts[i], theirs),
                                    "component %zu", i));
    }
    CKPT_TRY(order_by_replica(variable));
    return variable->kind == CKPT_SHARDED ? CKPT_OK : check_one_each(variable);
}
