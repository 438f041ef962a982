#include "format/foreign/finding.h"

#include "base/bytes.h"
#include "base/text.h"
#include "format/foreign/pytorch/pytorch.h"
#include "format/native/cleanup.h"
#include "format/native/file_names.h"
#include "format/native/native.h"
#include "format/storage/burst.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

enum {
    NAMES_SHOWN = 3
};

/* What a folder may stand for, best first. The first pattern that matches anything decides. */
static const char *const candidates[] = {
    "saved_model.pb",
    "model.safetensors",
    "model.safetensors.index.json",
    "*.safetensors.index.json",
    CKPT__DCP_SHARD,
    "*.safetensors",
    "checkpoint",
    "*.index",
    "*.weights.h5",
    "*.h5",
    "*.hdf5",
    "*.keras",
    "*.npz",
    "*.onnx",
    "*.npy",
    "*.data-[0-9]*-of-[0-9]*",
    CKPT__DCP_METADATA,
    CKPT__DCP_RANK_METADATA,
    "*.distcp",
    "pytorch_model.bin",
    "*.bin.index.json",
    "*model*.bin",
    "*.pt",
    "*.pth",
    "*.ckpt",
};

#define ORBAX                                                                                      \
    "an Orbax checkpoint, which libckpt does not read. Convert it in Python, through Orbax: "      \
    "ckpt.save(NEW, orbax.checkpoint.StandardCheckpointer().restore(OLD))"

/* The files that mark Orbax's folders, whatever else those hold. */
static const char *const orbax_marks[] = {"_CHECKPOINT_METADATA", "_METADATA", "manifest.ocdbt"};

/* The names in a folder that pass some test. */
struct matches {
    size_t count;
    const char *first[NAMES_SHOWN];
};

static void note(struct matches *matches, const char *name)
{
    if (matches->count < NAMES_SHOWN)
        matches->first[matches->count] = name;
    matches->count++;
}

static struct matches matching(const ckpt__listing *listing, const char *pattern)
{
    struct matches matches = {0};
    for (size_t i = 0; i < listing->names.count; i++)
        if (fnmatch(pattern, listing->names.items[i], FNM_PERIOD) == 0)
            note(&matches, listing->names.items[i]);
    return matches;
}

static int fail_listing(int status, const char *folder, const char *what, struct matches matches)
{
    ckpt__buffer text = {0};
    for (size_t i = 0; i < CKPT_MIN(matches.count, NAMES_SHOWN); i++)
        ckpt__put_format(&text, "%s%s", i ? ", " : "", matches.first[i]);
    if (matches.count > NAMES_SHOWN)
        ckpt__put_format(&text, " and %zu more", matches.count - NAMES_SHOWN);
    status = text.status ? text.status : ckpt__fail(status, "%s %s: %s", folder, what, text.items);
    ckpt__buffer_clear(&text);
    return status;
}

static bool exists(const char *folder, const char *name, const char *rest)
{
    char *path;
    ckpt__facts facts;
    if (ckpt__format(&path, "%s/%s%s", folder, name, rest) != CKPT_OK)
        return false;
    bool found = ckpt__examine(path, &facts) == CKPT_OK && facts.kind != CKPT__IS_FOLDER;
    free(path);
    return found;
}

static int refuse_orbax(const char *folder, const ckpt__listing *listing)
{
    for (size_t i = 0; i < CKPT_COUNT(orbax_marks); i++)
        if (ckpt__listing_has(listing, orbax_marks[i]))
            return ckpt__fail(CKPT_ERR_FORMAT, "%s is " ORBAX, folder);
    return CKPT_OK;
}

/* What each name in a folder is. */
struct survey {
    const char *folder;
    const ckpt__listing *listing;
    enum {
        OTHER,
        INNER_CHECKPOINT,
        INNER_ORBAX
    } * kinds;
};

static int look_inside(void *context, size_t position)
{
    struct survey *survey = context;
    const char *folder = survey->folder, *name = survey->listing->names.items[position];
    ckpt__facts facts;
    if (ckpt__listing_examine(survey->listing, name, &facts) == CKPT_OK &&
        facts.kind == CKPT__IS_FILE)
        return CKPT_OK;
    if (exists(folder, name, "/_CHECKPOINT_METADATA"))
        survey->kinds[position] = INNER_ORBAX;
    else if (exists(folder, name, "/manifest.json") || exists(folder, name, "/saved_model.pb") ||
             exists(folder, name, "/" CKPT__DCP_METADATA))
        survey->kinds[position] = INNER_CHECKPOINT;
    return CKPT_OK;
}

static int find_inner(struct survey *survey, struct matches *out)
{
    size_t count = survey->listing->names.count;
    bool remote = ckpt__is_remote(survey->folder);
    CKPT_TRY(CKPT_ALLOC(survey->kinds, count));
    if (remote)
        CKPT_TRY(ckpt__burst(survey->folder, count, look_inside, survey));
    for (size_t i = 0; i < count; i++) {
        const char *name = survey->listing->names.items[i];
        if (!remote)
            look_inside(survey, i);
        if (survey->kinds[i] == INNER_ORBAX)
            return ckpt__fail(CKPT_ERR_FORMAT, "%s/%s is " ORBAX, survey->folder, name);
        if (survey->kinds[i] == INNER_CHECKPOINT)
            note(out, name);
    }
    return CKPT_OK;
}

static int explain_absence(const char *folder, const ckpt__listing *listing)
{
    struct matches inner = {0};
    struct survey survey = {.folder = folder, .listing = listing};
    int status = find_inner(&survey, &inner);
    free(survey.kinds);
    CKPT_TRY(status);
    if (inner.count > 0)
        return fail_listing(CKPT_ERR_NOT_FOUND, folder,
                            "is not a checkpoint itself; name one of those in it", inner);
    return ckpt__fail(CKPT_ERR_NOT_FOUND, "%s %s", folder,
                      listing->names.count ? "holds no checkpoint in a format that libckpt reads"
                                           : "is an empty folder, not a checkpoint");
}

/* Read as plain HDF5, a data file would pass for the whole checkpoint. */
static int refuse_unfinished(const char *folder, const ckpt__listing *listing)
{
    ckpt__save_id id;
    uint64_t files, bytes;
    size_t at = 0;
    while (at < listing->names.count &&
           ckpt__file_role_of(listing->names.items[at], &id) != CKPT__DATA_FILE)
        at++;
    if (at == listing->names.count)
        return CKPT_OK;
    if (ckpt__listing_has(listing, CKPT__MANIFEST_NAME))
        return ckpt__fail(CKPT_ERR_NOT_FOUND, "%s has data files but no manifest of ours", folder);
    CKPT_TRY(ckpt__measure_leftovers(folder, &files, &bytes));
    return ckpt__fail(CKPT_ERR_NOT_FOUND,
                      "%s has data files but no manifest.json: the save did not finish. Its "
                      "leftovers are %" PRIu64 " bytes in %" PRIu64 " file%s",
                      folder, bytes, files, files == 1 ? "" : "s");
}

/* Whether the files that match are the parts of one checkpoint, so that any leads to it. */
static bool matches_parts(const char *pattern)
{
    return strstr(pattern, ".data-") || strstr(pattern, ".distcp") ||
           strcmp(pattern, CKPT__DCP_RANK_METADATA) == 0 || strcmp(pattern, CKPT__DCP_SHARD) == 0;
}

static bool is_one_of_several_shards(const char *name)
{
    return (fnmatch("*-[0-9]*-of-[0-9]*.safetensors", name, 0) == 0 ||
            fnmatch("*-[0-9]*-of-[0-9]*.bin", name, 0) == 0) &&
           !strstr(name, "-of-00001.");
}

static int choose(const char *folder, const ckpt__listing *listing, char **out)
{
    CKPT_TRY(refuse_orbax(folder, listing));
    CKPT_TRY(refuse_unfinished(folder, listing));
    for (size_t i = 0; i < CKPT_COUNT(candidates); i++) {
        struct matches matches = matching(listing, candidates[i]);
        if (matches.count == 0 ||
            (strcmp(candidates[i], "checkpoint") == 0 && !matching(listing, "*.index").count))
            continue;
        if (!matches_parts(candidates[i]) && is_one_of_several_shards(matches.first[0]))
            return fail_listing(CKPT_ERR_NOT_FOUND, folder,
                                ckpt__ends_with(matches.first[0], ".bin")
                                    ? "has no .bin.index.json for its shards"
                                    : "has no .safetensors.index.json for its shards",
                                matches);
        if (!matches_parts(candidates[i]) && matches.count > 1)
            return fail_listing(CKPT_ERR_FORMAT, folder, "holds several checkpoints; name one",
                                matches);
        return ckpt__path_join(folder, matches.first[0], out);
    }
    return explain_absence(folder, listing);
}

int ckpt__find_in_folder(const char *path, char **out)
{
    ckpt__listing listing = {0};
    int status = ckpt__folder_list(path, &listing);
    if (status == CKPT_OK)
        status = choose(path, &listing, out);
    ckpt__listing_clear(&listing);
    return status;
}

int ckpt__find_by_prefix(const char *path, char **out)
{
    static const char *const endings[] = {".index", ".index.json"};
    for (size_t i = 0; i < CKPT_COUNT(endings); i++) {
        bool found;
        CKPT_TRY(ckpt__format(out, "%s%s", path, endings[i]));
        int status = ckpt__path_exists(*out, &found);
        if (status == CKPT_OK && found)
            return CKPT_OK;
        free(*out);
        *out = NULL;
        CKPT_TRY(status);
    }
    return ckpt__fail_absent(path);
}
