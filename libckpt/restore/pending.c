#include "libckpt/restore/pending.h"

#include "base/types.h"
#include "format/native/file_names.h"
#include "libckpt/read/base.h"
#include "libckpt/restore/fill.h"
#include "libckpt/restore/tie.h"

const char *ckpt__pending_name(const ckpt_restore *restore, size_t entry, size_t k)
{
    const ckpt__entry *stored = &restore->source->catalog.entries.items[entry];
    if (restore->used[restore->entries[entry].first_name + k])
        return NULL;
    return k == 0 ? stored->name : stored->aliases[k - 1];
}

bool ckpt__is_pending(const ckpt_restore *restore, size_t entry)
{
    size_t aliases = restore->source->catalog.entries.items[entry].alias_count;
    for (size_t k = 0; !restore->entries[entry].taken && k <= aliases; k++)
        if (ckpt__pending_name(restore, entry, k))
            return true;
    return false;
}

static void supersede(ckpt_restore *older, const ckpt__catalog *newer)
{
    for (size_t i = 0; older->unused_count > 0 && i < newer->entries.count; i++) {
        const ckpt__entry *entry = &newer->entries.items[i];
        ckpt__restore_use_name(older, entry->name);
        for (size_t k = 0; k < entry->alias_count; k++)
            ckpt__restore_use_name(older, entry->aliases[k]);
    }
}

void ckpt__pending_adopt(ckpt_checkpoint *checkpoint, ckpt_restore *restore)
{
    ckpt_restore **restores = checkpoint->restores.items;
    size_t kept = 0;
    for (size_t i = 0; i < checkpoint->restores.count; i++) {
        supersede(restores[i], &restore->source->catalog);
        if (restores[i]->unused_count > 0 || restores[i]->references > 1)
            restores[kept++] = restores[i];
        else
            ckpt_restore_free(restores[i]);
    }
    restore->references++;
    restores[kept] = restore;
    checkpoint->restores.count = kept + 1;
}

static int open_carried(ckpt__carried_location *carried)
{
    if (!carried->source)
        CKPT_TRY(ckpt__open_checkpoint_for_reading(carried->path, &carried->source));
    const ckpt__catalog *catalog = &carried->source->catalog;
    ckpt__save_id id;
    if (catalog->files.count == 0 || !ckpt__is_save_file(catalog->files.items->name, &id) ||
        strcmp(id.text, carried->id.text) != 0)
        return ckpt__fail(CKPT_ERR_NOT_FOUND, "the checkpoint %s has been replaced", carried->path);
    return CKPT_OK;
}

static int find_carried(ckpt__carried_location *carried, const char *name, ckpt__part *out)
{
    CKPT_TRY(open_carried(carried));
    out->source = carried->source;
    if (!ckpt__catalog_find(&out->source->catalog, name, &out->entry, &out->component))
        return ckpt__fail(CKPT_ERR_NOT_FOUND, "%s does not have it", carried->path);
    return CKPT_OK;
}

int ckpt__pending_locate(ckpt_restore *restore, size_t entry, const char *name, ckpt__part *out)
{
    ckpt__carried_location *carried = restore->entries[entry].carried;
    if (carried)
        return ckpt__prefix_error(find_carried(carried, name, out), "%s: its pending value is lost",
                                  name);
    out->source = restore->source;
    ckpt__catalog_find(&restore->source->catalog, name, &out->entry, &out->component);
    return CKPT_OK;
}

/* Without a collective, a rank cannot know which others have a name, unless its devices say so. */
static int check_numbering(const ckpt_restore *restore, const ckpt__claim *claim)
{
    ckpt__match match = ckpt__claim_match(restore, claim);
    match.wanted.kind = ckpt__kind_on_several(match.wanted.kind);
    if (claim->spans || ckpt_group_size(restore->group) == 1 || !ckpt__plan_needs_replica(&match))
        return CKPT_OK;
    return ckpt__fail(CKPT_ERR_ARGUMENT,
                      "%s: its pending value differs between replicas, so put it on a device list "
                      "that spans the group, or track it before the restore",
                      claim->name);
}

static int fill(ckpt__filling *filling, ckpt_restore *restore, ckpt__claim *claim, bool *filled)
{
    ckpt__part stored = {0};
    CKPT_TRY(check_numbering(restore, claim));
    CKPT_TRY(ckpt__pending_locate(restore, claim->entry, claim->name, &stored));
    CKPT_TRY(ckpt__filling_add(filling, restore, claim, stored, filled));
    return ckpt__filling_run(filling, restore, NULL);
}

int ckpt__pending_fill(ckpt_checkpoint *checkpoint, const char *name, ckpt_variable *variable,
                       bool *filled, ckpt_restore **by)
{
    for (size_t i = checkpoint->restores.count; i-- > 0;) {
        ckpt_restore *restore = checkpoint->restores.items[i];
        /* An older restore never overwrites what a newer one gave under another name. */
        if (ckpt__restore_filler(restore, variable))
            return CKPT_OK;
        ckpt__claim claim = ckpt__restore_judge(restore, name, variable);
        const bool *used = ckpt__restore_name_used(restore, name);
        if (!claim.fills)
            continue;
        if (used && *used)
            return CKPT_OK;
        claim.mismatched = ckpt__claim_mismatches(restore, &claim);
        if (filled && claim.mismatched && restore->flags & CKPT_RESTORE_OVERLAP)
            return ckpt__fail(CKPT_ERR_SHAPE,
                              "%s: its pending value has another shape; for the overlap, make the "
                              "variable first and then track it",
                              name);
        ckpt__filling filling = {0};
        int status = fill(&filling, restore, &claim, filled);
        ckpt__filling_clear(&filling);
        *by = restore;
        return status;
    }
    return CKPT_OK;
}

int ckpt__pending_record(ckpt_checkpoint *checkpoint, const char *name, ckpt_variable *variable,
                         const ckpt_restore *by)
{
    ckpt_restore **restores = checkpoint->restores.items;
    bool served = false; /* by this restore or a newer one */
    for (size_t i = checkpoint->restores.count; i-- > 0;) {
        ckpt__claim claim = ckpt__restore_judge(restores[i], name, variable);
        served |= restores[i] == by;
        if (claim.fills && !served) {
            claim.entry = CKPT__NONE;
            claim.fills = false;
        }
        /* The variable has its value already, so if the files have gone since, the name is only
         * reported. */
        if (ckpt__match_equal_value(restores[i], &claim) == CKPT_ERR_MEMORY)
            return CKPT_ERR_MEMORY;
        claim.mismatched = ckpt__claim_mismatches(restores[i], &claim);
        CKPT_TRY(ckpt__restore_stage(restores[i], claim));
    }
    for (size_t i = 0; i < checkpoint->restores.count; i++)
        ckpt__restore_settle(restores[i]);
    return CKPT_OK;
}

void ckpt__pending_forget(ckpt_checkpoint *checkpoint, const char *name, ckpt_variable *variable)
{
    size_t names = 0;
    for (size_t i = 0; i < checkpoint->tracked.count; i++)
        names += checkpoint->tracked.items[i].variable == variable;
    for (size_t i = 0; i < checkpoint->restores.count; i++) {
        ckpt_restore *restore = checkpoint->restores.items[i];
        size_t at = ckpt__index_find(&restore->local_claims, name);
        if (at != CKPT__NONE)
            restore->claims.items[at].variable = NULL;
        /* With its last name the variable may go, and another may get its address. */
        if (names == 1 && ckpt__restore_filler(restore, variable))
            ckpt__index_put_bytes(&restore->filled, &variable, sizeof variable, CKPT__NONE);
    }
}

void ckpt_restore_expect_partial(ckpt_restore *restore)
{
    if (restore)
        restore->flags |= CKPT_RESTORE_PARTIAL;
}
