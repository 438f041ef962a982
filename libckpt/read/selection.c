#include "libckpt/read/selection.h"

#include "base/text.h"
#include "format/source/stream.h"
#include "libckpt/read/reader.h"
#include "libckpt/read/tree_notes.h"

#include <string.h>

const ckpt_rename *ckpt_rename_find(const ckpt_rename *renames, size_t count, const char *name)
{
    const ckpt_rename *best = NULL;
    for (size_t i = 0; renames && name && i < count; i++)
        if (renames[i].from && ckpt__starts_with(name, renames[i].from) &&
            (!best || strlen(renames[i].from) >= strlen(best->from)))
            best = &renames[i];
    return best;
}

static int copy_text(ckpt__arena *arena, const char *text, const char **out)
{
    if (!text)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "a glob or a prefix of the selection is NULL");
    return ckpt__arena_text(arena, text, out);
}

static int copy_globs(ckpt__arena *arena, const char *const **globs, size_t count)
{
    const char **copies;
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, copies, count));
    for (size_t i = 0; i < count; i++)
        CKPT_TRY(copy_text(arena, *globs ? (*globs)[i] : NULL, &copies[i]));
    *globs = copies;
    return CKPT_OK;
}

int ckpt__selection_copy(ckpt__arena *arena, const ckpt_selection *given, ckpt_selection *out)
{
    ckpt_rename *renames;
    CKPT_TRY(CKPT_IMPORT(ckpt_selection, out, given));
    CKPT_TRY(copy_globs(arena, &out->only, out->only_count));
    CKPT_TRY(copy_globs(arena, &out->exclude, out->exclude_count));
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, renames, out->rename_count));
    for (size_t i = 0; i < out->rename_count; i++) {
        ckpt_rename rename = out->renames ? out->renames[i] : (ckpt_rename){0};
        CKPT_TRY(copy_text(arena, rename.from, &renames[i].from));
        CKPT_TRY(copy_text(arena, rename.to, &renames[i].to));
    }
    out->renames = renames;
    return CKPT_OK;
}

/* `used` is NULL, or has a flag to set for each glob that matches. */
static bool match_any(const char *const *globs, size_t count, const char *name, bool *used)
{
    bool any = false;
    for (size_t i = 0; i < count; i++) {
        if ((any && (!used || used[i])) || !ckpt_glob_matches(globs[i], name))
            continue;
        any = true;
        if (used)
            used[i] = true;
    }
    return any;
}

static bool takes(const ckpt_selection *selection, const char *name, bool *including,
                  bool *excluding)
{
    bool excluded = match_any(selection->exclude, selection->exclude_count, name, excluding);
    return (selection->only_count == 0 ||
            match_any(selection->only, selection->only_count, name, including)) &&
           !excluded;
}

bool ckpt__selection_takes(const ckpt_selection *selection, const char *name)
{
    return takes(selection, name, NULL, NULL);
}

/* Each entry's `detail` is the entry of `inner` that it stands for. */
struct selected {
    ckpt__source source;
    ckpt__source *inner;
};

static ckpt__part inner_part(ckpt__part part)
{
    ckpt__source *inner = ((struct selected *)part.source)->inner;
    const ckpt__entry *entry = ckpt__part_entry(part)->detail;
    return (ckpt__part){inner, (size_t)(entry - inner->catalog.entries.items), part.component};
}

static int prepare(ckpt__part part, ckpt__chunking *chunking)
{
    part = inner_part(part);
    const ckpt__source_type *type = part.source->type;
    return type->prepare ? ckpt__part_prefix_error(type->prepare(part, chunking), part) : CKPT_OK;
}

/* Gives the reader its own references back. The inner ones are tagged with their positions. */
struct relay {
    const ckpt__chunk_ref *refs;
    ckpt__sink_fn sink;
    void *context;
};

static int pass_on(void *context, const ckpt__chunk_ref *ref, const void *bytes)
{
    const struct relay *relay = context;
    return relay->sink(relay->context, &relay->refs[ref->tag], bytes);
}

static int read_many(ckpt__stream *stream, const ckpt__chunk_ref *refs, size_t count,
                     ckpt__sink_fn sink, void *context)
{
    ckpt__chunk_ref *inner;
    CKPT_TRY(CKPT_ALLOC(inner, count));
    for (size_t i = 0; i < count; i++) {
        inner[i] = refs[i];
        inner[i].part = inner_part(refs[i].part);
        inner[i].tag = i;
    }
    int status =
        ckpt__stream_read(stream, inner, count, pass_on, &(struct relay){refs, sink, context});
    free(inner);
    return status;
}

static int locate(ckpt__part part, uint64_t *offset)
{
    part = inner_part(part);
    return part.source->type->locate(part, offset);
}

static void clear(ckpt__source *source)
{
    ckpt__source_release(((struct selected *)source)->inner);
}

const ckpt__source *ckpt__source_unselected(const ckpt__source *source)
{
    while (source->type->read_many == read_many)
        source = ((const struct selected *)source)->inner;
    return source;
}

ckpt__part ckpt__part_unselected(ckpt__part part)
{
    while (part.source->type->read_many == read_many)
        part = inner_part(part);
    return part;
}

struct selecting {
    const ckpt_selection *selection;
    const ckpt__catalog *from;
    ckpt__catalog *to;
    bool *including, *excluding;
    ckpt__index prefixes; /* so that a rename for each of many names is found at once */
    ckpt__dictionary old_names;
    ckpt__arena arena;
};

static int find_new_name(struct selecting *selecting, const char *name, const char **out)
{
    const ckpt_selection *selection = selecting->selection;
    size_t exact = ckpt__index_find(&selecting->prefixes, name);
    const ckpt_rename *rename =
        exact == CKPT__NONE ? ckpt_rename_find(selection->renames, selection->rename_count, name)
                            : &selection->renames[exact];
    *out = name;
    return rename
               ? ckpt__arena_join(&selecting->arena, rename->to, name + strlen(rename->from), out)
               : CKPT_OK;
}

static int add_name(ckpt__catalog *to, const ckpt__entry *entry, const char *name)
{
    size_t count = to->entries.count, owner = ckpt__index_find(&to->names, name);
    if (owner != CKPT__NONE && to->entries.items[owner].detail == entry)
        return CKPT_OK;
    if (owner != CKPT__NONE)
        return ckpt__fail(CKPT_ERR_CONFLICT, "two values would be named '%s'", name);
    if (count > 0 && to->entries.items[count - 1].detail == entry)
        return ckpt__catalog_add_alias(to, count - 1, name);
    ckpt__entry copy = *entry;
    copy.name = name;
    copy.alias_count = 0;
    copy.detail = entry;
    return ckpt__catalog_add(to, &copy);
}

/* The old name of what is left out is noted too, since an optimizer's state may refer to it. */
static int select_name(struct selecting *selecting, const ckpt__entry *entry, const char *old)
{
    const char *name;
    CKPT_TRY(find_new_name(selecting, old, &name));
    bool taken = takes(selecting->selection, name, selecting->including, selecting->excluding);
    if (taken)
        CKPT_TRY(
            ckpt__prefix_error(add_name(selecting->to, entry, name), "cannot rename '%s'", old));
    if (strcmp(name, old) == 0 || !*name)
        return CKPT_OK;
    return ckpt__dictionary_set(&selecting->old_names, name, old);
}

static int require_matches(const struct selecting *selecting)
{
    const ckpt_selection *selection = selecting->selection;
    for (size_t i = 0; i < selection->only_count; i++)
        if (!selecting->including[i])
            return ckpt__fail(CKPT_ERR_UNMATCHED, "nothing matches '%s'%s", selection->only[i],
                              selection->rename_count ? "; globs see the names after renaming"
                                                      : "");
    return CKPT_OK;
}

static int select_entries(struct selecting *selecting)
{
    const ckpt_selection *selection = selecting->selection;
    CKPT_TRY(CKPT_ARENA_ALLOC(&selecting->arena, selecting->including, selection->only_count));
    for (size_t i = 0; i < selection->rename_count; i++)
        CKPT_TRY(ckpt__index_put(&selecting->prefixes, selection->renames[i].from, i));
    for (size_t i = 0; i < selecting->from->entries.count; i++) {
        const ckpt__entry *entry = &selecting->from->entries.items[i];
        CKPT_TRY(select_name(selecting, entry, entry->name));
        for (size_t k = 0; k < entry->alias_count; k++)
            CKPT_TRY(select_name(selecting, entry, entry->aliases[k]));
    }
    return require_matches(selecting);
}

static int copy_rest(const struct selecting *selecting)
{
    const ckpt__catalog *from = selecting->from;
    ckpt__catalog *to = selecting->to;
    to->folder = from->folder;
    for (size_t i = 0; i < from->files.count; i++)
        CKPT_TRY(CKPT_PUSH(&to->files, from->files.items[i]));
    for (size_t i = 0; i < from->devices.count; i++)
        CKPT_TRY(CKPT_PUSH(&to->devices, from->devices.items[i]));
    for (size_t i = 0; i < from->warnings.count; i++)
        CKPT_TRY(CKPT_PUSH(&to->warnings, from->warnings.items[i]));
    for (size_t i = 0; i < from->attachments.count; i++)
        CKPT_TRY(ckpt__catalog_attach(to, &from->attachments.items[i]));
    CKPT_TRY(ckpt__dictionary_merge(&to->metadata, &from->metadata));
    return ckpt__tree_notes_carry(&to->annotations, &from->annotations, &selecting->old_names);
}

/* The type is the source's own, as its format and traits are those of what it reads. */
static int wrap(ckpt__source *inner, ckpt__source **out)
{
    struct typed {
        struct selected selected;
        ckpt__source_type type;
    } *made = ckpt__source_new(inner->type, sizeof *made);
    if (!made)
        return CKPT_ERR_MEMORY;
    made->type = (ckpt__source_type){.format = inner->type->format,
                                     .checksummed = inner->type->checksummed,
                                     .derived = true,
                                     .sequential = inner->type->sequential,
                                     .prepare = prepare,
                                     .read_many = read_many,
                                     .locate = inner->type->locate ? locate : NULL,
                                     .clear = clear};
    made->selected.inner = ckpt__source_retain(inner);
    *out = &made->selected.source;
    (*out)->type = &made->type;
    return CKPT_OK;
}

int ckpt__source_select(ckpt__source *source, const ckpt_selection *selection, bool *excluding,
                        ckpt__source **out)
{
    ckpt__source *selected;
    CKPT_TRY(wrap(source, &selected));
    struct selecting selecting = {selection, &source->catalog, .to = &selected->catalog};
    selecting.excluding = excluding;
    int status = select_entries(&selecting);
    if (status == CKPT_OK)
        status = copy_rest(&selecting);
    ckpt__index_clear(&selecting.prefixes);
    ckpt__dictionary_clear(&selecting.old_names);
    ckpt__arena_clear(&selecting.arena);
    if (status == CKPT_OK)
        *out = selected;
    else
        ckpt__source_release(selected);
    return status;
}

int ckpt_reader_select(ckpt_reader *reader, const ckpt_selection *selection, ckpt_reader **out)
{
    CKPT_REQUIRE(reader);
    CKPT_REQUIRE(out);
    ckpt__arena arena = {0};
    ckpt_selection copy;
    ckpt__source *selected = NULL;
    int status = ckpt__selection_copy(&arena, selection, &copy);
    if (status == CKPT_OK)
        status = ckpt__source_select(ckpt__reader_source(reader), &copy, NULL, &selected);
    ckpt__arena_clear(&arena);
    *out = ckpt__source_reader(selected);
    return status;
}
