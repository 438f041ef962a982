#include "libckpt/read/plan.h"

/* A sharded variable is one value, however many replicas hold it. */
static size_t receivers(const ckpt__match *match)
{
    return match->wanted.kind == CKPT_SHARDED ? 1 : match->wanted.replicas;
}

static bool is_independent(const ckpt__match *match)
{
    return match->component == CKPT__VALUE && ckpt__entry_is_independent(match->stored);
}

static bool follows_list(const ckpt__match *match)
{
    return match->remap.mode == CKPT_REMAP_LIST && is_independent(match);
}

static bool is_per_component(const ckpt__match *match)
{
    return is_independent(match) ||
           (match->component == CKPT__VALUE && match->stored->kind == CKPT_SYNC_ON_READ);
}

static bool is_same_job(const ckpt__match *match)
{
    const ckpt__entry *stored = match->stored;
    return is_per_component(match) && stored->kind == match->wanted.kind &&
           stored->aggregation == match->wanted.aggregation &&
           stored->layout.count == match->wanted.replicas;
}

static bool is_per_replica_pair(const ckpt__match *match)
{
    return is_independent(match) && match->stored->kind == CKPT_PER_REPLICA &&
           match->wanted.kind == CKPT_PER_REPLICA;
}

static bool wants_sum(const ckpt__match *match)
{
    return match->wanted.kind == CKPT_SYNC_ON_READ &&
           match->wanted.aggregation == CKPT_AGGREGATE_SUM;
}

int ckpt__plan_check(const ckpt__match *match)
{
    const ckpt__remap *remap = &match->remap;
    if (!follows_list(match))
        return CKPT_OK;
    if (remap->count != receivers(match) && (receivers(match) > 1 || remap->count == 0))
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the remap list has %zu entries for %zu replicas",
                          remap->count, receivers(match));
    for (size_t i = 0; i < receivers(match); i++)
        if (remap->list[i] >= match->stored->layout.count)
            return ckpt__fail(CKPT_ERR_ARGUMENT,
                              "the remap list names component %u, but only %zu are stored",
                              remap->list[i], match->stored->layout.count);
    return CKPT_OK;
}

static ckpt__route fill_from(size_t component)
{
    return (ckpt__route){CKPT__FILL, component};
}

ckpt__route ckpt__plan_route(const ckpt__match *match, size_t replica)
{
    size_t stored = match->stored->layout.count;
    if (match->wanted.kind == CKPT_SHARDED)
        replica = 0;
    if (follows_list(match))
        return fill_from(match->remap.list[replica]);
    if (is_same_job(match))
        return fill_from(replica);
    if (is_independent(match) && match->remap.mode != CKPT_REMAP_DEFAULT)
        return fill_from(match->remap.mode == CKPT_REMAP_CYCLE ? replica % stored : 0);
    /* A copy for a new replica would repeat another's random stream. */
    if (is_per_replica_pair(match))
        return replica < stored ? fill_from(replica) : (ckpt__route){CKPT__KEEP, 0};
    /* The whole value in one term keeps a sum exact, for integers too. */
    if (wants_sum(match) && replica > 0)
        return (ckpt__route){CKPT__ZERO, 0};
    return fill_from(is_independent(match) ? 0 : match->component);
}

bool ckpt__plan_needs_replica(const ckpt__match *match)
{
    const ckpt__entry *stored = match->stored;
    if (match->wanted.kind == CKPT_SHARDED)
        return false;
    bool same_kind = stored->kind == match->wanted.kind && is_per_component(match);
    bool remapped = is_independent(match) && match->remap.mode >= CKPT_REMAP_CYCLE;
    return wants_sum(match) || same_kind || remapped;
}

void ckpt__plan_consumed(const ckpt__match *match, bool *taken)
{
    if (match->component != CKPT__VALUE) {
        taken[match->component] = true;
        return;
    }
    for (size_t i = 0; !is_independent(match) && i < match->stored->layout.count; i++)
        taken[i] = true;
    for (size_t replica = 0; is_independent(match) && replica < receivers(match); replica++) {
        ckpt__route route = ckpt__plan_route(match, replica);
        if (route.action == CKPT__FILL)
            taken[route.component] = true;
    }
}

bool ckpt__plan_repeats(const ckpt__match *match)
{
    if (match->wanted.kind != CKPT_PER_REPLICA)
        return false;
    /* One bit for each stored component, and the last for the value. */
    unsigned char seen[CKPT_MAX_COMPONENTS / 8 + 1] = {0};
    for (size_t replica = 0; replica < match->wanted.replicas; replica++) {
        ckpt__route route = ckpt__plan_route(match, replica);
        size_t bit = CKPT_MIN(route.component, CKPT_MAX_COMPONENTS);
        if (route.action != CKPT__FILL)
            continue;
        if (seen[bit / 8] & 1U << bit % 8)
            return true;
        seen[bit / 8] |= (unsigned char)(1U << bit % 8);
    }
    return false;
}

struct cutting {
    const ckpt__box *wanted;
    ckpt__copy_fn emit;
    void *context;
};

static int emit_overlap(void *context, size_t component, const ckpt__box *tile)
{
    const struct cutting *cutting = context;
    ckpt__copy copy;
    copy.component = component;
    if (!ckpt__box_intersect(tile, cutting->wanted, &copy.box))
        return CKPT_OK;
    for (size_t axis = 0; axis < tile->rank; axis++) {
        copy.to[axis] = copy.box.offset[axis] - cutting->wanted->offset[axis];
        copy.box.offset[axis] -= tile->offset[axis];
    }
    return cutting->emit(cutting->context, &copy);
}

int ckpt__plan_copies(const ckpt__entry *stored, size_t component, const ckpt__box *wanted,
                      ckpt__copy_fn emit, void *context)
{
    struct cutting cutting = {wanted, emit, context};
    if (component == CKPT__VALUE && stored->layout.tiled)
        return ckpt__layout_overlaps(&stored->layout, wanted, emit_overlap, &cutting);
    if (component == CKPT__VALUE && !ckpt__entry_aggregates(stored))
        component = 0;
    ckpt__box whole;
    ckpt__entry_box(stored, component, &whole);
    memset(whole.offset, 0, whole.rank * sizeof *whole.offset);
    return emit_overlap(&cutting, component, &whole);
}
