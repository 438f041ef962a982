/* What to say of a restore that matches no name: the change of prefix that would match most. */
#include "base/text.h"
#include "base/warning.h"
#include "libckpt/read/selection.h"
#include "libckpt/restore/restore.h"

#include <string.h>

enum {
    SAMPLED_CLAIMS = 8,
    GUESSES_FOR_EACH = 4
};

/* The first `ours` bytes of `name` stand where the first `theirs` bytes of `stored` do. */
struct guess {
    const char *name, *stored;
    size_t ours, theirs;
    size_t matches;
};

static bool starts_part(const char *name, size_t at)
{
    return at == 0 || name[at - 1] == '/' || name[at - 1] == '.';
}

/* The length of the longest end that two names share, in whole parts. */
static size_t shared_end(const char *a, const char *b)
{
    size_t i = strlen(a), k = strlen(b), shared = 0;
    for (size_t length = 1; i > 0 && k > 0 && a[--i] == b[--k]; length++)
        if (starts_part(a, i) && starts_part(b, k))
            shared = length;
    return shared;
}

static void count_matches(const ckpt_restore *restore, struct guess *guess, ckpt__buffer *scratch)
{
    for (size_t i = 0; i < restore->claims.count; i++) {
        const char *name = restore->claims.items[i].name;
        if (!name || strncmp(name, guess->name, guess->ours) != 0)
            continue;
        scratch->count = 0;
        ckpt__put(scratch, guess->stored, guess->theirs);
        ckpt__put_text(scratch, name + guess->ours);
        guess->matches += scratch->status == CKPT_OK &&
                          ckpt__index_find(&restore->source->catalog.names,
                                           (const char *)scratch->items) != CKPT__NONE;
    }
}

/* Tries the stored names that share most with `name`. */
static void improve(const ckpt_restore *restore, const char *name, struct guess *best,
                    ckpt__buffer *scratch)
{
    const ckpt__catalog *catalog = &restore->source->catalog;
    size_t longest = 0, tried = 0;
    for (size_t i = 0; i < catalog->entries.count; i++)
        longest = CKPT_MAX(longest, shared_end(name, catalog->entries.items[i].name));
    for (size_t i = 0; longest && tried < GUESSES_FOR_EACH && i < catalog->entries.count; i++) {
        const char *stored = catalog->entries.items[i].name;
        if (shared_end(name, stored) != longest)
            continue;
        struct guess guess = {name, stored, strlen(name) - longest, strlen(stored) - longest, 0};
        count_matches(restore, &guess, scratch);
        if (guess.matches > best->matches)
            *best = guess;
        tried++;
    }
}

static void put_advice(ckpt__buffer *text, const struct guess *guess)
{
    int ours = (int)guess->ours, theirs = (int)guess->theirs;
    ckpt__put_format(text, "%zu of your names would match ", guess->matches);
    if (!ours)
        ckpt__put_format(text, "with the prefix '%.*s'", theirs, guess->stored);
    else if (!theirs)
        ckpt__put_format(text, "without the prefix '%.*s'", ours, guess->name);
    else
        ckpt__put_format(text, "with the prefix '%.*s' in place of '%.*s'", theirs, guess->stored,
                         ours, guess->name);
}

static bool matches_nothing(const ckpt_restore *restore)
{
    for (size_t i = 0; i < restore->claims.count; i++)
        if (restore->claims.items[i].entry != CKPT__NONE)
            return false;
    return restore->claims.count > 0;
}

bool ckpt__restore_suggest_prefix(const ckpt_restore *restore, ckpt__buffer *text)
{
    if (!matches_nothing(restore))
        return false;
    struct guess best = {0};
    ckpt__buffer scratch = {0};
    size_t stride = restore->claims.count / SAMPLED_CLAIMS + 1;
    for (size_t i = 0; i < restore->claims.count; i += stride)
        if (restore->claims.items[i].name)
            improve(restore, restore->claims.items[i].name, &best, &scratch);
    text->status = text->status == CKPT_OK ? scratch.status : text->status;
    ckpt__buffer_clear(&scratch);
    if (best.matches > 0)
        put_advice(text, &best);
    return best.matches > 0;
}

static bool matches_a_claim(const ckpt_restore *restore, const char *glob)
{
    for (size_t i = 0; i < restore->claims.count; i++)
        if (ckpt_glob_matches(glob, restore->claims.items[i].name))
            return true;
    return false;
}

static bool misses_a_name(const ckpt_restore *restore)
{
    for (size_t i = 0; i < restore->claims.count; i++) {
        const ckpt__claim *claim = &restore->claims.items[i];
        if (ckpt__claim_is_unmatched(restore, claim) &&
            ckpt__selection_takes(&restore->selection, claim->name))
            return true;
    }
    return false;
}

static bool starts_a_name(const ckpt__catalog *catalog, const char *prefix)
{
    bool found = ckpt__index_find(&catalog->names, prefix) != CKPT__NONE;
    for (size_t i = 0; !found && i < catalog->entries.count; i++) {
        const ckpt__entry *entry = &catalog->entries.items[i];
        found = ckpt__starts_with(entry->name, prefix);
        for (size_t k = 0; !found && k < entry->alias_count; k++)
            found = ckpt__starts_with(entry->aliases[k], prefix);
    }
    return found;
}

/* A job keeps its renames after it has saved steps with the new names, so an idle one is suspect
 * only if a variable is left without a value. */
static void warn_of_idle_choices(const ckpt_restore *restore)
{
    const ckpt_selection *selection = &restore->selection;
    for (size_t i = 0; i < selection->exclude_count; i++)
        if (!restore->excluding[i] && !matches_a_claim(restore, selection->exclude[i]))
            ckpt__warn(CKPT_WARNING_RESTORE, "'%s' excludes nothing, as no name matches it",
                       selection->exclude[i]);
    if (selection->rename_count == 0 || !misses_a_name(restore))
        return;
    const ckpt__catalog *stored = &ckpt__source_unselected(restore->source)->catalog;
    for (size_t i = 0; i < selection->rename_count; i++)
        if (!starts_a_name(stored, selection->renames[i].from))
            ckpt__warn(CKPT_WARNING_RESTORE, "'%s' renames nothing, as no stored name starts so",
                       selection->renames[i].from);
}

static void warn_if_all_are_skipped(const ckpt_restore *restore)
{
    const char *skipped = NULL;
    if (!(restore->flags & CKPT_RESTORE_SKIP_MISMATCHED))
        return;
    for (size_t i = 0; i < restore->claims.count; i++) {
        const ckpt__claim *claim = &restore->claims.items[i];
        if (claim->entry == CKPT__NONE)
            continue;
        if (!claim->mismatched)
            return;
        skipped = skipped ? skipped : claim->name;
    }
    if (skipped)
        ckpt__warn(CKPT_WARNING_RESTORE,
                   "nothing was restored, as every variable has another shape, such as '%s'",
                   skipped);
}

int ckpt__restore_warn_of_no_match(const ckpt_restore *restore)
{
    const ckpt__catalog *catalog = &restore->source->catalog;
    ckpt__buffer text = {0};
    warn_of_idle_choices(restore);
    warn_if_all_are_skipped(restore);
    if (!matches_nothing(restore))
        return CKPT_OK;
    if (!ckpt__restore_suggest_prefix(restore, &text))
        ckpt__put_format(&text, "you ask for '%s', and it has %s%s%s",
                         restore->claims.items[0].name,
                         catalog->entries.count ? "names such as '" : "no variables",
                         catalog->entries.count ? catalog->entries.items[0].name : "",
                         catalog->entries.count ? "'" : "");
    int status = text.status;
    if (status == CKPT_OK)
        ckpt__warn(CKPT_WARNING_RESTORE, "%s: nothing was restored, as no name matches: %s",
                   catalog->folder ? catalog->folder : "the source", (const char *)text.items);
    ckpt__buffer_clear(&text);
    return status;
}
