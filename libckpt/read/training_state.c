#include "libckpt/read/training_state.h"

#include "format/foreign/formats.h"
#include "format/native/native.h"
#include "format/storage/folder.h"
#include "libckpt/read/tree_notes.h"
#include "libckpt/read/view.h"

#include <fnmatch.h>

struct joining {
    ckpt__listing listing;
    ckpt__source *view, *state;
    ckpt__buffer name;
};

static bool is_state_file(const char *name)
{
    static const char *const patterns[] = {"@(optimizer|scheduler)?(_+([0-9])).@(pt|bin)",
                                           "scaler.pt", "rng_state?(_+([0-9])).pth",
                                           "random_states_+([0-9]).pkl"};
    for (size_t i = 0; i < CKPT_COUNT(patterns); i++)
        if (fnmatch(patterns[i], name, FNM_EXTMATCH) == 0)
            return true;
    return false;
}

static int prefixed(struct joining *joining, const char *stem, const char *name, const char **out)
{
    joining->name.count = 0;
    ckpt__put_format(&joining->name, "%s%s%s", stem, *stem ? "/" : "", name);
    *out = (const char *)joining->name.items;
    return joining->name.status;
}

static int add_entry(struct joining *joining, const char *stem, ckpt__source *source, size_t index)
{
    ckpt__catalog *catalog = &joining->view->catalog;
    const ckpt__entry *from = &source->catalog.entries.items[index];
    ckpt__entry like = *from;
    size_t at = catalog->entries.count;
    like.alias_count = 0;
    CKPT_TRY(prefixed(joining, stem, from->name, &like.name));
    CKPT_TRY(ckpt__catalog_add_like(catalog, &like));
    for (size_t i = 0; i < from->alias_count; i++) {
        CKPT_TRY(prefixed(joining, stem, from->aliases[i], &like.name));
        CKPT_TRY(ckpt__catalog_add_alias(catalog, at, like.name));
    }
    for (size_t i = 0; i < from->layout.count; i++)
        CKPT_TRY(ckpt__view_feed((ckpt__part){joining->view, at, i},
                                 &(ckpt__feed){{source, index, i}, NULL}, 1));
    return CKPT_OK;
}

static int add_source(struct joining *joining, const char *stem, ckpt__source *source)
{
    ckpt__catalog *to = &joining->view->catalog;
    const ckpt__catalog *from = &source->catalog;
    for (size_t i = 0; i < from->entries.count; i++)
        CKPT_TRY(add_entry(joining, stem, source, i));
    for (size_t i = 0; i < from->files.count; i++)
        CKPT_TRY(ckpt__catalog_add_file(to, from->files.items[i].name, from->files.items[i].size));
    for (size_t i = 0; i < from->warnings.count; i++)
        CKPT_TRY(
            ckpt__catalog_warn(to, "%s: %s", from->files.items[0].name, from->warnings.items[i]));
    return *stem ? ckpt__tree_notes_nest(&to->annotations, &from->annotations, stem)
                 : ckpt__catalog_copy_extras(to, from);
}

static int add_state_file(struct joining *joining, const char *name)
{
    ckpt__arena *arena = &joining->listing.arena;
    const char *path, *stem;
    CKPT_TRY(ckpt__arena_format(arena, &path, "%s/%s", joining->listing.folder, name));
    CKPT_TRY(ckpt__arena_format(arena, &stem, "%.*s", (int)strcspn(name, "."), name));
    ckpt__source_release(joining->state);
    int status = ckpt__source_open(path, false, &joining->state);
    /* A file of another kind stays unread, and a conversion says so. */
    if (status == CKPT_ERR_FORMAT ||
        (status == CKPT_OK && strcmp(joining->state->type->format, "pytorch") != 0))
        return CKPT_OK;
    CKPT_TRY(status);
    return add_source(joining, stem, joining->state);
}

static int join(struct joining *joining, const char *folder, ckpt__source **source)
{
    const ckpt__listing *listing = &joining->listing;
    const ckpt__catalog *weights = &(*source)->catalog;
    CKPT_TRY(ckpt__folder_list(folder, &joining->listing));
    if ((!ckpt__listing_has(listing, "optimizer.pt") &&
         !ckpt__listing_has(listing, "optimizer.bin")) ||
        is_state_file(weights->files.items[0].name))
        return CKPT_OK;
    CKPT_TRY(ckpt__view_new(&joining->view));
    ckpt__catalog *catalog = &joining->view->catalog;
    CKPT_TRY(ckpt__arena_text(&catalog->arena, weights->folder, &catalog->folder));
    CKPT_TRY(add_source(joining, "", *source));
    for (size_t i = 0; i < listing->names.count; i++)
        if (is_state_file(listing->names.items[i]))
            CKPT_TRY(add_state_file(joining, listing->names.items[i]));
    ckpt__source_release(*source);
    *source = ckpt__source_retain(joining->view);
    return CKPT_OK;
}

int ckpt__add_training_state(const char *folder, ckpt__source **source)
{
    struct joining joining = {0};
    bool is_folder = false;
    if (ckpt__native_manifest(*source))
        return CKPT_OK;
    int status = ckpt__is_same_place(folder, (*source)->catalog.folder, &is_folder);
    if (status == CKPT_ERR_NOT_FOUND) /* a prefix, which is no file itself */
        return CKPT_OK;
    if (status == CKPT_OK && is_folder)
        status = join(&joining, (*source)->catalog.folder, source);
    ckpt__listing_clear(&joining.listing);
    ckpt__source_release(joining.view);
    ckpt__source_release(joining.state);
    ckpt__buffer_clear(&joining.name);
    return status;
}
