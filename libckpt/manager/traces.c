#include "libckpt/manager/traces.h"

#include "format/native/file_names.h"
#include "libckpt/manager/lookalikes.h"
#include "libckpt/manager/order.h"

#include <inttypes.h>

enum {
    DEEPEST = 3, /* as in lightning_logs/version_0/checkpoints */
    MOST_FOLDERS = 48,
    MOST_NAMES = 2000 /* that are examined in each */
};

#define CONVERT "to go on from it, restore it by its path, or have ckpt-save make a step of it"

struct place {
    const char *path;
    size_t depth;
    bool
        numbered; /* its name is a bare number, as Orbax gives its steps and launchers their logs */
};

/* Breadth first, so that the nearest sign is the one described. */
struct search {
    CKPT_VECTOR(struct place) places;
    ckpt__listing listing;
    ckpt__arena arena;
    ckpt__buffer *out;
    bool found;
};

static int report(struct search *search, const char *path, const char *what)
{
    ckpt__put_format(search->out, "%s %s", path, what);
    search->found = true;
    return CKPT_OK;
}

static bool has_name(const ckpt__listing *listing, bool (*test)(const char *name))
{
    for (size_t i = 0; i < listing->names.count; i++)
        if (test(listing->names.items[i]))
            return true;
    return false;
}

static bool is_save_file(const char *name)
{
    return ckpt__is_save_file(name, &(ckpt__save_id){0});
}

static bool is_no_log(const char *name)
{
    return !ckpt__looks_like_log(name);
}

static int judge_name(struct search *search, struct place place, const char *name)
{
    ckpt__facts facts;
    const char *path;
    CKPT_TRY(ckpt__listing_examine(&search->listing, name, &facts));
    CKPT_TRY(ckpt__arena_format(&search->arena, &path, "%s/%s", place.path, name));
    bool step_like = ckpt__looks_like_step(name);
    if (facts.kind == CKPT__IS_LINK && ckpt__examine(path, &facts) == CKPT_ERR_NOT_FOUND &&
        place.depth == 0 && (step_like || ckpt__looks_like_latest(name)))
        return report(search, path, "is a link that leads nowhere; is a disk not mounted?");
    if (facts.kind != CKPT__IS_FOLDER)
        return ckpt__looks_like_checkpoint_file(name, place.depth == 0)
                   ? report(search, path, "looks like a checkpoint; " CONVERT)
                   : CKPT_OK;
    if (step_like && place.depth > 0 && ckpt__step_number(name) != CKPT_NO_STEP)
        return report(search, place.path,
                      "has steps; to resume them, give the manager that folder");
    if (step_like)
        return report(
            search, path,
            "looks like a step, but a manager's steps are libckpt's own checkpoints, with "
            "names like step-100; " CONVERT);
    if (*name == '.' || place.depth == DEEPEST || search->places.count == MOST_FOLDERS)
        return CKPT_OK;
    bool numbered = place.depth == 0 && name[strspn(name, "0123456789")] == '\0';
    return CKPT_PUSH(&search->places, (struct place){path, place.depth + 1, numbered});
}

static bool is_unfinished(const ckpt_steps *steps, const char *name)
{
    for (size_t i = 0; i < steps->unfinished.count; i++)
        if (strcmp(ckpt__path_name(steps->unfinished.items[i]), name) == 0)
            return true;
    return false;
}

static int judge_place(struct search *search, const ckpt_steps *steps, struct place place)
{
    const ckpt__listing *listing = &search->listing;
    ckpt__listing_clear(&search->listing);
    CKPT_TRY(ckpt__folder_list(place.path, &search->listing));
    if (has_name(listing, is_save_file))
        return report(search, place.path,
                      place.depth > 0 ? "is a checkpoint, but is not named like step-100; " CONVERT
                                      : "is itself a checkpoint; give the manager the folder above "
                                        "it, or restore it by its path");
    if (place.numbered && (listing->names.count == 0 || has_name(listing, is_no_log)))
        return report(search, place.path, "looks like a step of another library; " CONVERT);
    for (size_t i = 0; !search->found && i < CKPT_MIN(listing->names.count, MOST_NAMES); i++) {
        const char *name = listing->names.items[i];
        if (place.depth > 0 || !is_unfinished(steps, name))
            if (judge_name(search, place, name) == CKPT_ERR_MEMORY)
                return CKPT_ERR_MEMORY;
    }
    return CKPT_OK;
}

/* What cannot be read here, such as lost+found, is no sign: the steps have already been listed. */
static int search_folder(struct search *search, const char *folder, const ckpt_steps *steps)
{
    CKPT_TRY(CKPT_PUSH(&search->places, (struct place){.path = folder}));
    for (size_t i = 0; !search->found && i < search->places.count; i++)
        if (judge_place(search, steps, search->places.items[i]) == CKPT_ERR_MEMORY)
            return CKPT_ERR_MEMORY;
    return CKPT_OK;
}

static void put_broken_link(int64_t number, ckpt__buffer *out)
{
    ckpt__put_format(
        out, "step %" PRId64 " is a link that leads to no checkpoint; is a disk not mounted?",
        number);
}

/* A first save that was killed leaves one step without a manifest, and no identity. */
static bool has_lost_manifests(const ckpt_steps *steps)
{
    return steps->orphaned > 1 || (steps->orphaned == 1 && steps->identity.has_file);
}

int ckpt__put_trace(const char *folder, const ckpt_steps *steps, ckpt__buffer *out)
{
    struct search search = {.out = out};
    int status = CKPT_OK;
    if (steps->dangling)
        ckpt__put_format(out, "%s is a link that leads nowhere; is a disk not mounted?",
                         steps->dangling);
    else if (steps->broken_links.count > 0)
        put_broken_link(*steps->broken_links.items, out);
    else if (has_lost_manifests(steps))
        ckpt__put_format(out,
                         "it has the files of %zu step%s without a manifest.json, such as %s; if "
                         "a copy left those out, copy them now, as saves clear such files away",
                         steps->orphaned, steps->orphaned == 1 ? "" : "s",
                         *steps->unfinished.items);
    else if (!steps->absent)
        status = search_folder(&search, folder, steps);
    CKPT_CLEAR(&search.places);
    ckpt__listing_clear(&search.listing);
    ckpt__arena_clear(&search.arena);
    return status != CKPT_OK ? status : out->status;
}

void ckpt__put_passed_over(const ckpt_steps *steps, const ckpt__listed *chosen, ckpt__buffer *out)
{
    for (size_t i = 0; i < steps->broken_links.count; i++)
        if (steps->broken_links.items[i] > chosen->info.number) {
            put_broken_link(steps->broken_links.items[i], out);
            return;
        }
    for (size_t i = steps->steps.count; i-- > 0;) {
        const ckpt__listed *step = &steps->steps.items[i];
        if (step->info.flags == CKPT_STEP_OTHER_RUN && step->info.number > chosen->info.number &&
            !ckpt__abandons(chosen, step)) {
            ckpt__put_format(out,
                             "step %" PRId64 " was saved by another run or under another number; "
                             "to go on from it, restore it by its number",
                             step->info.number);
            return;
        }
    }
}
