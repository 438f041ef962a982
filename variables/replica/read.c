/* Reading and reducing variables. A function that is given a status is collective on a list that
 * spans processes, and takes this rank's failure to the others. */
#include "base/tiling.h"
#include "variables/group/group.h"
#include "variables/replica/exchange.h"
#include "variables/replica/launch.h"
#include "variables/variable/variable.h"

#include <ckpt/packed.h>
#include <ckpt/update.h>
#include <string.h>

static int read_part(const ckpt__member *part, const ckpt__value *out)
{
    CKPT_TRY(ckpt__value_check(out, part->value.dtype, part->value.rank, part->value.shape));
    return ckpt__value_update(out, CKPT__ASSIGN, &part->value);
}

static int read_current(ckpt_variable *variable, const ckpt__value *out)
{
    ckpt__members parts;
    int status = ckpt__variable_current(variable, &parts);
    if (status != CKPT_OK && variable->kind == CKPT_MIRRORED && variable->part_count > 0)
        parts = ckpt__all_members(variable);
    else
        CKPT_TRY(status);
    ckpt__variable_take_turn(variable);
    status = read_part(parts.items, out);
    ckpt__variable_end_turn(variable);
    return status;
}

static int check_reducible(const ckpt_variable *variable, ckpt_aggregation aggregation,
                           const ckpt__value *out)
{
    CKPT_TRY(ckpt__check_reduction(aggregation, variable->dtype));
    CKPT_TRY(ckpt__value_check(out, variable->dtype, out->rank, out->shape));
    for (size_t i = 0; i < variable->part_count; i++) {
        const ckpt__member *part = &variable->parts[i];
        if (aggregation != CKPT_AGGREGATE_FIRST || part->component.replica == 0)
            CKPT_TRY(ckpt__value_check(out, variable->dtype, part->value.rank, part->value.shape));
    }
    return CKPT_OK;
}

static int reduce(const ckpt_variable *variable, int status, ckpt_aggregation aggregation,
                  const ckpt__value *out)
{
    const ckpt_devices *devices = variable->devices;
    status = status == CKPT_OK ? check_reducible(variable, aggregation, out) : status;
    ckpt__transfer transfer = {.dtype = variable->dtype,
                               .count = out->count,
                               .aggregation = aggregation,
                               .sources = ckpt__member_values(ckpt__all_members(variable)),
                               .targets = ckpt__one_value(out)};
    if (!ckpt__devices_are_spread(devices))
        return status == CKPT_OK ? ckpt__transfer_range(&transfer, 0, transfer.count) : status;
    ckpt__call_signature signature = {.call = CKPT__CALL_REDUCE,
                                      .root = devices->replicas->rank,
                                      .detail = ckpt__digest_shape(0, out->rank, out->shape)};
    return ckpt__exchange_confirmed(devices, status, signature, &transfer);
}

/* Shards are checked the first time that they are put together. */
struct gathering {
    ckpt_variable *variable;
    const ckpt__value *out;
    CKPT_VECTOR(ckpt__region) boxes;
    ckpt__arena arena;
};

static int note_box(struct gathering *gathering, const int64_t *offset, const int64_t *shape)
{
    size_t rank = gathering->variable->rank;
    if (gathering->variable->is_tiled || ckpt__shape_elements(rank, shape) == 0)
        return CKPT_OK;
    ckpt__region box = {rank, ckpt__arena_copy(&gathering->arena, offset, rank * sizeof *offset),
                        ckpt__arena_copy(&gathering->arena, shape, rank * sizeof *shape)};
    return box.offset && box.shape ? CKPT_PUSH(&gathering->boxes, box) : CKPT_ERR_MEMORY;
}

static int compare_boxes(const void *a, const void *b)
{
    return ckpt__region_compare(a, b);
}

static int check_boxes(struct gathering *gathering)
{
    ckpt_variable *variable = gathering->variable;
    ckpt__region *boxes = gathering->boxes.items;
    if (variable->is_tiled || gathering->out->count == 0)
        return CKPT_OK;
    size_t distinct = 0;
    ckpt__sort(boxes, gathering->boxes.count, sizeof *boxes, compare_boxes);
    for (size_t i = 0; i < gathering->boxes.count; i++)
        if (distinct == 0 || ckpt__region_compare(&boxes[distinct - 1], &boxes[i]) != 0)
            boxes[distinct++] = boxes[i];
    CKPT_TRY(ckpt__check_tiling(variable->rank, variable->shape, boxes, distinct));
    variable->is_tiled = true;
    return CKPT_OK;
}

static int gather_here(struct gathering *gathering)
{
    ckpt__members shards = ckpt__all_members(gathering->variable);
    for (size_t i = 0; i < shards.count; i++)
        CKPT_TRY(
            note_box(gathering, shards.items[i].component.offset, shards.items[i].component.shape));
    CKPT_TRY(check_boxes(gathering));
    for (size_t i = 0; i < shards.count; i++) {
        const ckpt_component *shard = &shards.items[i].component;
        int64_t strides[CKPT_MAX_RANK];
        ckpt__value box = ckpt__value_box(gathering->out, shard->offset, shard->shape, strides);
        CKPT_TRY(read_part(&shards.items[i], &box));
    }
    return CKPT_OK;
}

/* `source` matters only on rank `root`. */
static int receive(const ckpt_variable *variable, int status, uint32_t root,
                   const ckpt__value *source, const ckpt__value *target)
{
    ckpt__call_signature signature = {
        .call = CKPT__CALL_READ, .root = root, .detail = ckpt__variable_digest(variable)};
    ckpt__transfer transfer = {.dtype = target->dtype,
                               .count = target->count,
                               .aggregation = CKPT_AGGREGATE_FIRST,
                               .sources = ckpt__one_value(source),
                               .targets = ckpt__one_value(target)};
    return ckpt__exchange_confirmed(variable->devices, status, signature, &transfer);
}

static int receive_numbers(const ckpt_variable *variable, uint32_t root, int64_t *numbers,
                           size_t count)
{
    int64_t length = (int64_t)count;
    ckpt__value value = ckpt__value_over(CKPT_INT64, 1, &length, numbers, NULL);
    return receive(variable, CKPT_OK, root, &value, &value);
}

/* `shard` is NULL on all ranks but `root`. */
static int receive_shard(struct gathering *gathering, uint32_t root, const ckpt__member *shard)
{
    const ckpt_variable *variable = gathering->variable;
    int64_t offset[2 * CKPT_MAX_RANK] = {0}, *shape = offset + variable->rank,
                       strides[CKPT_MAX_RANK];
    if (shard) {
        memcpy(offset, shard->component.offset, variable->rank * sizeof *offset);
        memcpy(shape, shard->component.shape, variable->rank * sizeof *shape);
    }
    CKPT_TRY(receive_numbers(variable, root, offset, 2 * variable->rank));
    ckpt__value box = ckpt__value_box(gathering->out, offset, shape, strides);
    return receive(variable, note_box(gathering, offset, shape), root, shard ? &shard->value : NULL,
                   &box);
}

static int gather_everywhere(struct gathering *gathering, int status)
{
    const ckpt_variable *variable = gathering->variable;
    ckpt_group *group = variable->devices->group;
    ckpt__call_signature signature = {.call = CKPT__CALL_READ};
    CKPT_TRY(ckpt__group_meet(group, status, &signature));
    for (uint32_t root = 0; root < ckpt_group_size(group); root++) {
        int64_t count = variable->devices->slot_counts[root] ? (int64_t)variable->part_count : 0;
        if (variable->devices->slot_counts[root])
            CKPT_TRY(receive_numbers(variable, root, &count, 1));
        for (int64_t i = 0; i < count; i++)
            CKPT_TRY(receive_shard(gathering, root,
                                   root == ckpt_group_rank(group) ? &variable->parts[i] : NULL));
    }
    return ckpt__group_meet(group, check_boxes(gathering), &signature);
}

/* The value of a plain or sharded variable, from other processes too if `everywhere`. */
static int read_whole(ckpt_variable *variable, int status, bool everywhere, const ckpt__value *out)
{
    if (variable->kind == CKPT_PLAIN && everywhere)
        return reduce(variable, status, CKPT_AGGREGATE_FIRST, out);
    if (variable->kind == CKPT_PLAIN)
        return status == CKPT_OK ? read_current(variable, out) : status;
    struct gathering gathering = {.variable = variable, .out = out};
    if (status == CKPT_OK)
        status = ckpt__value_check(out, variable->dtype, variable->rank, variable->shape);
    if (everywhere)
        status = gather_everywhere(&gathering, status);
    else if (status == CKPT_OK)
        status = gather_here(&gathering);
    CKPT_CLEAR(&gathering.boxes);
    ckpt__arena_clear(&gathering.arena);
    return status;
}

static int lead_read(ckpt__launch *launch)
{
    const ckpt__call *call = &launch->slots->call;
    ckpt_variable *variable = call->variable;
    bool everywhere = ckpt__devices_are_spread(variable->devices) &&
                      variable->devices->group == launch->devices->group;
    CKPT_TRY(ckpt__prefix_error(read_whole(variable, CKPT_OK, everywhere, &call->out), "%s",
                                variable->name));
    ckpt__transfer transfer = {.dtype = variable->dtype,
                               .count = call->out.count,
                               .sources = ckpt__one_value(&call->out),
                               .targets = CKPT__SLOT_VALUES(launch, out)};
    return ckpt__launch_transfer(launch, &transfer);
}

static int check_joint_read(const ckpt_variable *variable, const ckpt__value *out)
{
    CKPT_TRY(ckpt__variable_check_reach(variable, ckpt__here()->devices));
    return ckpt__value_check(out, variable->dtype, ckpt_variable_rank(variable),
                             ckpt_variable_shape(variable));
}

static int read_alone(ckpt_variable *variable, int status, const ckpt__value *out)
{
    if (variable->kind == CKPT_PLAIN || variable->kind == CKPT_SHARDED)
        return read_whole(variable, status, ckpt__devices_are_spread(variable->devices), out);
    if (variable->kind != CKPT_SYNC_ON_READ || ckpt_in_replica())
        return status == CKPT_OK ? read_current(variable, out) : status;
    if (status == CKPT_OK && variable->aggregation == CKPT_AGGREGATE_NONE)
        status = ckpt__fail(CKPT_ERR_STATE, "it has no aggregation, so only a replica can read it");
    return reduce(variable, status, variable->aggregation, out);
}

int ckpt_variable_read(ckpt_variable *variable, const ckpt_tensor *out)
{
    CKPT_REQUIRE(variable);
    ckpt__call call = {.signature.call = CKPT__CALL_READ, .variable = variable, .lead = lead_read};
    int status = ckpt__value_import(out, true, &call.out);
    bool is_joint = variable->kind == CKPT_SHARDED ||
                    (variable->kind == CKPT_PLAIN && ckpt__devices_are_spread(variable->devices));
    if (!is_joint || !ckpt_in_replica())
        return ckpt__prefix_error(read_alone(variable, status, &call.out), "%s", variable->name);
    status = status == CKPT_OK ? check_joint_read(variable, &call.out) : status;
    CKPT_TRY(ckpt__prefix_error(status, "%s", variable->name));
    return ckpt__launch_join(&call);
}

int ckpt_variable_reduce(ckpt_variable *packed, ckpt_aggregation aggregation,
                         const ckpt_tensor *out)
{
    CKPT_REQUIRE(packed);
    if (ckpt_in_replica())
        return ckpt__fail(CKPT_ERR_STATE, "a replica cannot reduce a packed value; use "
                                          "ckpt_all_reduce(), or a merge call");
    CKPT_TRY(ckpt__check_packed(packed, 0));
    ckpt__value value = {0};
    int status = ckpt__value_import(out, true, &value);
    return ckpt__prefix_error(reduce(packed, status, aggregation, &value), "%s", packed->name);
}
