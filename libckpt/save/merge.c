/* Turning the ranks' components of one variable into its stored components. */
#include "base/types.h"
#include "libckpt/save/assignment.h"
#include "libckpt/save/declaration.h"

/* A live component of any rank. */
struct ckpt__held {
    ckpt__holder holder;
    size_t replica;
    size_t first_number; /* its offset and then its shape, in the merger's numbers */
    ckpt__region box;
    ckpt__hash digest;
};

struct merging {
    ckpt__merger *merger;
    ckpt__assignment *assignment;
    ckpt__declared first;
    uint32_t first_rank;
    bool tied, checked_last;
    ckpt__entry entry;
};

static int disagree(const struct merging *merging, const char *what, const char *first,
                    const char *other, uint32_t rank)
{
    return ckpt__fail(CKPT_ERR_CONFLICT,
                      "the ranks disagree on its %s: %s on rank %u, but %s on rank %u", what, first,
                      merging->first_rank, other, rank);
}

static int check_agreement(const struct merging *merging, const ckpt__declared *b, uint32_t rank)
{
    const ckpt__declared *a = &merging->first;
    if (ckpt__kind_on_several(a->kind) != ckpt__kind_on_several(b->kind))
        return disagree(merging, "kind", ckpt_kind_name(a->kind), ckpt_kind_name(b->kind), rank);
    if (a->aggregation != b->aggregation)
        return disagree(merging, "aggregation", ckpt_aggregation_name(a->aggregation),
                        ckpt_aggregation_name(b->aggregation), rank);
    if (a->dtype != b->dtype)
        return disagree(merging, "dtype", ckpt_dtype_name(a->dtype), ckpt_dtype_name(b->dtype),
                        rank);
    bool any_shape = a->kind == CKPT_PER_REPLICA || (a->resizable && b->resizable);
    if (!any_shape &&
        !ckpt__shape_equal(a->shape.rank, a->shape.shape, b->shape.rank, b->shape.shape))
        return disagree(merging, "shape", ckpt__shape_text(a->shape.rank, a->shape.shape).text,
                        ckpt__shape_text(b->shape.rank, b->shape.shape).text, rank);
    bool trusts = a->check == CKPT__CHECK_NEVER;
    if (trusts != (b->check == CKPT__CHECK_NEVER))
        return disagree(merging, "copies", trusts ? "trusted" : "compared",
                        trusts ? "compared" : "trusted", rank);
    if (a->spans != b->spans)
        return disagree(merging, "device list", a->spans ? "the group's" : "a local one",
                        b->spans ? "the group's" : "a local one", rank);
    if (a->spans && a->replicas != b->replicas)
        return ckpt__fail(
            CKPT_ERR_CONFLICT,
            "the ranks disagree on its device list: %zu replicas on rank %u, but %zu on rank %u",
            a->replicas, merging->first_rank, b->replicas, rank);
    return CKPT_OK;
}

static int take_component(struct merging *merging, ckpt__cursor *cursor,
                          const ckpt__declared *variable, ckpt__holder holder)
{
    ckpt__merger *merger = merging->merger;
    ckpt__declared_component component;
    ckpt__take_declared_component(cursor, variable, &component);
    size_t rank = component.box.rank,
           device = merger->device_starts[holder.rank] + component.device;
    cursor->overrun |= device >= merger->device_starts[holder.rank + 1];
    CKPT_TRY(ckpt__check_message(cursor));
    holder.device = merger->devices[device];
    struct ckpt__held held = {
        holder, component.replica, merger->numbers.count, {.rank = rank}, component.digest};
    held.replica += variable->spans ? 0 : merging->entry.replicas;
    CKPT_TRY(CKPT_RESERVE(&merger->numbers, 2 * rank));
    int64_t *numbers = merger->numbers.items + merger->numbers.count;
    memcpy(numbers, component.box.offset, rank * sizeof *numbers);
    memcpy(numbers + rank, component.box.shape, rank * sizeof *numbers);
    merger->numbers.count += 2 * rank;
    return CKPT_PUSH(&merger->held, held);
}

static int take_mention(struct merging *merging, const ckpt__mention *mention, bool is_first)
{
    uint32_t size;
    memcpy(&size, mention->body - sizeof size, sizeof size);
    ckpt__cursor cursor = ckpt__cursor_over(mention->body, size);
    ckpt__declared variable;
    ckpt__take_declared(&cursor, &variable);
    if (is_first) {
        merging->first = variable;
        merging->first_rank = mention->rank;
    }
    CKPT_TRY(check_agreement(merging, &variable, mention->rank));
    merging->checked_last |= variable.check == CKPT__CHECK_LAST;
    for (uint32_t i = 0; i < variable.component_count; i++)
        CKPT_TRY(take_component(merging, &cursor, &variable,
                                (ckpt__holder){mention->rank, mention->variable, i, 0}));
    merging->entry.replicas = variable.replicas + (variable.spans ? 0 : merging->entry.replicas);
    return CKPT_OK;
}

static int compare_replicas(const void *a, const void *b)
{
    const struct ckpt__held *left = a, *right = b;
    if (left->replica != right->replica)
        return CKPT_COMPARE(left->replica, right->replica);
    return CKPT_COMPARE(left->first_number, right->first_number);
}

static int compare_boxes(const void *a, const void *b)
{
    int order = ckpt__region_compare(&((const struct ckpt__held *)a)->box,
                                     &((const struct ckpt__held *)b)->box);
    return order ? order : compare_replicas(a, b);
}

static void put_in_order(ckpt__merger *merger, int (*compare)(const void *, const void *))
{
    struct ckpt__held *held = merger->held.items;
    for (size_t i = 0; i < merger->held.count; i++) {
        held[i].box.offset = merger->numbers.items + held[i].first_number;
        held[i].box.shape = held[i].box.offset + held[i].box.rank;
    }
    ckpt__sort(held, merger->held.count, sizeof *held, compare);
}

/* Adds the next stored component, of which these are the equal copies. */
static int add_task(struct merging *merging, const struct ckpt__held *copies, size_t count)
{
    ckpt__assignment *assignment = merging->assignment;
    ckpt__task task = {
        .entry = (uint32_t)assignment->catalog.entries.count,
        .component = (uint32_t)merging->merger->regions.count,
        .bytes = ckpt__shape_elements(copies->box.rank, copies->box.shape) *
                 ckpt_dtype_size(merging->entry.dtype),
        .first_holder = assignment->holders.count,
        .plainly_named = !merging->tied,
    };
    for (size_t i = 0; i < count; i++)
        if (i == 0 || copies[i].holder.rank != copies[i - 1].holder.rank)
            CKPT_TRY(CKPT_PUSH(&assignment->holders, copies[i].holder));
    task.holder_count = (uint32_t)(assignment->holders.count - task.first_holder);
    CKPT_TRY(CKPT_PUSH(&assignment->tasks, task));
    return CKPT_PUSH(&merging->merger->regions, copies->box);
}

/* For the stored component that comes next. */
static int add_shard_copies(struct merging *merging, const struct ckpt__held *copies, size_t count)
{
    ckpt__assignment *assignment = merging->assignment;
    size_t entry = assignment->catalog.entries.count;
    size_t component =
        merging->checked_last ? CKPT__PRESUMED_EQUAL : merging->merger->regions.count;
    for (size_t i = 0; count > 1 && merging->first.check != CKPT__CHECK_NEVER && i < count; i++)
        CKPT_TRY(CKPT_PUSH(&assignment->shard_copies,
                           (ckpt__shard_copy){copies[i].holder, (uint32_t)entry,
                                              (uint32_t)component, (uint32_t)copies[i].replica}));
    return CKPT_OK;
}

/* Empty shards are all kept, so that each device of an even split has one. */
static int merge_shards(struct merging *merging)
{
    ckpt__merger *merger = merging->merger;
    put_in_order(merger, compare_boxes);
    const struct ckpt__held *held = merger->held.items;
    for (size_t at = 0, end; at < merger->held.count; at = end) {
        bool empty = ckpt__shape_elements(held[at].box.rank, held[at].box.shape) == 0;
        end = at + 1;
        while (!empty && end < merger->held.count &&
               ckpt__region_compare(&held[at].box, &held[end].box) == 0)
            end++;
        CKPT_TRY(add_shard_copies(merging, &held[at], end - at));
        CKPT_TRY(add_task(merging, &held[at], end - at));
    }
    return ckpt__layout_tiles(&merging->assignment->catalog.arena, merging->first.shape.rank,
                              merging->first.shape.shape, merger->regions.items,
                              merger->regions.count, &merging->entry.layout);
}

static bool are_all_equal(const struct ckpt__held *held, size_t count, bool hashed)
{
    for (size_t i = 1; i < count; i++)
        if ((hashed && !ckpt__hash_equal(held->digest, held[i].digest)) ||
            !ckpt__shape_equal(held->box.rank, held->box.shape, held[i].box.rank,
                               held[i].box.shape))
            return false;
    return true;
}

static int add_each_replica(struct merging *merging)
{
    const struct ckpt__held *held = merging->merger->held.items;
    for (size_t i = 1; i < merging->merger->held.count; i++)
        if (held[i].replica == held[i - 1].replica)
            return ckpt__fail(CKPT_ERR_CONFLICT,
                              "the ranks disagree on its device list: ranks %u and %u both have "
                              "replica %zu",
                              held[i - 1].holder.rank, held[i].holder.rank, held[i].replica);
    for (size_t i = 0; i < merging->entry.replicas; i++) {
        if (i >= merging->merger->held.count || held[i].replica != i)
            return ckpt__fail(CKPT_ERR_CONFLICT,
                              "replica %zu is not saved; every rank of its device list must be in "
                              "the checkpoint's group, and track it",
                              i);
        CKPT_TRY(add_task(merging, &held[i], 1));
    }
    return CKPT_OK;
}

static int merge_values(struct merging *merging)
{
    ckpt__merger *merger = merging->merger;
    ckpt__entry *entry = &merging->entry;
    put_in_order(merger, compare_replicas);
    if (entry->replicas > 1)
        entry->kind = ckpt__kind_on_several(entry->kind);
    bool single = ckpt__kind_on_several(entry->kind) == CKPT_MIRRORED && merger->held.count > 0 &&
                  are_all_equal(merger->held.items, merger->held.count, !merging->checked_last);
    if (single && merging->checked_last)
        CKPT_TRY(add_shard_copies(merging, merger->held.items, merger->held.count));
    entry->diverged = entry->kind == CKPT_MIRRORED && !single;
    merging->assignment->diverged += entry->diverged;
    CKPT_TRY(single ? add_task(merging, merger->held.items, merger->held.count)
                    : add_each_replica(merging));
    return ckpt__layout_ragged(&merging->assignment->catalog.arena, merger->regions.items,
                               merger->regions.count, &entry->layout);
}

static int merge(struct merging *merging, const ckpt__mention *mentions, size_t count)
{
    ckpt__entry *entry = &merging->entry;
    for (size_t i = 0; i < count; i++) {
        /* Each is in another rank's declaration, and with many ranks those are not in the cache. */
        const unsigned char *ahead = mentions[CKPT_MIN(i + 8, count - 1)].body;
        __builtin_prefetch(ahead - sizeof(uint32_t));
        __builtin_prefetch(ahead + 24);
        CKPT_TRY(take_mention(merging, &mentions[i], i == 0));
    }
    entry->kind = merging->first.kind;
    entry->aggregation = merging->first.aggregation;
    entry->dtype = merging->first.dtype;
    return entry->kind == CKPT_SHARDED ? merge_shards(merging) : merge_values(merging);
}

/* Names that are each one value, and that any rank has on one variable, are the same value. That is
 * so of an embedding which only the last stage of a pipeline ties to its output. */
static size_t find_same_value(const ckpt__merger *merger, const ckpt__mention *mentions,
                              size_t count)
{
    size_t entry = CKPT__NONE;
    for (size_t i = 0; i < count && entry == CKPT__NONE; i++)
        entry = ckpt__index_find_bytes(&merger->values, &mentions[i], sizeof *mentions);
    return entry;
}

static int add_tied_value(struct merging *merging, const ckpt__mention *mentions, size_t count)
{
    ckpt__assignment *assignment = merging->assignment;
    size_t same = find_same_value(merging->merger, mentions, count);
    for (size_t i = 0; i < count; i++)
        CKPT_TRY(
            ckpt__index_put_bytes(&merging->merger->values, &mentions[i], sizeof *mentions,
                                  same == CKPT__NONE ? assignment->catalog.entries.count : same));
    if (same == CKPT__NONE)
        return ckpt__catalog_add(&assignment->catalog, &merging->entry);
    for (size_t i = assignment->shard_copies.count;
         i-- > 0 && assignment->shard_copies.items[i].entry == assignment->catalog.entries.count;)
        assignment->shard_copies.items[i].entry = (uint32_t)same;
    assignment->holders.count = assignment->tasks.items[--assignment->tasks.count].first_holder;
    return ckpt__catalog_add_alias(&assignment->catalog, same, merging->entry.name);
}

int ckpt__merge_variable(ckpt__merger *merger, ckpt__assignment *assignment, const char *name,
                         bool tied, const ckpt__mention *mentions, size_t count)
{
    struct merging merging = {
        .merger = merger, .assignment = assignment, .tied = tied, .entry.name = name};
    merger->held.count = merger->numbers.count = merger->regions.count = 0;
    CKPT_TRY(ckpt__prefix_error(merge(&merging, mentions, count), "%s", name));
    if (tied && ckpt__kind_on_several(merging.entry.kind) == CKPT_MIRRORED &&
        !merging.entry.diverged)
        return add_tied_value(&merging, mentions, count);
    return ckpt__catalog_add(&assignment->catalog, &merging.entry);
}

void ckpt__merger_clear(ckpt__merger *merger)
{
    CKPT_CLEAR(&merger->held);
    CKPT_CLEAR(&merger->numbers);
    CKPT_CLEAR(&merger->regions);
    ckpt__index_clear(&merger->values);
}
