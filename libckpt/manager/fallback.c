#include "libckpt/manager/fallback.h"

#include "format/source/stream.h"
#include "libckpt/restore/pending.h"

static int discard(void *context, const ckpt__chunk_ref *ref, const void *bytes)
{
    (void)context, (void)ref, (void)bytes;
    return CKPT_OK;
}

static int read_batch(void *context, ckpt__stream *stream, const ckpt__chunk_ref *refs,
                      size_t count)
{
    return ckpt__stream_read(stream, refs, count, discard, context);
}

static int check_share(const ckpt_restore *restore, ckpt__chunk_refs *refs)
{
    const ckpt__catalog *catalog = &restore->source->catalog;
    size_t ranks = ckpt_group_size(restore->group), rank = ckpt_group_rank(restore->group),
           turn = 0;
    for (size_t i = 0; i < catalog->entries.count; i++) {
        bool pending = ckpt__is_pending(restore, i);
        for (size_t k = 0; k < catalog->entries.items[i].layout.count; k++)
            if (turn++ % ranks == rank && pending)
                CKPT_TRY(ckpt__chunk_refs_add(refs, (ckpt__part){restore->source, i, k}, 0));
    }
    /* Through the page cache, from which the variables may then be filled. */
    ckpt__job job = {.threads = restore->threads, .buffered_io = true};
    return refs->count ? ckpt__scan(&job, refs->items, refs->count, read_batch, NULL) : CKPT_OK;
}

int ckpt__check_pending(const ckpt_restore *restore)
{
    if (!restore || restore->unused_count == 0 || restore->flags & CKPT_RESTORE_PARTIAL)
        return CKPT_OK;
    ckpt__chunk_refs refs = {0};
    int status = check_share(restore, &refs);
    CKPT_CLEAR(&refs);
    return status;
}

void ckpt__drop_pending(ckpt_restore *restore)
{
    const ckpt__catalog *catalog = &restore->source->catalog;
    for (size_t i = 0; i < catalog->entries.count; i++)
        for (size_t k = 0; k <= catalog->entries.items[i].alias_count; k++)
            restore->used[restore->entries[i].first_name + k] = true;
    restore->unused_count = 0;
}

static bool fills_replica(const ckpt_restore *restore, const ckpt__claim *claim, size_t replica)
{
    ckpt__match match = ckpt__claim_match(restore, claim);
    return replica < claim->wanted.replicas &&
           ckpt__plan_route(&match, replica).action != CKPT__KEEP;
}

static bool same_stored_shape(const ckpt_restore *a, const ckpt__claim *of_a, const ckpt_restore *b,
                              const ckpt__claim *of_b)
{
    const ckpt__layout *x = &ckpt__claim_match(a, of_a).stored->layout,
                       *y = &ckpt__claim_match(b, of_b).stored->layout;
    return ckpt__shape_equal(x->rank, x->shape, y->rank, y->shape);
}

/* The two restores may be of different checkpoint objects, so they are joined by name. */
static bool is_rewritten(const ckpt_restore *failed, const ckpt__claim *touched,
                         const ckpt_restore *later)
{
    size_t at = later ? ckpt__index_find(&later->local_claims, touched->name) : CKPT__NONE;
    if (at == CKPT__NONE)
        return false;
    const ckpt__claim *claim = &later->claims.items[at];
    const ckpt_variable *variable = claim->variable;
    if (!claim->fills)
        claim = variable ? ckpt__restore_filler(later, variable) : NULL;
    if (!claim || (claim->mismatched && later->flags & CKPT_RESTORE_SKIP_MISMATCHED))
        return false;
    if (claim->mismatched && !same_stored_shape(failed, touched, later, claim))
        return false;
    /* The variable may have been freed, so this looks at the replicas of all ranks. */
    for (size_t i = 0; claim->wanted.kind == CKPT_PER_REPLICA && i < claim->wanted.replicas; i++)
        if (fills_replica(failed, touched, i) && !fills_replica(later, claim, i))
            return false;
    return true;
}

const char *ckpt__find_not_rewritten(const ckpt_restore *failed, const ckpt_restore *later)
{
    for (size_t i = 0; i < failed->claims.count; i++) {
        const ckpt__claim *claim = &failed->claims.items[i];
        bool touched = failed->finished ? claim->fills && !claim->remote : claim->overwritten;
        if (touched && !is_rewritten(failed, claim, later))
            return claim->name;
    }
    return NULL;
}
