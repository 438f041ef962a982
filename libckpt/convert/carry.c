/* What goes with the variables: metadata, annotations and attachments. */
#include "libckpt/convert/conversion.h"

#include "format/native/native.h"
#include "format/source/attachment.h"
#include "format/storage/folder.h"
#include "libckpt/convert/unread.h"
#include "libckpt/read/tree_notes.h"

#include <inttypes.h>

static const char *kind_name(const ckpt__attachment *attachment)
{
    return attachment->kind == CKPT__FUNCTION ? "function" : "asset";
}

static int carry_metadata(ckpt__draft *draft, const ckpt__input *input)
{
    ckpt_conversion *conversion = draft->conversion;
    ckpt__dictionary *to = &draft->view->catalog.metadata;
    const ckpt__dictionary *from = &input->source->catalog.metadata;
    for (size_t i = 0; i < from->pairs.count; i++) {
        const ckpt__pair *pair = &from->pairs.items[i];
        const char *kept = ckpt__dictionary_get(to, pair->key);
        if (kept && strcmp(kept, pair->value) != 0 &&
            !ckpt__dictionary_get(&conversion->added.metadata, pair->key))
            CKPT_TRY(ckpt__catalog_warn(&conversion->report,
                                        "the metadata '%s' of %s is left out: an earlier source "
                                        "has another value",
                                        pair->key, input->label));
    }
    return ckpt__dictionary_merge(to, from);
}

static int list_old_names(const ckpt_conversion *conversion, ckpt__dictionary *old_names)
{
    for (size_t i = 0; i < conversion->choices.count; i++) {
        const ckpt__choice *choice = &conversion->choices.items[i];
        if (choice->new_name && strcmp(choice->new_name, choice->name) != 0)
            CKPT_TRY(ckpt__dictionary_set(old_names, choice->new_name, choice->name));
    }
    return CKPT_OK;
}

static int carry_tree_notes(ckpt__draft *draft, const ckpt__dictionary *from)
{
    ckpt__dictionary old_names = {0};
    int status = list_old_names(draft->conversion, &old_names);
    if (status == CKPT_OK)
        status = ckpt__tree_notes_carry(&draft->view->catalog.annotations, from, &old_names);
    ckpt__dictionary_clear(&old_names);
    return status;
}

/* Annotations describe a tree of names, and but for Python's would be wrong about any other.
 * An export is for other programs, so Python's are not missed there. */
static int carry_annotations(ckpt__draft *draft, const ckpt__input *input)
{
    const ckpt__dictionary *from = &input->source->catalog.annotations;
    bool alone = draft->conversion->inputs.count == 1;
    bool valid = alone && ckpt__conversion_keeps_names(draft->conversion);
    for (size_t i = 0; i < from->pairs.count; i++) {
        const ckpt__pair *note = &from->pairs.items[i];
        if (ckpt__is_tree_note(note->key) && (alone || draft->exporting))
            continue;
        if (valid)
            CKPT_TRY(
                ckpt__dictionary_set(&draft->view->catalog.annotations, note->key, note->value));
        else
            CKPT_TRY(
                ckpt__catalog_warn(&draft->conversion->report,
                                   "the annotation '%s' of %s is left out, as the names that it "
                                   "describes have changed",
                                   note->key, input->label));
    }
    return alone && !draft->exporting ? carry_tree_notes(draft, from) : CKPT_OK;
}

static const ckpt__attachment *find_like(const ckpt__catalog *catalog, const ckpt__attachment *like)
{
    return ckpt__catalog_attachment(catalog, like->kind, like->name);
}

static int require_same(const ckpt__attachment *kept, const ckpt__attachment *other,
                        const char *label)
{
    ckpt__hash hashes[2];
    uint64_t size;
    CKPT_TRY(ckpt__attachment_stream(kept, NULL, NULL, &hashes[0], &size));
    CKPT_TRY(ckpt__attachment_stream(other, NULL, NULL, &hashes[1], &size));
    if (memcmp(&hashes[0], &hashes[1], sizeof *hashes) == 0)
        return CKPT_OK;
    return ckpt__fail(CKPT_ERR_CONFLICT, "the %s '%s' of %s is not that of an earlier source",
                      kind_name(other), other->name, label);
}

static bool is_wanted(const ckpt__draft *draft, const ckpt__attachment *attachment)
{
    const char *function = draft->options.function;
    return attachment->kind != CKPT__FUNCTION || !function ||
           strcmp(attachment->name, function) == 0;
}

static int carry_attachments(ckpt__draft *draft, const ckpt__catalog *from, const char *label)
{
    const ckpt__catalog *added = &draft->conversion->added;
    for (size_t i = 0; i < from->attachments.count; i++) {
        const ckpt__attachment *attachment = &from->attachments.items[i];
        if (!is_wanted(draft, attachment) || (from != added && find_like(added, attachment)))
            continue;
        bool beside =
            draft->options.flags & CKPT_CONVERT_PUBLISH && attachment->kind == CKPT__ASSET;
        ckpt__catalog *to = beside ? &draft->beside : &draft->view->catalog;
        const ckpt__attachment *kept = find_like(to, attachment);
        CKPT_TRY(kept ? require_same(kept, attachment, label)
                      : ckpt__catalog_attach(to, attachment));
    }
    return CKPT_OK;
}

static int pass_on_warnings(ckpt__draft *draft, const ckpt__input *input)
{
    const ckpt__catalog *catalog = &input->source->catalog;
    for (size_t i = 0; i < catalog->warnings.count; i++)
        CKPT_TRY(ckpt__catalog_warn(&draft->conversion->report, "%s: %s", input->label,
                                    catalog->warnings.items[i]));
    return CKPT_OK;
}

static bool is_same_folder(const char *a, const char *b)
{
    bool same;
    return ckpt__is_same_place(a, b, &same) == CKPT_OK && same;
}

/* A step's place in the order of commits means something in its own folder, and nowhere else. */
static int carry_step(ckpt__draft *draft, const ckpt__input *input)
{
    const ckpt__manifest *manifest = ckpt__native_manifest(input->source);
    if (!manifest || !manifest->step.present || draft->exporting)
        return CKPT_OK;
    if (is_same_folder(input->source->catalog.folder, draft->path)) {
        draft->step = &manifest->step;
        return CKPT_OK;
    }
    return ckpt__catalog_warn(&draft->conversion->report,
                              "%s: its record as step %" PRId64
                              " of a run, with its time and metrics, is left out",
                              input->label, manifest->step.number);
}

static int set_all(ckpt__dictionary *to, const ckpt__dictionary *from)
{
    for (size_t i = 0; i < from->pairs.count; i++)
        CKPT_TRY(ckpt__dictionary_set(to, from->pairs.items[i].key, from->pairs.items[i].value));
    return CKPT_OK;
}

int ckpt__draft_carry(ckpt__draft *draft)
{
    const ckpt_conversion *conversion = draft->conversion;
    ckpt__catalog *catalog = &draft->view->catalog;
    for (size_t i = 0; i < conversion->inputs.count; i++) {
        const ckpt__input *input = &conversion->inputs.items[i];
        CKPT_TRY(pass_on_warnings(draft, input));
        CKPT_TRY(ckpt__draft_warn_of_unread(draft, input));
        CKPT_TRY(carry_step(draft, input));
        CKPT_TRY(carry_metadata(draft, input));
        CKPT_TRY(carry_annotations(draft, input));
        CKPT_TRY(carry_attachments(draft, &input->source->catalog, input->label));
    }
    CKPT_TRY(set_all(&catalog->metadata, &conversion->added.metadata));
    /* Transformers 4 refuses a file whose metadata does not name a framework. */
    if (draft->options.flags & CKPT_CONVERT_PUBLISH &&
        !ckpt__dictionary_get(&catalog->metadata, "format"))
        CKPT_TRY(ckpt__dictionary_set(&catalog->metadata, "format", "pt"));
    CKPT_TRY(set_all(&catalog->annotations, &conversion->added.annotations));
    CKPT_TRY(carry_attachments(draft, &conversion->added, NULL));
    const char *function = draft->options.function;
    if (function && !ckpt__catalog_attachment(catalog, CKPT__FUNCTION, function))
        return ckpt__fail(CKPT_ERR_NOT_FOUND, "no source has a function named '%s'", function);
    return CKPT_OK;
}
