#include "libckpt/read/base_check.h"

#include "format/native/stored.h"
#include "libckpt/read/base.h"
#include "libckpt/read/selection.h"

struct check {
    ckpt__source *delta;
    ckpt__chunk_refs *refs;
    ckpt__chunk_refs needed; /* of the base */
};

static ckpt__chunk_ref unselected(ckpt__chunk_ref ref)
{
    ref.part = ckpt__part_unselected(ref.part);
    return ref;
}

/* NULL if the chunk does not depend on the base. */
static int find_mark(const ckpt__chunk_ref *ref, const ckpt__base_mark **out)
{
    ckpt__stored stored;
    CKPT_TRY(ckpt__part_prefix_error(ckpt__native_find(ref->part, &stored), ref->part));
    *out = ckpt__table_mark(stored.table,
                            &stored.chunks[ckpt__chunk_at(&stored.chunking, ref->offset)]);
    return CKPT_OK;
}

static bool matches(const ckpt__base_mark *mark, const void *values, size_t size)
{
    return ckpt__start_hash(values, size) == mark->start &&
           ckpt__hash_equal(ckpt__hash_of(values, size), mark->hash);
}

static int examine_targets(void *context, ckpt__stream *stream, const ckpt__chunk_ref *refs,
                           size_t count)
{
    (void)stream;
    ckpt__chunk_ref *all = ((struct check *)context)->refs->items;
    for (ckpt__chunk_ref *ref = all + (refs - all); ref < refs + count; ref++) {
        const ckpt__base_mark *mark = NULL;
        ckpt__chunk_ref own = unselected(*ref);
        if (own.target && own.part.source->base && own.part.component != CKPT__VALUE)
            CKPT_TRY(find_mark(&own, &mark));
        ref->holds_base = mark && matches(mark, ref->target, ref->size);
    }
    return CKPT_OK;
}

static int note_need(struct check *check, ckpt__chunk_ref ref)
{
    const ckpt__base_mark *mark;
    ckpt__base *base = check->delta->base;
    ckpt__chunking chunking;
    CKPT_TRY(find_mark(&ref, &mark));
    if (!mark)
        return CKPT_OK;
    CKPT_TRY(base->find(base, ref.part, &ref.part));
    const ckpt__chunk_refs *needed = &check->needed;
    const ckpt__part *last = needed->count ? &needed->items[needed->count - 1].part : NULL;
    if (!last || last->entry != ref.part.entry || last->component != ref.part.component)
        CKPT_TRY(ckpt__base_failure(ckpt__part_prepare(ref.part, &chunking), check->delta));
    ref.target = NULL;
    return CKPT_PUSH(&check->needed, ref);
}

/* A chunk of an aggregate stands for that chunk of every component. */
static int list_needs(struct check *check)
{
    for (size_t i = 0; i < check->refs->count; i++) {
        ckpt__chunk_ref ref = unselected(check->refs->items[i]);
        if (ref.part.source != check->delta || ref.holds_base)
            continue;
        bool all = ref.part.component == CKPT__VALUE;
        size_t end = all ? ckpt__part_entry(ref.part)->layout.count : ref.part.component + 1;
        for (ref.part.component = all ? 0 : ref.part.component; ref.part.component < end;
             ref.part.component++)
            CKPT_TRY(note_need(check, ref));
    }
    return CKPT_OK;
}

struct comparison {
    ckpt__source *delta;
    bool wrong;
};

static int compare_chunk(void *context, const ckpt__chunk_ref *ref, const void *bytes)
{
    struct comparison *comparison = context;
    const ckpt__base_mark *mark;
    ckpt__chunk_ref own = *ref;
    own.part.source = comparison->delta;
    CKPT_TRY(find_mark(&own, &mark));
    comparison->wrong = !matches(mark, bytes, ref->size);
    return comparison->wrong ? ckpt__base_is_wrong(own.part) : CKPT_OK;
}

static int compare_batch(void *delta, ckpt__stream *stream, const ckpt__chunk_ref *refs,
                         size_t count)
{
    struct comparison comparison = {.delta = delta};
    int status = ckpt__stream_read(stream, refs, count, compare_chunk, &comparison);
    return comparison.wrong ? status : ckpt__base_failure(status, delta);
}

static int run_check(struct check *check, ckpt__job *job)
{
    bool same = true;
    CKPT_TRY(ckpt__scan(job, check->refs->items, check->refs->count, examine_targets, check));
    CKPT_TRY(list_needs(check));
    if (check->needed.count > 0)
        CKPT_TRY(ckpt__base_open(check->delta, &same));
    return same ? CKPT_OK
                : ckpt__scan(job, check->needed.items, check->needed.count, compare_batch,
                             check->delta);
}

int ckpt__base_check(ckpt__source *delta, ckpt__chunk_refs *refs, ckpt__job *job)
{
    struct check check = {.delta = delta, .refs = refs};
    int status = run_check(&check, job);
    CKPT_CLEAR(&check.needed);
    return status;
}
