#include "libckpt/restore/fill.h"

#include "libckpt/read/selection.h"
#include "variables/variable/access.h"

/* One live component to fill. */
struct ckpt__slot {
    ckpt__target target;
    ckpt__claim *claim;
    size_t index;
    ckpt__part from;
    bool zero, resize;
    const int64_t *extent; /* of its part that is made zero; NULL: all */
};

static int check_variable(const ckpt_restore *restore, const ckpt_variable *variable,
                          const ckpt__entry *stored)
{
    ckpt_dtype dtype = ckpt_variable_dtype(variable);
    if (ckpt__variable_flags(variable) & CKPT_VARIABLE_READ_ONLY)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the variable is read-only");
    if (dtype == stored->dtype)
        return CKPT_OK;
    if (!(restore->flags & CKPT_RESTORE_CAST))
        return ckpt__fail(CKPT_ERR_DTYPE, "stored as %s, but the variable is %s; ask for a cast",
                          ckpt_dtype_name(stored->dtype), ckpt_dtype_name(dtype));
    return ckpt_cast(NULL, dtype, NULL, stored->dtype, 0);
}

/* Cuts a component's box down to what is stored. What remains starts where the component does. */
static int keep_overlap(ckpt__box *box, const ckpt__box *stored)
{
    if (box->rank != stored->rank)
        return ckpt__fail(CKPT_ERR_SHAPE,
                          "stored with %zu axes, but the variable has %zu, so they have no overlap",
                          stored->rank, box->rank);
    for (size_t axis = 0; axis < box->rank; axis++) {
        box->offset[axis] = CKPT_MIN(box->offset[axis], stored->shape[axis]);
        box->shape[axis] = CKPT_MIN(box->shape[axis], stored->shape[axis] - box->offset[axis]);
    }
    return CKPT_OK;
}

/* The box of the stored value or component that a live component gets. */
static int choose_box(struct ckpt__slot *slot, ckpt__box *box)
{
    const ckpt_variable *variable = slot->claim->variable;
    const ckpt_component *component = ckpt__variable_component(variable, slot->index);
    bool sharded = ckpt_variable_kind(variable) == CKPT_SHARDED;
    size_t rank = component->rank;
    const int64_t *shape = sharded ? ckpt_variable_shape(variable) : component->shape;
    ckpt__box stored;
    ckpt__entry_box(ckpt__part_entry(slot->from), slot->from.component, &stored);
    if (slot->claim->mismatched) {
        ckpt__box_set(box, rank, sharded ? component->offset : NULL, component->shape);
        return keep_overlap(box, &stored);
    }
    slot->resize = !ckpt__shape_equal(stored.rank, stored.shape, rank, shape);
    if (slot->resize && !(ckpt__variable_flags(variable) & CKPT_VARIABLE_RESIZABLE))
        return ckpt__fail(CKPT_ERR_SHAPE, "stored with shape %s, but the variable has %s",
                          ckpt__shape_text(stored.rank, stored.shape).text,
                          ckpt__shape_text(rank, shape).text);
    ckpt__box_set(box, stored.rank, sharded ? component->offset : NULL,
                  sharded ? component->shape : stored.shape);
    return CKPT_OK;
}

static int add_slot(ckpt__filling *filling, ckpt__claim *claim, size_t index, ckpt__part from,
                    bool zero)
{
    struct ckpt__slot *slot;
    ckpt__box box = {0};
    const ckpt_component *component = ckpt__variable_component(claim->variable, index);
    if (component->read && !component->write)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "%s: it has no callback to write it", claim->name);
    ckpt__array memory = {component->data, ckpt_variable_dtype(claim->variable),
                          component->strides};
    CKPT_TRY(ckpt__prefix_error(
        ckpt__array_check_writable(memory, component->rank, component->shape), "%s", claim->name));
    CKPT_TRY(CKPT_ARENA_ALLOC(&filling->engine.arena, slot, 1));
    *slot = (struct ckpt__slot){.claim = claim, .index = index, .from = from, .zero = zero};
    CKPT_TRY(ckpt__prefix_error(choose_box(slot, &box), "%s", claim->name));
    if (component->accelerator)
        CKPT_TRY(ckpt__prefix_error(
            ckpt__variable_connect(claim->variable, index, &filling->bus, &slot->target.port), "%s",
            claim->name));
    if (claim->mismatched && zero) {
        slot->extent = box.shape;
        CKPT_TRY(ckpt__arena_numbers(&filling->engine.arena, box.rank, &slot->extent));
    }
    CKPT_TRY(CKPT_PUSH(&filling->slots, slot));
    return zero ? CKPT_OK
                : ckpt__engine_add(&filling->engine, ckpt__part_unselected(from), &box,
                                   &slot->target, NULL);
}

int ckpt__filling_add(ckpt__filling *filling, const ckpt_restore *restore, ckpt__claim *claim,
                      ckpt__part stored, bool *filled)
{
    ckpt__match match = {ckpt__part_entry(stored), stored.component, claim->wanted, restore->remap};
    if (claim->mismatched && restore->flags & CKPT_RESTORE_SKIP_MISMATCHED)
        return CKPT_OK;
    CKPT_TRY(ckpt__prefix_error(check_variable(restore, claim->variable, match.stored), "%s",
                                claim->name));
    CKPT_TRY(ckpt__prefix_error(ckpt__plan_check(&match), "%s", claim->name));
    for (size_t i = 0; i < ckpt_variable_component_count(claim->variable); i++) {
        size_t replica =
            claim->first_replica + ckpt__variable_component(claim->variable, i)->replica;
        ckpt__route route = ckpt__plan_route(&match, replica);
        if (route.action == CKPT__KEEP)
            continue;
        ckpt__part from = stored;
        from.component = route.action == CKPT__FILL ? route.component : stored.component;
        CKPT_TRY(add_slot(filling, claim, i, from, route.action == CKPT__ZERO));
        if (filled)
            filled[i] = true;
    }
    return CKPT_OK;
}

static const ckpt_component *aim(struct ckpt__slot *slot)
{
    const ckpt_variable *variable = slot->claim->variable;
    const ckpt_component *component = ckpt__variable_component(variable, slot->index);
    slot->target.array =
        (ckpt__array){component->data, ckpt_variable_dtype(variable), component->strides};
    slot->target.write = component->write;
    slot->target.context = component->context;
    return component;
}

/* `options` may be NULL. */
static ckpt__job job_for(const ckpt_restore *restore, const ckpt_restore_options *options)
{
    return (ckpt__job){.threads = restore->threads,
                       .buffered_io = restore->flags & CKPT_RESTORE_BUFFERED_IO,
                       .progress = options ? options->progress : NULL,
                       .progress_context = options ? options->progress_context : NULL};
}

int ckpt__filling_check_base(ckpt__filling *filling, ckpt_restore *restore)
{
    ckpt__source *delta = (ckpt__source *)ckpt__source_unselected(restore->source);
    if (!delta->base)
        return CKPT_OK;
    for (size_t i = 0; i < filling->slots.count; i++)
        if (!filling->slots.items[i]->resize)
            aim(filling->slots.items[i]);
    ckpt__job job = job_for(restore, NULL);
    int status = ckpt__engine_check_base(&filling->engine, delta, &job);
    restore->bytes_read += job.bytes_read;
    return status;
}

static int bind(struct ckpt__slot *slot)
{
    ckpt_variable *variable = (ckpt_variable *)slot->claim->variable;
    ckpt__box box;
    if (slot->resize) {
        ckpt__entry_box(ckpt__part_entry(slot->from), slot->from.component, &box);
        CKPT_TRY(ckpt__variable_resize(variable, slot->index, box.rank, box.shape));
        slot->target.touched = true;
    }
    const ckpt_component *component = aim(slot);
    if (!slot->zero)
        return CKPT_OK;
    ckpt__box_set(&box, component->rank, NULL, slot->extent ? slot->extent : component->shape);
    return ckpt__target_zero(&slot->target, &box);
}

int ckpt__filling_run(ckpt__filling *filling, ckpt_restore *restore,
                      const ckpt_restore_options *options)
{
    ckpt__job job = job_for(restore, options);
    struct ckpt__slot **slots = filling->slots.items;
    int status = CKPT_OK;
    for (size_t i = 0; status == CKPT_OK && i < filling->slots.count; i++)
        status = ckpt__prefix_error(bind(slots[i]), "%s", slots[i]->claim->name);
    if (status == CKPT_OK)
        status = ckpt__engine_run(&filling->engine, &job);
    for (size_t i = 0; i < filling->slots.count; i++)
        slots[i]->claim->overwritten |= slots[i]->target.touched;
    restore->bytes_read += job.bytes_read;
    return status;
}

void ckpt__filling_clear(ckpt__filling *filling)
{
    ckpt__engine_clear(&filling->engine);
    CKPT_CLEAR(&filling->slots);
    ckpt__bus_free(filling->bus);
    filling->bus = NULL;
}
