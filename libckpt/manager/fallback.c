#include "libckpt/manager/fallback.h"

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
    if (!claim)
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
