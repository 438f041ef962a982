#include "libckpt/read/selection.h"
#include "libckpt/restore/restore.h"
#include "variables/group/group.h"
#include "variables/variable/access.h"

int ckpt__check_remap(const ckpt_restore_options *options)
{
    if ((unsigned)options->remap > CKPT_REMAP_LIST)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "unknown remap %d", (int)options->remap);
    if ((options->remap == CKPT_REMAP_LIST) != (options->remap_list && options->remap_count))
        return ckpt__fail(CKPT_ERR_ARGUMENT, "CKPT_REMAP_LIST and a remap list go together");
    return CKPT_OK;
}

static int copy_remap(ckpt_restore *restore, const ckpt_restore_options *options)
{
    CKPT_TRY(ckpt__check_remap(options));
    size_t count = options->remap_list ? options->remap_count : 0;
    restore->remap = (ckpt__remap){
        options->remap,
        ckpt__arena_copy(&restore->arena, options->remap_list, count * sizeof *options->remap_list),
        count};
    return restore->remap.list ? CKPT_OK : CKPT_ERR_MEMORY;
}

static int select_part(ckpt_restore *restore, const ckpt_selection *given)
{
    ckpt__source *whole = restore->source;
    CKPT_TRY(ckpt__selection_copy(&restore->arena, given, &restore->selection));
    CKPT_TRY(
        CKPT_ARENA_ALLOC(&restore->arena, restore->excluding, restore->selection.exclude_count));
    CKPT_TRY(ckpt__source_select(whole, &restore->selection, restore->excluding, &restore->source));
    ckpt__source_release(whole);
    return CKPT_OK;
}

static int set_up(ckpt_restore *restore, const ckpt_restore_options *options)
{
    const uint32_t mismatch = CKPT_RESTORE_SKIP_MISMATCHED | CKPT_RESTORE_OVERLAP;
    CKPT_TRY(ckpt__check_flags(options->flags,
                               CKPT_RESTORE_CAST | CKPT_RESTORE_PARTIAL | CKPT_RESTORE_STRICT |
                                   CKPT_RESTORE_BUFFERED_IO | mismatch,
                               "ckpt_restore_options"));
    if ((options->flags & mismatch) == mismatch)
        return ckpt__fail(
            CKPT_ERR_ARGUMENT,
            "CKPT_RESTORE_SKIP_MISMATCHED and CKPT_RESTORE_OVERLAP exclude each other");
    CKPT_TRY(copy_remap(restore, options));
    if (options->selection)
        CKPT_TRY(select_part(restore, options->selection));
    const ckpt__catalog *catalog = &restore->source->catalog;
    CKPT_TRY(CKPT_ALLOC(restore->entries, catalog->entries.count));
    for (size_t i = 0; i < catalog->entries.count; i++) {
        const ckpt__entry *entry = &catalog->entries.items[i];
        restore->entries[i].first_name = restore->unused_count++;
        for (size_t k = 0; k < entry->alias_count; k++)
            CKPT_TRY(
                ckpt__index_put(&restore->aliases, entry->aliases[k], restore->unused_count++));
    }
    return CKPT_ARENA_ALLOC(&restore->arena, restore->used, restore->unused_count);
}

int ckpt__restore_new(ckpt__source *source, ckpt_group *group, const ckpt_restore_options *options,
                      ckpt_restore **out)
{
    ckpt_restore *restore;
    CKPT_TRY(CKPT_ALLOC(restore, 1));
    restore->references = 1;
    restore->source = ckpt__source_retain(source);
    restore->group = ckpt__group_retain(group);
    restore->flags = options->flags;
    restore->threads = options->threads;
    int status = set_up(restore, options);
    if (status != CKPT_OK)
        ckpt_restore_free(restore);
    else
        *out = restore;
    return status;
}

void ckpt__carried_location_release(ckpt__carried_location *carried)
{
    if (!carried || --carried->references > 0)
        return;
    ckpt__source_release(carried->source);
    free(carried->path);
    free(carried);
}

void ckpt_restore_free(ckpt_restore *restore)
{
    if (!restore || --restore->references > 0)
        return;
    for (size_t i = 0; restore->entries && i < restore->source->catalog.entries.count; i++)
        ckpt__carried_location_release(restore->entries[i].carried);
    free(restore->entries);
    CKPT_CLEAR(&restore->claims);
    CKPT_CLEAR(&restore->names);
    ckpt__index_clear(&restore->local_claims);
    ckpt__index_clear(&restore->filled);
    ckpt__index_clear(&restore->aliases);
    ckpt__arena_clear(&restore->name_arena);
    ckpt__arena_clear(&restore->arena);
    ckpt__source_release(restore->source);
    ckpt_group_free(restore->group);
    free(restore);
}

const ckpt__claim *ckpt__restore_filler(const ckpt_restore *restore, const ckpt_variable *variable)
{
    size_t at = ckpt__index_find_bytes(&restore->filled, &variable, sizeof variable);
    return at == CKPT__NONE ? NULL : &restore->claims.items[at];
}

bool ckpt__claim_is_unmatched(const ckpt_restore *restore, const ckpt__claim *claim)
{
    return claim->entry == CKPT__NONE && claim->variable &&
           !ckpt__restore_filler(restore, claim->variable);
}

ckpt__claim ckpt__restore_judge(const ckpt_restore *restore, const char *name,
                                const ckpt_variable *variable)
{
    const ckpt_devices *devices = ckpt_variable_devices(variable);
    ckpt_kind kind = ckpt_variable_kind(variable);
    ckpt__claim claim = {.name = name,
                         .variable = variable,
                         .wanted = {kind, ckpt_variable_aggregation(variable),
                                    kind == CKPT_PLAIN ? 1 : ckpt_devices_count(devices)},
                         .spans = ckpt__devices_group(devices) != NULL};
    const ckpt__claim *filler = ckpt__restore_filler(restore, variable);
    /* One variable can take only one stored value, however many of its names are stored. */
    if (!ckpt__catalog_find(&restore->source->catalog, name, &claim.entry, &claim.component) ||
        (filler && (filler->entry != claim.entry || filler->component != claim.component)))
        claim.entry = CKPT__NONE;
    claim.fills = claim.entry != CKPT__NONE && !filler;
    return claim;
}

int ckpt__restore_stage(ckpt_restore *restore, ckpt__claim claim)
{
    size_t at = restore->claims.count;
    CKPT_TRY(CKPT_RESERVE(&restore->claims, 1));
    CKPT_TRY(ckpt__arena_text(&restore->arena, claim.name, &claim.name));
    if (!claim.remote)
        CKPT_TRY(ckpt__index_put(&restore->local_claims, claim.name, CKPT__NONE));
    if (claim.fills) {
        const void *key = ckpt__arena_copy(&restore->arena, &claim.variable, sizeof claim.variable);
        CKPT_TRY(
            key ? ckpt__index_put_bytes(&restore->filled, key, sizeof claim.variable, CKPT__NONE)
                : CKPT_ERR_MEMORY);
    }
    restore->claims.items[at] = claim;
    return CKPT_OK;
}

void ckpt__restore_settle(ckpt_restore *restore)
{
    size_t at = restore->claims.count++;
    const ckpt__claim *claim = &restore->claims.items[at];
    if (claim->entry != CKPT__NONE)
        restore->entries[claim->entry].taken = true;
    if (claim->remote)
        return;
    ckpt__index_put(&restore->local_claims, claim->name, at);
    if (claim->fills)
        ckpt__index_put_bytes(&restore->filled, &claim->variable, sizeof claim->variable, at);
    ckpt__restore_use_name(restore, claim->name);
}

ckpt__match ckpt__claim_match(const ckpt_restore *restore, const ckpt__claim *claim)
{
    return (ckpt__match){&restore->source->catalog.entries.items[claim->entry], claim->component,
                         claim->wanted, restore->remap};
}

bool *ckpt__restore_name_used(const ckpt_restore *restore, const char *name)
{
    size_t at = ckpt__index_find(&restore->aliases, name);
    if (at != CKPT__NONE)
        return &restore->used[at];
    at = ckpt__index_find(&restore->source->catalog.names, name);
    return at == CKPT__NONE ? NULL : &restore->used[restore->entries[at].first_name];
}

void ckpt__restore_use_name(ckpt_restore *restore, const char *name)
{
    bool *used = ckpt__restore_name_used(restore, name);
    if (used && !*used) {
        *used = true;
        restore->unused_count--;
    }
}
