/* Lays a joined variable out on the devices, by the plan that a restore would follow. */
#include "libckpt/convert/conversion.h"

#include "base/bytes.h"
#include "libckpt/read/split_axis.h"

enum {
    LONGEST_LIST = 16 /* of names in a warning; more are given as a range */
};

static ckpt__wanted wanted_of(const ckpt__draft *draft, const ckpt__passage *passage)
{
    const ckpt__entry *joined = &passage->joined;
    ckpt__wanted wanted = {joined->kind, joined->aggregation, draft->options.device_count};
    if (passage->choice->shard_axis != CKPT__NONE) {
        wanted.kind = CKPT_SHARDED;
        wanted.aggregation = joined->kind == CKPT_SYNC_ON_READ ? 0 : joined->aggregation;
    } else if (joined->kind == CKPT_PLAIN ||
               (joined->kind == CKPT_SHARDED && joined->layout.rank == 0)) {
        wanted.kind = CKPT_MIRRORED;
    }
    if (wanted.replicas == 0)
        wanted.replicas = wanted.kind == CKPT_SHARDED ? draft->source_devices : joined->replicas;
    return wanted;
}

static void put_component(ckpt__buffer *text, const char *before, const char *name, size_t i)
{
    ckpt__put_format(text, "%s%s" CKPT_REPLICA_MARK "%zu", before, name, i);
}

static int warn_of_run(ckpt__draft *draft, const char *name, size_t first, size_t count)
{
    ckpt__buffer text = {0};
    put_component(&text, "", name, first);
    for (size_t i = 1; count <= LONGEST_LIST && i < count; i++)
        put_component(&text, i + 1 < count ? ", " : " and ", name, first + i);
    if (count > LONGEST_LIST)
        put_component(&text, " to ", name, first + count - 1);
    int status = text.status
                     ? text.status
                     : ckpt__catalog_warn(&draft->conversion->report, "%s %s left out",
                                          (const char *)text.items, count > 1 ? "are" : "is");
    ckpt__buffer_clear(&text);
    return status;
}

static int warn_of_losses(ckpt__draft *draft, ckpt__passage *passage, const ckpt__match *match)
{
    const ckpt__entry *joined = &passage->joined;
    bool *taken;
    CKPT_TRY(CKPT_ARENA_ALLOC(&passage->arena, taken, joined->layout.count));
    ckpt__plan_consumed(match, taken);
    for (size_t first = 0, end; first < joined->layout.count; first = end + 1) {
        for (end = first; end < joined->layout.count && !taken[end];)
            end++;
        if (end > first)
            CKPT_TRY(warn_of_run(draft, joined->name, first, end - first));
    }
    if (!ckpt__plan_repeats(match))
        return CKPT_OK;
    return ckpt__catalog_warn(&draft->conversion->report,
                              "%s: several replicas now have the same state", joined->name);
}

static int arrange_shards(ckpt__passage *passage, const ckpt__match *match)
{
    size_t axis = passage->choice->shard_axis;
    if (axis == CKPT__NONE)
        axis = ckpt__first_split_axis(&passage->joined.layout, passage->choice->concat_axis);
    ckpt__box value;
    CKPT_TRY(CKPT_ARENA_ALLOC(&passage->arena, passage->routes, 1));
    *passage->routes = ckpt__plan_route(match, 0);
    passage->cut = true;
    ckpt__entry_box(&passage->joined, passage->routes->component, &value);
    return ckpt__layout_split(&passage->arena, value.rank, value.shape, axis,
                              match->wanted.replicas, &passage->result.layout);
}

/* The shape of a stored component, or of the value. */
static ckpt__region shape_of(const ckpt__layout *layout, size_t component)
{
    if (layout->list && !layout->tiled && component != CKPT__VALUE)
        return layout->list[component];
    return (ckpt__region){layout->rank, NULL, layout->shape};
}

static int arrange_replicas(ckpt__passage *passage, const ckpt__match *match)
{
    size_t count = match->wanted.replicas;
    ckpt__region *shapes;
    bool alike = true;
    CKPT_TRY(CKPT_ARENA_ALLOC(&passage->arena, passage->routes, count));
    CKPT_TRY(CKPT_ARENA_ALLOC(&passage->arena, shapes, count));
    for (size_t i = 0; i < count; i++) {
        ckpt__route route = passage->routes[i] = ckpt__plan_route(match, i);
        if (route.action == CKPT__KEEP)
            return ckpt__fail(CKPT_ERR_UNMATCHED,
                              "its state is for %zu replicas and not %zu, so it needs a remap",
                              passage->joined.layout.count, count);
        shapes[i] = shape_of(&passage->joined.layout, route.component);
        alike &= route.component == passage->routes->component;
    }
    bool mirrored = match->wanted.kind == CKPT_MIRRORED;
    passage->result.diverged = mirrored && !alike;
    return ckpt__layout_ragged(&passage->arena, shapes, mirrored && alike ? 1 : count,
                               &passage->result.layout);
}

static int arrange(ckpt__draft *draft, ckpt__passage *passage)
{
    const ckpt_convert_options *options = &draft->options;
    ckpt__match match = {&passage->joined,
                         CKPT__VALUE,
                         wanted_of(draft, passage),
                         {options->remap, options->remap_list, options->remap_count}};
    CKPT_TRY(ckpt__plan_check(&match));
    passage->result = (ckpt__entry){.kind = match.wanted.kind,
                                    .aggregation = match.wanted.aggregation,
                                    .dtype = passage->joined.dtype,
                                    .replicas = match.wanted.replicas};
    CKPT_TRY(
        (match.wanted.kind == CKPT_SHARDED ? arrange_shards : arrange_replicas)(passage, &match));
    return warn_of_losses(draft, passage, &match);
}

int ckpt__passage_arrange(ckpt__draft *draft, ckpt__passage *passage)
{
    bool independent = ckpt__entry_is_independent(&passage->joined);
    bool asked = draft->options.device_count > 0 || passage->choice->shard_axis != CKPT__NONE ||
                 (independent && draft->options.remap == CKPT_REMAP_LIST);
    passage->result = passage->joined;
    /* An export has a single value whole, however it would be laid out. */
    if (!asked || (draft->exporting && !independent))
        return CKPT_OK;
    return ckpt__prefix_error(arrange(draft, passage), "%s", passage->joined.name);
}
