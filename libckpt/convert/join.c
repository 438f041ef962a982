/* Makes one variable of what the sources hold under a name. */
#include "libckpt/convert/conversion.h"

#include "libckpt/read/reader.h"

enum {
    COMPARE_BYTES = 8 << 20
};

struct joining {
    ckpt__draft *draft;
    ckpt__passage *passage;
    const char *name;
    size_t count;
    const char **labels; /* of each value's source */
    ckpt__region *boxes; /* of each value */
};

static const char *label_of(const ckpt_conversion *conversion, size_t holder)
{
    return conversion->inputs.items[conversion->holders.items[holder].input].label;
}

static int check_cast(const ckpt__choice *choice, ckpt_dtype stored)
{
    char unused[16] = {0};
    if (!choice->dtype)
        return CKPT_OK;
    return ckpt__prefix_error(ckpt_cast(unused, choice->dtype, unused, stored, 0), "%s",
                              choice->name);
}

static int take_value(struct joining *joining, size_t at, size_t holder)
{
    ckpt__passage *passage = joining->passage;
    passage->values[at] = ckpt__holder_value(joining->draft->conversion, holder);
    const ckpt__entry *entry = ckpt__part_entry(passage->values[at]);
    const char *label = joining->labels[at] = label_of(joining->draft->conversion, holder);
    joining->boxes[at] = (ckpt__region){entry->layout.rank, NULL, entry->layout.shape};
    if (ckpt__entry_is_independent(entry) && entry->layout.count > 1)
        return ckpt__fail(CKPT_ERR_CONFLICT, "%s: %s holds the state of %zu replicas, not of one",
                          joining->name, label, entry->layout.count);
    if (!passage->choice->dtype && entry->dtype != passage->joined.dtype)
        return ckpt__fail(CKPT_ERR_DTYPE, "%s is %s in %s but %s in %s; cast it to one dtype",
                          joining->name, ckpt_dtype_name(passage->joined.dtype), joining->labels[0],
                          ckpt_dtype_name(entry->dtype), label);
    return check_cast(passage->choice, entry->dtype);
}

static int take_values(struct joining *joining)
{
    ckpt__passage *passage = joining->passage;
    const ckpt__holder *holders = joining->draft->conversion->holders.items;
    CKPT_TRY(CKPT_ARENA_ALLOC(&passage->arena, passage->values, joining->count));
    CKPT_TRY(CKPT_ARENA_ALLOC(&passage->arena, joining->labels, joining->count));
    CKPT_TRY(CKPT_ARENA_ALLOC(&passage->arena, joining->boxes, joining->count));
    size_t holder = passage->choice->first_holder;
    for (size_t at = 0; at < joining->count; at++, holder = holders[holder].next)
        CKPT_TRY(take_value(joining, at, holder));
    passage->joined = (ckpt__entry){
        .name = joining->name, .dtype = passage->joined.dtype, .replicas = joining->count};
    return CKPT_OK;
}

static int require_in_every_source(const ckpt_conversion *conversion, const ckpt__choice *choice)
{
    size_t input = 0;
    for (size_t holder = choice->first_holder;
         holder != CKPT__NONE && conversion->holders.items[holder].input == input; input++)
        holder = conversion->holders.items[holder].next;
    if (input == conversion->inputs.count)
        return CKPT_OK;
    return ckpt__fail(CKPT_ERR_NOT_FOUND, "%s is in %s but not in %s", choice->name,
                      label_of(conversion, choice->first_holder),
                      conversion->inputs.items[input].label);
}

static bool fits_beside(const ckpt__region *a, const ckpt__region *b, size_t axis)
{
    bool fits = a->rank == b->rank && axis < a->rank;
    for (size_t i = 0; fits && i < a->rank; i++)
        fits = i == axis || a->shape[i] == b->shape[i];
    return fits;
}

static int join_as_shards(struct joining *joining)
{
    ckpt__passage *passage = joining->passage;
    size_t axis = passage->choice->concat_axis, rank = joining->boxes->rank;
    ckpt__box whole;
    ckpt__box_set(&whole, rank, NULL, joining->boxes->shape);
    whole.shape[axis] = 0;
    for (size_t i = 0; i < joining->count; i++) {
        ckpt__region *box = &joining->boxes[i];
        if (!fits_beside(joining->boxes, box, axis))
            return ckpt__fail(CKPT_ERR_SHAPE, "%s: %s in %s and %s in %s do not join on axis %zu",
                              joining->name, ckpt__shape_text(rank, joining->boxes->shape).text,
                              joining->labels[0], ckpt__shape_text(box->rank, box->shape).text,
                              joining->labels[i], axis);
        int64_t *offset;
        CKPT_TRY(CKPT_ARENA_ALLOC(&passage->arena, offset, rank));
        offset[axis] = whole.shape[axis];
        box->offset = offset;
        if (__builtin_add_overflow(offset[axis], box->shape[axis], &whole.shape[axis]))
            return ckpt__fail(CKPT_ERR_LIMIT, "%s: the joined axis is too long", joining->name);
    }
    passage->joined.kind = CKPT_SHARDED;
    return ckpt__prefix_error(ckpt__layout_tiles(&passage->arena, rank, whole.shape, joining->boxes,
                                                 joining->count, &passage->joined.layout),
                              "%s", joining->name);
}

static int read_box(const struct joining *joining, size_t at, const ckpt__box *box, void *out,
                    size_t size)
{
    ckpt__part value = joining->passage->values[at];
    ckpt_read_options options = CKPT_READ_OPTIONS(.threads = joining->draft->job.threads,
                                                  .dtype = joining->passage->joined.dtype,
                                                  .offset = box->offset, .shape = box->shape);
    CKPT_TRY(ckpt__job_report(&joining->draft->job));
    return ckpt_reader_read(ckpt__source_reader(value.source), value.entry, CKPT_VALUE, &options,
                            out, size);
}

/* `*odd` is a value that differs from the first, or 0 if none does. */
static int find_odd_copy(const struct joining *joining, size_t *odd)
{
    const ckpt__region *first = joining->boxes;
    for (*odd = joining->count - 1; *odd > 0; --*odd)
        if (!ckpt__shape_equal(first->rank, first->shape, first[*odd].rank, first[*odd].shape))
            return CKPT_OK;
    ckpt__box box;
    ckpt__chunking slabs;
    ckpt__box_set(&box, first->rank, NULL, first->shape);
    ckpt__chunking_choose(&slabs, &box, ckpt_dtype_size(joining->passage->joined.dtype),
                          COMPARE_BYTES);
    char *bytes = NULL;
    for (uint64_t slab = 0, offset, size; slab < slabs.count; slab++) {
        ckpt__chunk_box(&slabs, slab, &box);
        ckpt__chunk_run(&slabs, slab, &offset, &size);
        if (!bytes) /* the first slab is the largest */
            CKPT_TRY(CKPT_ARENA_ALLOC(&joining->passage->arena, bytes, 2 * size));
        CKPT_TRY(read_box(joining, 0, &box, bytes, size));
        for (*odd = 1; *odd < joining->count; ++*odd) {
            CKPT_TRY(read_box(joining, *odd, &box, bytes + size, size));
            if (memcmp(bytes, bytes + size, size) != 0)
                return CKPT_OK;
        }
    }
    *odd = 0;
    return CKPT_OK;
}

static int join_as_replicas(struct joining *joining, ckpt_kind kind, size_t count)
{
    ckpt__passage *passage = joining->passage;
    passage->joined.kind = kind;
    return ckpt__layout_ragged(&passage->arena, joining->boxes, count, &passage->joined.layout);
}

static int join_as_copies(struct joining *joining)
{
    size_t odd;
    CKPT_TRY(find_odd_copy(joining, &odd));
    if (odd == 0)
        return join_as_replicas(joining, CKPT_MIRRORED, 1);
    joining->passage->joined.diverged = true;
    CKPT_TRY(ckpt__catalog_warn(&joining->draft->conversion->report,
                                "%s is not concatenated, but differs between %s and %s; it is "
                                "taken as %zu mirrored copies that diverged",
                                joining->name, joining->labels[0], joining->labels[odd],
                                joining->count));
    return join_as_replicas(joining, CKPT_MIRRORED, joining->count);
}

int ckpt__passage_join(ckpt__draft *draft, ckpt__passage *passage)
{
    const ckpt_conversion *conversion = draft->conversion;
    const ckpt__choice *choice = passage->choice;
    struct joining joining = {draft, passage, choice->name, choice->holder_count, NULL, NULL};
    bool as_shards = choice->concat_axis != CKPT__NONE;
    bool as_replicas = draft->options.flags & CKPT_CONVERT_PER_REPLICA;
    passage->origin = ckpt__holder_value(conversion, choice->first_holder);
    passage->joined = *ckpt__part_entry(passage->origin);
    CKPT_TRY(check_cast(choice, passage->joined.dtype));
    passage->joined.name = choice->name;
    passage->joined.dtype = choice->dtype ? choice->dtype : passage->joined.dtype;
    if (as_shards || as_replicas) {
        CKPT_TRY(require_in_every_source(conversion, choice));
        CKPT_TRY(take_values(&joining));
        return as_shards ? join_as_shards(&joining)
                         : join_as_replicas(&joining, CKPT_PER_REPLICA, joining.count);
    }
    if (joining.count == 1)
        return CKPT_OK;
    if (!conversion->concatenates)
        return ckpt__fail(CKPT_ERR_CONFLICT,
                          "%s is in both %s and %s; say whether they are per-replica state or "
                          "shards to concat, or exclude it",
                          choice->name, label_of(conversion, choice->first_holder),
                          label_of(conversion, choice->last_holder));
    CKPT_TRY(take_values(&joining));
    return join_as_copies(&joining);
}
