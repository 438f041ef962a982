#include "format/native/dependents.h"

#include "base/text.h"
#include "base/warning.h"
#include "format/native/base_place.h"
#include "format/storage/file.h"
#include "format/storage/folder.h"

#include <limits.h>
#include <stdio.h>

#define NOTES ".libckpt-deltas"
#define WAY_TO_STEPS "./" /* any other delta beside its base has "." */

/* What is absent, no checkpoint or closed to this user has nothing to say. A failure that may pass
 * must not be taken for that. */
static int unless_closed(int status)
{
    bool passing = status == CKPT_ERR_MEMORY || status == CKPT_ERR_CANCELLED ||
                   (status == CKPT_ERR_IO && !ckpt__was_closed());
    return passing ? status : CKPT_OK;
}

static int publish_note(const char *notes, const char *way)
{
    ckpt__hash_string name = ckpt__hash_text(ckpt__hash_of(way, strlen(way)));
    ckpt__save_id draft = ckpt__new_save_id();
    char *path;
    bool exists;
    size_t made;
    CKPT_TRY(ckpt__path_join(notes, name.text, &path));
    int status = ckpt__path_exists(path, &exists);
    free(path);
    if (status != CKPT_OK || exists)
        return status;
    CKPT_TRY(ckpt__folder_make(notes, &made));
    return ckpt__publish(&(ckpt__publication){.folder = notes,
                                              .name = name.text,
                                              .draft = draft.text,
                                              .bytes = way,
                                              .size = strlen(way),
                                              .replace = true});
}

static int leave_note(const char *home, const char *way)
{
    char *notes;
    CKPT_TRY(ckpt__path_join(home, NOTES, &notes));
    int status = publish_note(notes, way);
    free(notes);
    return unless_closed(status);
}

int ckpt__dependents_note(const char *home, const char *folder)
{
    char *way;
    CKPT_TRY(ckpt__path_between(home, folder, &way));
    int status = leave_note(home, way);
    free(way);
    return status;
}

int ckpt__dependents_note_steps(const char *home)
{
    return leave_note(home, WAY_TO_STEPS);
}

struct search {
    ckpt__dependents *found;
    bool but_steps;
    char *home, *folder, *base;
    ckpt__listing notes, names;
    ckpt__buffer way;
    ckpt__source *source;
};

static int examine(struct search *search, const char *name)
{
    ckpt__arena *arena = &search->found->arena;
    ckpt__dependent delta;
    ckpt__source_release(search->source);
    free(search->base);
    search->source = NULL;
    search->base = NULL;
    CKPT_TRY(ckpt__arena_format(arena, &delta.path, "%s/%s", search->folder, name));
    CKPT_TRY(ckpt__native_open(delta.path, &search->source));
    if (!ckpt__base_record_of(search->source))
        return CKPT_OK;
    CKPT_TRY(ckpt__base_place(search->source, &search->base));
    CKPT_TRY(ckpt__arena_text(arena, search->base, &delta.base));
    return CKPT_PUSH(&search->found->deltas, delta);
}

/* A user keeps a step by copying it beside the others, as with `cp -r step-300 best`. */
static bool may_be_copied_step(const struct search *search, const char *name)
{
    ckpt__facts facts;
    int length = 0;
    sscanf(name, "step-%*1[1-9]%n%*[0-9]%n", &length, &length);
    return *name != '.' && name[length] != '\0' && strcmp(name, "step-0") != 0 &&
           !(ckpt__listing_examine(&search->names, name, &facts) == CKPT_OK &&
             facts.kind != CKPT__IS_FOLDER);
}

static int follow_note(struct search *search, const char *name, bool but_steps)
{
    const char *path;
    ckpt__buffer_clear(&search->way);
    ckpt__listing_clear(&search->names);
    free(search->folder);
    search->folder = NULL;
    CKPT_TRY(
        ckpt__arena_format(&search->found->arena, &path, "%s/" NOTES "/%s", search->home, name));
    CKPT_TRY(ckpt__file_load(path, PATH_MAX, &search->way));
    ckpt__put(&search->way, "", 1);
    CKPT_TRY(search->way.status);
    CKPT_TRY(ckpt__path_follow(search->home, (const char *)search->way.items, &search->folder));
    CKPT_TRY(ckpt__folder_list(search->folder, &search->names));
    for (size_t i = 0; i < search->names.names.count; i++)
        if (!but_steps || may_be_copied_step(search, search->names.names.items[i]))
            CKPT_TRY(unless_closed(examine(search, search->names.names.items[i])));
    return CKPT_OK;
}

static int follow_notes(struct search *search, const char *home)
{
    char *notes;
    ckpt__hash hash;
    CKPT_TRY(ckpt__path_join(home, NOTES, &notes));
    int status = ckpt__folder_list(notes, &search->notes);
    free(notes);
    CKPT_TRY(status);
    CKPT_TRY(ckpt__path_resolve(home, &search->home));
    ckpt__hash own = ckpt__hash_of(WAY_TO_STEPS, strlen(WAY_TO_STEPS));
    for (size_t i = 0; i < search->notes.names.count; i++) {
        const char *name = search->notes.names.items[i];
        if (ckpt__hash_parse(name, &hash))
            CKPT_TRY(unless_closed(
                follow_note(search, name, search->but_steps && ckpt__hash_equal(hash, own))));
    }
    return CKPT_OK;
}

int ckpt__dependents_find(const char *home, bool but_steps, ckpt__dependents *out)
{
    struct search search = {.found = out, .but_steps = but_steps};
    int status = unless_closed(follow_notes(&search, home));
    ckpt__source_release(search.source);
    ckpt__listing_clear(&search.notes);
    ckpt__listing_clear(&search.names);
    ckpt__buffer_clear(&search.way);
    free(search.home);
    free(search.folder);
    free(search.base);
    return status;
}

static bool is_at(const char *base, const char *path)
{
    bool same;
    return ckpt__is_same_place(base, path, &same) == CKPT_OK && same;
}

const char *ckpt__dependent_of(const ckpt__dependents *dependents, const char *path)
{
    for (size_t i = 0; i < dependents->deltas.count; i++)
        if (is_at(dependents->deltas.items[i].base, path))
            return dependents->deltas.items[i].path;
    return NULL;
}

/* A base that is given as a folder of another format is made of the files in that folder. */
static int keep_dependents(ckpt__dependents *dependents, const char *path, const char *home)
{
    ckpt__facts facts;
    size_t kept = 0;
    int status = dependents->deltas.count ? ckpt__examine(path, &facts) : CKPT_ERR_NOT_FOUND;
    for (size_t i = 0; status == CKPT_OK && i < dependents->deltas.count; i++) {
        const char *base = dependents->deltas.items[i].base;
        if (is_at(base, path) || (facts.kind == CKPT__IS_FILE && is_at(base, home)))
            dependents->deltas.items[kept++] = dependents->deltas.items[i];
    }
    dependents->deltas.count = kept;
    return unless_closed(status);
}

int ckpt__dependents_of(const char *path, ckpt__dependents *out)
{
    char *absolute = NULL, *home = NULL;
    int status = ckpt__path_absolute(path, &absolute);
    if (status == CKPT_OK)
        status = ckpt__path_parent(absolute, &home);
    if (status == CKPT_OK)
        status = ckpt__dependents_find(home, false, out);
    if (status == CKPT_OK)
        status = keep_dependents(out, absolute, home);
    free(absolute);
    free(home);
    return status;
}

void ckpt__dependents_warn(const ckpt__dependents *dependents, bool replaced)
{
    for (size_t i = 0; i < dependents->deltas.count; i++)
        ckpt__warn(CKPT_WARNING_SAVE,
                   "%s was %s, but it was the base of the delta %s, which can now be read only "
                   "with a base that has the same values",
                   dependents->deltas.items[i].base, replaced ? "replaced" : "deleted",
                   dependents->deltas.items[i].path);
}

void ckpt__dependents_clear(ckpt__dependents *dependents)
{
    CKPT_CLEAR(&dependents->deltas);
    ckpt__arena_clear(&dependents->arena);
}
