/* Variables whose shapes are not the stored ones, in a restore that goes on regardless. */
#include "libckpt/restore/restore.h"
#include "variables/variable/access.h"

bool ckpt__restore_allows_mismatch(const ckpt_restore *restore)
{
    return restore->flags & (CKPT_RESTORE_SKIP_MISMATCHED | CKPT_RESTORE_OVERLAP);
}

static bool differs(const ckpt__claim *claim, const ckpt__match *match, size_t index)
{
    const ckpt_component *component = ckpt__variable_component(claim->variable, index);
    bool sharded = ckpt_variable_kind(claim->variable) == CKPT_SHARDED;
    ckpt__route route = ckpt__plan_route(match, claim->first_replica + component->replica);
    ckpt__box stored;
    if (route.action == CKPT__KEEP)
        return false;
    ckpt__entry_box(match->stored, route.action == CKPT__FILL ? route.component : match->component,
                    &stored);
    return !ckpt__shape_equal(stored.rank, stored.shape, component->rank,
                              sharded ? ckpt_variable_shape(claim->variable) : component->shape);
}

bool ckpt__claim_mismatches(const ckpt_restore *restore, const ckpt__claim *claim)
{
    if (!ckpt__restore_allows_mismatch(restore) || !claim->variable || claim->entry == CKPT__NONE ||
        ckpt__variable_flags(claim->variable) & CKPT_VARIABLE_RESIZABLE)
        return false;
    ckpt__match match = ckpt__claim_match(restore, claim);
    if (ckpt__plan_check(&match) != CKPT_OK)
        return false;
    for (size_t i = 0; i < ckpt_variable_component_count(claim->variable); i++)
        if (differs(claim, &match, i))
            return true;
    return false;
}
