/* A job's folder often holds more than its weights, such as optimizer.pt beside model.safetensors.
 * Whoever converts the folder should know what stayed behind. */
#include "libckpt/convert/unread.h"

#include "base/text.h"
#include "format/native/file_names.h"
#include "format/native/native.h"
#include "format/storage/mistaken_names.h"

#include <fnmatch.h>

enum {
    NAMES_SHOWN = 12
};

struct search {
    const ckpt__draft *draft;
    ckpt__listing listing;
    ckpt__index used; /* the names in the folder that some input reads, or that are written */
    ckpt__buffer names;
    size_t count;
};

/* Beside files of tensors: the Trainer's progress, and the folders of DeepSpeed and FSDP. */
static bool holds_state(const char *name)
{
    static const char *const patterns[] = {"*.ckpt", "trainer_state.json", "global_step[0-9]*",
                                           "optimizer_[0-9]*", "pytorch_model_fsdp*"};
    ckpt__save_id id;
    if (*name == '.' || ckpt__is_save_file(name, &id))
        return false;
    for (size_t i = 0; i < CKPT_COUNT(patterns); i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return ckpt__has_tensor_file_ending(name);
}

static int is_searched(const struct search *search, const char *folder, bool *out)
{
    int status = ckpt__is_same_place(folder, search->listing.folder, out);
    return status == CKPT_ERR_NOT_FOUND ? CKPT_OK : status;
}

static int note_input(struct search *search, const ckpt__catalog *catalog)
{
    bool here = false;
    if (catalog->folder)
        CKPT_TRY(is_searched(search, catalog->folder, &here));
    for (size_t i = 0; here && i < catalog->files.count; i++)
        CKPT_TRY(ckpt__index_put(&search->used, catalog->files.items[i].name, i));
    /* The plug-in for Transformers keeps a plain copy of this variable beside the checkpoint. */
    size_t entry, component;
    if (here && ckpt__catalog_find(catalog, "trainer_state", &entry, &component))
        CKPT_TRY(ckpt__index_put(&search->used, "trainer_state.json", 0));
    return CKPT_OK;
}

static int note_destination(struct search *search)
{
    char *folder;
    bool here;
    CKPT_TRY(ckpt__path_parent(search->draft->path, &folder));
    int status = is_searched(search, folder, &here);
    free(folder);
    return status == CKPT_OK && here
               ? ckpt__index_put(&search->used, ckpt__path_name(search->draft->path), 0)
               : status;
}

static int list_unread(struct search *search, const char *path)
{
    const ckpt_conversion *conversion = search->draft->conversion;
    int status = ckpt__folder_list(path, &search->listing);
    /* A source that was named as a file has no folder of its own, and not all storage has lists. */
    if (status == CKPT_ERR_NOT_FOUND || status == CKPT_ERR_UNSUPPORTED)
        return CKPT_OK;
    CKPT_TRY(status);
    for (size_t i = 0; i < conversion->inputs.count; i++)
        CKPT_TRY(note_input(search, &conversion->inputs.items[i].source->catalog));
    CKPT_TRY(note_destination(search));
    for (size_t i = 0; i < search->listing.names.count; i++) {
        const char *name = search->listing.names.items[i];
        if (holds_state(name) && ckpt__index_find(&search->used, name) == CKPT__NONE &&
            search->count++ < NAMES_SHOWN)
            ckpt__put_format(&search->names, "%s%s", search->count > 1 ? ", " : "", name);
    }
    if (search->count > NAMES_SHOWN)
        ckpt__put_format(&search->names, " and %zu more", search->count - NAMES_SHOWN);
    return search->names.status;
}

int ckpt__draft_warn_of_unread(ckpt__draft *draft, const ckpt__input *input)
{
    struct search search = {.draft = draft};
    int status =
        input->source->opened_path ? list_unread(&search, input->source->opened_path) : CKPT_OK;
    if (status == CKPT_ERR_IO)
        status = ckpt__catalog_warn(&draft->conversion->report,
                                    "%s: other checkpoint files in it may be left out: %s",
                                    input->label, ckpt_last_error());
    else if (status == CKPT_OK && search.count > 0)
        status = ckpt__catalog_warn(
            &draft->conversion->report,
            "%s: other checkpoint files in it were not read, and are left out: %s", input->label,
            (const char *)search.names.items);
    ckpt__index_clear(&search.used);
    ckpt__listing_clear(&search.listing);
    ckpt__buffer_clear(&search.names);
    return status;
}

static bool is_input(const ckpt_conversion *conversion, const char *folder)
{
    for (size_t i = 0; i < conversion->inputs.count; i++) {
        const char *other = conversion->inputs.items[i].source->catalog.folder;
        bool same;
        if (other && ckpt__is_same_place(folder, other, &same) == CKPT_OK && same)
            return true;
    }
    return false;
}

int ckpt__draft_warn_if_hidden(ckpt__draft *draft)
{
    char *folder;
    ckpt__source *there = NULL;
    int status = CKPT_OK;
    CKPT_TRY(ckpt__path_parent(draft->path, &folder));
    if (ckpt__native_open(folder, &there) == CKPT_OK && !is_input(draft->conversion, folder))
        status = ckpt__catalog_warn(&draft->conversion->report,
                                    "%s still holds another checkpoint, which libckpt reads in "
                                    "place of %s; delete that one, or name the file to read it",
                                    folder, ckpt__path_name(draft->path));
    ckpt__source_release(there);
    free(folder);
    return status;
}
