/* Assigning, adding and subtracting. */
#include "base/types.h"
#include "variables/replica/launch.h"
#include "variables/variable/variable.h"

#include <ckpt/packed.h>
#include <ckpt/update.h>

static bool is_joint(const ckpt_variable *variable)
{
    return ckpt_in_replica() && variable->aggregation != CKPT_AGGREGATE_NONE &&
           variable->kind != CKPT_SYNC_ON_READ && variable->kind != CKPT_PER_REPLICA;
}

static int check_writable(const ckpt_variable *variable)
{
    if (variable->flags & CKPT_VARIABLE_READ_ONLY)
        return ckpt__fail(CKPT_ERR_STATE, "it is read-only");
    for (size_t i = 0; i < variable->part_count; i++)
        CKPT_TRY(ckpt__value_check_writable(&variable->parts[i].value));
    return CKPT_OK;
}

static int check_fit(const ckpt_variable *variable, ckpt__members parts, const ckpt__value *value)
{
    if (variable->kind == CKPT_SHARDED || parts.count == 0)
        return ckpt__value_check(value, variable->dtype, variable->rank, variable->shape);
    for (size_t i = 0; i < parts.count; i++)
        CKPT_TRY(ckpt__value_check(value, variable->dtype, parts.items[i].value.rank,
                                   parts.items[i].value.shape));
    return CKPT_OK;
}

static int update_shards(ckpt__members shards, ckpt__operation operation, const ckpt__value *whole)
{
    for (const ckpt__member *shard = shards.items; shard < shards.items + shards.count; shard++) {
        int64_t strides[CKPT_MAX_RANK];
        ckpt__value box =
            ckpt__value_box(whole, shard->component.offset, shard->component.shape, strides);
        CKPT_TRY(ckpt__value_update(&shard->value, operation, &box));
    }
    return CKPT_OK;
}

/* The value may be one of the components, so only the first is given it. */
static int replace(ckpt_variable *variable, ckpt__members parts, const ckpt__value *value)
{
    size_t first = (size_t)(parts.items - variable->parts);
    for (size_t i = 0; i < parts.count; i++)
        CKPT_TRY(ckpt__variable_replace(variable, first + i, i == 0 ? value : &parts.items->value));
    return CKPT_OK;
}

/* Dividing the value among the components would lose a remainder, or round. */
static int assign_sum(const ckpt_variable *variable, const ckpt__value *value)
{
    static const char zero[2 * sizeof(double)];
    ckpt__value zeros = ckpt__value_repeat(value, zero);
    for (size_t i = 0; i < variable->part_count; i++) {
        const ckpt__member *part = &variable->parts[i];
        CKPT_TRY(ckpt__value_update(&part->value, CKPT__ASSIGN,
                                    part->component.replica == 0 ? value : &zeros));
    }
    return CKPT_OK;
}

static int update_parts(ckpt_variable *variable, ckpt__members parts, ckpt__operation operation,
                        const ckpt__value *value)
{
    int status = check_fit(variable, parts, value);
    if (status == CKPT_ERR_SHAPE && operation == CKPT__ASSIGN &&
        variable->flags & CKPT_VARIABLE_RESIZABLE)
        return replace(variable, parts, value);
    CKPT_TRY(status);
    if (variable->kind == CKPT_SHARDED)
        return update_shards(parts, operation, value);
    if (variable->kind == CKPT_SYNC_ON_READ && variable->aggregation == CKPT_AGGREGATE_SUM &&
        !ckpt_in_replica())
        return operation == CKPT__ASSIGN
                   ? assign_sum(variable, value)
                   : ckpt__fail(CKPT_ERR_STATE,
                                "only a replica can add to or subtract from a sync-on-read sum");
    ckpt__transfer transfer = {.dtype = value->dtype,
                               .count = value->count,
                               .sources = ckpt__one_value(value),
                               .targets = ckpt__member_values(parts),
                               .operation = operation};
    return ckpt__transfer_range(&transfer, 0, transfer.count);
}

static int lead_update(ckpt__launch *launch)
{
    const ckpt__call *call = &launch->slots->call;
    ckpt__members parts = ckpt__all_members(call->variable);
    ckpt__operation operation = call->signature.call - CKPT__CALL_ASSIGN;
    if (call->variable->kind != CKPT_SHARDED)
        return ckpt__launch_aggregate(launch, operation, ckpt__member_values(parts));
    const ckpt__value *like = &call->value;
    CKPT_TRY(ckpt__scratch_reserve(&launch->scratch, like->count * ckpt_dtype_size(like->dtype)));
    ckpt__value whole =
        ckpt__value_over(like->dtype, like->rank, like->shape, launch->scratch.bytes, NULL);
    CKPT_TRY(ckpt__launch_aggregate(launch, CKPT__ASSIGN, ckpt__one_value(&whole)));
    return update_shards(parts, operation, &whole);
}

_Static_assert(CKPT__CALL_ASSIGN + CKPT__ADD == CKPT__CALL_ADD &&
                   CKPT__CALL_ASSIGN + CKPT__SUBTRACT == CKPT__CALL_SUBTRACT,
               "calls and operations are in one order");

static int update_alone(ckpt_variable *variable, ckpt__operation operation,
                        const ckpt__value *value)
{
    ckpt__members parts = ckpt__all_members(variable);
    if (ckpt_in_replica() || variable->kind == CKPT_PER_REPLICA)
        CKPT_TRY(ckpt__variable_current(variable, &parts));
    ckpt__variable_take_turn(variable);
    int status = update_parts(variable, parts, operation, value);
    ckpt__variable_end_turn(variable);
    return status;
}

static int prepare(const ckpt_variable *variable, ckpt__operation operation,
                   const ckpt_tensor *tensor, ckpt__value *value)
{
    CKPT_TRY(check_writable(variable));
    if (operation != CKPT__ASSIGN && !ckpt__dtype_has_arithmetic(variable->dtype))
        return ckpt__fail(CKPT_ERR_DTYPE, "%s has no arithmetic", ckpt_dtype_name(variable->dtype));
    CKPT_TRY(ckpt__value_import(tensor, false, value));
    if (!is_joint(variable))
        return CKPT_OK;
    CKPT_TRY(ckpt__variable_check_reach(variable, ckpt__here()->devices));
    return check_fit(variable, ckpt__all_members(variable), value);
}

static int update(ckpt_variable *variable, ckpt__operation operation, const ckpt_tensor *tensor)
{
    ckpt__call call = {.variable = variable, .lead = lead_update};
    CKPT_TRY(ckpt__prefix_error(prepare(variable, operation, tensor, &call.value), "%s",
                                variable->name));
    if (!is_joint(variable))
        return ckpt__prefix_error(update_alone(variable, operation, &call.value), "%s",
                                  variable->name);
    call.signature = (ckpt__call_signature){.call = CKPT__CALL_ASSIGN + operation,
                                            .dtype = variable->dtype,
                                            .aggregation = variable->aggregation,
                                            .count = call.value.count,
                                            .detail = ckpt__variable_digest(variable)};
    return ckpt__launch_join(&call);
}

int ckpt_variable_assign(ckpt_variable *variable, const ckpt_tensor *value)
{
    CKPT_REQUIRE(variable);
    return update(variable, CKPT__ASSIGN, value);
}

static int check_counterpart(const ckpt_variable *variable, const ckpt_variable *packed,
                             size_t index)
{
    const ckpt__value *from = &packed->parts[index].value;
    const ckpt__value *like =
        variable->flags & CKPT_VARIABLE_RESIZABLE ? from : &variable->parts[index].value;
    if (variable->parts[index].component.replica != packed->parts[index].component.replica)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "its value is in another process");
    for (size_t i = 0; (variable->is_packed || packed->is_packed) && i < index; i++)
        if (from->data && from->count > 0 && from->data == variable->parts[i].value.data)
            return ckpt__fail(
                CKPT_ERR_ARGUMENT,
                "its value is component %zu, which would be overwritten first; pack a copy", i);
    return ckpt__value_check(from, variable->dtype, like->rank, like->shape);
}

static int assign_packed(ckpt_variable *variable, const ckpt_variable *packed)
{
    if (ckpt_in_replica())
        return ckpt__fail(CKPT_ERR_STATE,
                          "a replica cannot assign to all components; use ckpt_variable_assign()");
    if (variable->kind == CKPT_PLAIN || variable->kind == CKPT_SHARDED)
        return ckpt__fail(CKPT_ERR_ARGUMENT,
                          "a %s variable has one value; use ckpt_variable_assign()",
                          ckpt_kind_name(variable->kind));
    CKPT_TRY(check_writable(variable));
    CKPT_TRY(ckpt__check_packed(packed, ckpt_devices_count(variable->devices)));
    if (packed->part_count != variable->part_count)
        return ckpt__fail(CKPT_ERR_ARGUMENT,
                          "it has %zu components in this process, but the packed value has %zu",
                          variable->part_count, packed->part_count);
    for (size_t i = 0; i < variable->part_count; i++)
        CKPT_TRY(ckpt__prefix_error(check_counterpart(variable, packed, i), "component %zu", i));
    for (size_t i = 0; i < variable->part_count; i++) {
        const ckpt__value *from = &packed->parts[i].value, *to = &variable->parts[i].value;
        CKPT_TRY(ckpt__shape_equal(from->rank, from->shape, to->rank, to->shape)
                     ? ckpt__value_update(to, CKPT__ASSIGN, from)
                     : ckpt__variable_replace(variable, i, from));
    }
    return CKPT_OK;
}

int ckpt_variable_assign_packed(ckpt_variable *variable, const ckpt_variable *packed)
{
    CKPT_REQUIRE(variable);
    CKPT_REQUIRE(packed);
    return ckpt__prefix_error(assign_packed(variable, packed), "%s", variable->name);
}

int ckpt_variable_add(ckpt_variable *variable, const ckpt_tensor *value)
{
    CKPT_REQUIRE(variable);
    return update(variable, CKPT__ADD, value);
}

int ckpt_variable_subtract(ckpt_variable *variable, const ckpt_tensor *value)
{
    CKPT_REQUIRE(variable);
    return update(variable, CKPT__SUBTRACT, value);
}

static int visit(ckpt_variable *variable, ckpt_component_fn function, void *context)
{
    ckpt__members parts = ckpt__all_members(variable);
    int status = ckpt_in_replica() ? ckpt__variable_current(variable, &parts) : CKPT_OK;
    ckpt__variable_take_turn(variable);
    for (size_t i = 0; status == CKPT_OK && i < parts.count; i++)
        status = ckpt__member_visit(&parts.items[i], function, context);
    ckpt__variable_end_turn(variable);
    return ckpt__prefix_error(status, "%s", variable->name);
}

static int lead_visit(ckpt__launch *launch)
{
    const ckpt__call *call = &launch->slots->call;
    CKPT_TRY(ckpt__launch_meet(launch));
    return visit(call->variable, call->function, call->argument);
}

int ckpt_variable_update(ckpt_variable *variable, ckpt_component_fn function, void *context)
{
    CKPT_REQUIRE(variable);
    CKPT_REQUIRE(function);
    CKPT_TRY(ckpt__prefix_error(check_writable(variable), "%s", variable->name));
    if (variable->kind != CKPT_PLAIN || !is_joint(variable))
        return visit(variable, function, context);
    CKPT_TRY(ckpt__prefix_error(ckpt__variable_check_reach(variable, ckpt__here()->devices), "%s",
                                variable->name));
    return ckpt__launch_join(&(ckpt__call){
        .signature = {.call = CKPT__CALL_UPDATE, .detail = ckpt__variable_digest(variable)},
        .variable = variable,
        .lead = lead_visit,
        .function = function,
        .argument = context});
}

int ckpt_variable_constrain(ckpt_variable *variable)
{
    CKPT_REQUIRE(variable);
    if (!variable->constraint)
        return CKPT_OK;
    return ckpt_variable_update(variable, variable->constraint, variable->constraint_context);
}
