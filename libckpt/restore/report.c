/* A report is worked out from the claims whenever it is asked for. */
#include "base/bytes.h"
#include "libckpt/read/selection.h"
#include "libckpt/restore/restore.h"

enum {
    NAMES_IN_MESSAGE = 12
};

struct listing {
    ckpt_restore *restore;
    ckpt__index seen;
};

static int list_name(struct listing *listing, const char *name)
{
    if (ckpt__index_find(&listing->seen, name) != CKPT__NONE)
        return CKPT_OK;
    CKPT_TRY(ckpt__index_put(&listing->seen, name, 0));
    return CKPT_PUSH(&listing->restore->names, name);
}

/* Component 0 is spelled out, since the bare name would read as the whole variable. */
static int list_component(struct listing *listing, const char *name, bool tiled, size_t component)
{
    const char *full;
    CKPT_TRY(ckpt__arena_format(&listing->restore->name_arena, &full, "%s%s", name,
                                tiled || component ? ckpt__component_suffix(tiled, component).text
                                                   : CKPT_REPLICA_MARK "0"));
    return list_name(listing, full);
}

/* A claim that a newer restore served was never checked against this one's remap list. */
static bool get_match(const ckpt_restore *restore, const ckpt__claim *claim, ckpt__match *match)
{
    if (!claim->name || claim->entry == CKPT__NONE)
        return false;
    *match = ckpt__claim_match(restore, claim);
    return ckpt__plan_check(match) == CKPT_OK;
}

static int list_claim(struct listing *listing, const ckpt__claim *claim, ckpt_finding finding)
{
    ckpt__match match;
    bool matched = get_match(listing->restore, claim, &match), listed = false;
    switch (finding) {
    case CKPT_MATCHED:
        listed = matched &&
                 !(claim->mismatched && listing->restore->flags & CKPT_RESTORE_SKIP_MISMATCHED);
        break;
    case CKPT_MISMATCHED:
        listed = matched && claim->mismatched;
        break;
    case CKPT_UNMATCHED:
        listed = claim->remote ? claim->name && claim->entry == CKPT__NONE
                               : ckpt__claim_is_unmatched(listing->restore, claim);
        listed = listed && ckpt__selection_takes(&listing->restore->selection, claim->name);
        break;
    case CKPT_REPEATED:
        listed = matched && ckpt__plan_repeats(&match);
        break;
    case CKPT_OVERWRITTEN:
        listed = claim->overwritten;
        break;
    default:
        matched = matched && claim->wanted.kind == CKPT_PER_REPLICA;
        for (size_t i = 0; matched && i < claim->wanted.replicas; i++)
            if (ckpt__plan_route(&match, i).action == CKPT__KEEP)
                CKPT_TRY(list_component(listing, claim->name, false, i));
    }
    return listed ? list_name(listing, claim->name) : CKPT_OK;
}

static int list_unconsumed_components(struct listing *listing)
{
    ckpt_restore *restore = listing->restore;
    const ckpt__catalog *catalog = &restore->source->catalog;
    bool **taken;
    CKPT_TRY(CKPT_ARENA_ALLOC(&restore->name_arena, taken, catalog->entries.count));
    for (size_t i = 0; i < restore->claims.count; i++) {
        const ckpt__claim *claim = &restore->claims.items[i];
        ckpt__match match;
        if (!get_match(restore, claim, &match))
            continue;
        if (!taken[claim->entry])
            CKPT_TRY(CKPT_ARENA_ALLOC(&restore->name_arena, taken[claim->entry],
                                      match.stored->layout.count));
        ckpt__plan_consumed(&match, taken[claim->entry]);
    }
    for (size_t i = 0; i < catalog->entries.count; i++) {
        const ckpt__entry *entry = &catalog->entries.items[i];
        for (size_t k = 0; taken[i] && k < entry->layout.count; k++)
            if (!taken[i][k])
                CKPT_TRY(list_component(listing, entry->name, entry->layout.tiled, k));
    }
    return CKPT_OK;
}

static int list(struct listing *listing, ckpt_finding finding)
{
    const ckpt_restore *restore = listing->restore;
    const ckpt__catalog *catalog = &restore->source->catalog;
    if (finding == CKPT_UNCONSUMED_COMPONENTS)
        return list_unconsumed_components(listing);
    for (size_t i = 0; finding == CKPT_UNCONSUMED && i < catalog->entries.count; i++)
        if (!restore->entries[i].taken)
            CKPT_TRY(list_name(listing, catalog->entries.items[i].name));
    for (size_t i = 0; finding != CKPT_UNCONSUMED && i < restore->claims.count; i++)
        CKPT_TRY(list_claim(listing, &restore->claims.items[i], finding));
    return CKPT_OK;
}

int ckpt_restore_names(ckpt_restore *restore, ckpt_finding finding, const char *const **names,
                       size_t *count)
{
    CKPT_REQUIRE(restore);
    CKPT_REQUIRE(count);
    if ((unsigned)finding > CKPT_MISMATCHED)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "unknown finding %d", (int)finding);
    struct listing listing = {.restore = restore};
    restore->names.count = 0;
    ckpt__arena_clear(&restore->name_arena);
    int status = list(&listing, finding);
    ckpt__index_clear(&listing.seen);
    if (names)
        *names = restore->names.items;
    *count = status == CKPT_OK ? restore->names.count : 0;
    return status;
}

static int describe(ckpt_restore *restore, ckpt_finding finding, ckpt__buffer *text)
{
    static const char *const headings[] = {
        [CKPT_UNMATCHED] = "not in the checkpoint",
        [CKPT_UNMATCHED_COMPONENTS] = "replicas that got no value",
        [CKPT_UNCONSUMED] = "stored but not restored",
        [CKPT_UNCONSUMED_COMPONENTS] = "stored components that were left out",
    };
    const char *const *names;
    size_t count;
    CKPT_TRY(ckpt_restore_names(restore, finding, &names, &count));
    if (count > 0)
        ckpt__put_format(text, "%s%s:", text->count ? "; " : "", headings[finding]);
    for (size_t i = 0; i < CKPT_MIN(count, NAMES_IN_MESSAGE); i++)
        ckpt__put_format(text, "%s %s", i ? "," : "", names[i]);
    if (count > NAMES_IN_MESSAGE)
        ckpt__put_format(text, " and %zu more", count - NAMES_IN_MESSAGE);
    return text->status;
}

static int refuse(const ckpt_restore *restore, const char *lists)
{
    ckpt__buffer advice = {0};
    bool advised = ckpt__restore_suggest_prefix(restore, &advice);
    int status = advice.status;
    if (status == CKPT_OK)
        status = ckpt__fail(CKPT_ERR_UNMATCHED, "%s%s%s", lists, advised ? "; " : "",
                            advised ? (const char *)advice.items : "");
    ckpt__buffer_clear(&advice);
    return status;
}

/* `findings` has a bit for each list that must be empty. */
static int require_none(ckpt_restore *restore, unsigned findings)
{
    ckpt__buffer text = {0};
    int status = CKPT_OK;
    for (unsigned i = CKPT_UNMATCHED; status == CKPT_OK && i <= CKPT_UNCONSUMED_COMPONENTS; i++)
        if (findings & 1U << i)
            status = describe(restore, (ckpt_finding)i, &text);
    if (status == CKPT_OK && text.count > 0)
        status = refuse(restore, (const char *)text.items);
    ckpt__buffer_clear(&text);
    return status;
}

static int require_success(const ckpt_restore *restore)
{
    CKPT_REQUIRE(restore);
    return restore->finished ? CKPT_OK : ckpt__fail(CKPT_ERR_UNMATCHED, "the restore failed");
}

int ckpt_restore_assert_consumed(ckpt_restore *restore)
{
    CKPT_TRY(require_success(restore));
    return require_none(restore, ~0U);
}

int ckpt_restore_assert_existing_objects_matched(ckpt_restore *restore)
{
    CKPT_TRY(require_success(restore));
    return require_none(restore, 1U << CKPT_UNMATCHED | 1U << CKPT_UNMATCHED_COMPONENTS);
}

int ckpt__restore_check_strict(ckpt_restore *restore)
{
    return require_none(restore, 1U << CKPT_UNMATCHED | 1U << CKPT_UNCONSUMED);
}

int ckpt_restore_assert_nontrivial_match(ckpt_restore *restore)
{
    size_t count;
    CKPT_TRY(require_success(restore));
    CKPT_TRY(ckpt_restore_names(restore, CKPT_MATCHED, NULL, &count));
    if (count > 0)
        return CKPT_OK;
    CKPT_TRY(ckpt__prefix_error(ckpt__restore_check_strict(restore), "no variable was restored"));
    return ckpt__fail(CKPT_ERR_UNMATCHED, "no variable was restored: there are none");
}

uint64_t ckpt_restore_bytes_read(const ckpt_restore *restore)
{
    return restore ? restore->bytes_read : 0;
}
