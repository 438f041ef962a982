#include "libckpt/read/reader.h"

#include "base/bytes.h"
#include "format/source/attachment.h"
#include "libckpt/read/split_axis.h"

#include <ckpt/model.h>

struct loading {
    ckpt_reader *reader;
    ckpt_devices *devices, *own_devices;
    ckpt_model *model;
    ckpt__buffer bytes;
    CKPT_VECTOR(ckpt_component) copies;
};

/* A scalar has no axis to split, so every device holds the one shard. */
static int share_scalar(struct loading *loading, ckpt_variable_spec *spec)
{
    for (size_t i = loading->copies.count; i < ckpt_devices_count(loading->devices); i++)
        CKPT_TRY(CKPT_PUSH(&loading->copies, CKPT_COMPONENT(.replica = i)));
    spec->components = loading->copies.items;
    spec->component_count = loading->copies.count;
    return CKPT_OK;
}

/* Before memory is allocated for a size that the files state. */
static int check_stored(ckpt__source *source, size_t entry)
{
    ckpt__chunking chunking;
    for (size_t i = 0; i < source->catalog.entries.items[entry].layout.count; i++)
        CKPT_TRY(ckpt__part_prepare((ckpt__part){source, entry, i}, &chunking));
    return CKPT_OK;
}

static int create_variable(struct loading *loading, const ckpt__entry *entry)
{
    ckpt_checkpoint *checkpoint = ckpt_model_checkpoint(loading->model);
    const ckpt__layout *layout = &entry->layout;
    bool ragged = layout->list && !layout->tiled;
    ckpt_variable_spec spec =
        CKPT_VARIABLE_SPEC(.kind = entry->kind, .aggregation = entry->aggregation,
                           .dtype = entry->dtype, .flags = ragged ? CKPT_VARIABLE_RESIZABLE : 0,
                           .rank = (uint32_t)layout->rank, .shape = layout->shape,
                           .devices = loading->devices);
    if (entry->kind == CKPT_SHARDED && layout->rank == 0)
        CKPT_TRY(share_scalar(loading, &spec));
    else if (entry->kind == CKPT_SHARDED)
        spec.shard_axis = (uint32_t)ckpt__first_split_axis(layout, CKPT__NONE);
    ckpt_variable *variable;
    CKPT_TRY(ckpt_checkpoint_create(checkpoint, entry->name, &spec, &variable));
    for (size_t i = 0; i < entry->alias_count; i++)
        CKPT_TRY(ckpt_checkpoint_track(checkpoint, entry->aliases[i], variable));
    return CKPT_OK;
}

static int append_piece(void *context, const void *bytes, size_t size, uint64_t offset)
{
    ckpt__buffer *buffer = context;
    (void)offset;
    ckpt__put(buffer, bytes, size);
    return buffer->status;
}

static int load_attachment(struct loading *loading, const ckpt__attachment *attachment)
{
    ckpt__buffer *bytes = &loading->bytes;
    ckpt_function *function;
    ckpt__hash hash;
    uint64_t size;
    bytes->count = 0;
    CKPT_TRY(CKPT_RESERVE(bytes, 1));
    CKPT_TRY(ckpt__attachment_stream(attachment, append_piece, bytes, &hash, &size));
    if (attachment->kind == CKPT__ASSET)
        return ckpt_checkpoint_attach(ckpt_model_checkpoint(loading->model), CKPT_ASSET,
                                      attachment->name, bytes->items, bytes->count);
    int status = ckpt_function_parse(bytes->items, bytes->count, &function);
    /* A cycle or an unbound name is the file's fault here, and not the caller's. */
    if (status == CKPT_ERR_ARGUMENT || status == CKPT_ERR_NOT_FOUND)
        status = CKPT_ERR_DAMAGED;
    CKPT_TRY(ckpt__prefix_error(status, "function '%s'", attachment->name));
    status = ckpt_model_add_function(loading->model, attachment->name, function);
    ckpt_function_free(function);
    return status;
}

static int copy_notes(ckpt_checkpoint *checkpoint, ckpt_notes notes, const ckpt__dictionary *from)
{
    for (size_t i = 0; i < from->pairs.count; i++)
        CKPT_TRY(ckpt_checkpoint_set_note(checkpoint, notes, from->pairs.items[i].key,
                                          from->pairs.items[i].value));
    return CKPT_OK;
}

static int choose_devices(struct loading *loading, ckpt_devices *devices)
{
    if (!devices)
        CKPT_TRY(ckpt_devices_cpu(1, &loading->own_devices));
    loading->devices = devices ? devices : loading->own_devices;
    if (ckpt_devices_local_count(loading->devices) == ckpt_devices_count(loading->devices))
        return CKPT_OK;
    return ckpt__fail(CKPT_ERR_ARGUMENT, "a model loads onto the devices of one process");
}

static int load(struct loading *loading, const char *path, const ckpt_load_options *options,
                ckpt_restore **report)
{
    ckpt_load_options settings;
    ckpt_restore_options restore;
    CKPT_TRY(CKPT_IMPORT(ckpt_load_options, &settings, options));
    CKPT_TRY(CKPT_IMPORT(ckpt_restore_options, &restore, settings.restore));
    restore.remap = restore.remap == CKPT_REMAP_DEFAULT ? CKPT_REMAP_CYCLE : restore.remap;
    CKPT_TRY(choose_devices(loading, settings.devices));
    CKPT_TRY(ckpt_reader_open(path, 0, &loading->reader));
    CKPT_TRY(ckpt_model_new(&loading->model));
    const ckpt__catalog *catalog = &ckpt__reader_source(loading->reader)->catalog;
    ckpt_checkpoint *checkpoint = ckpt_model_checkpoint(loading->model);
    for (size_t i = 0; i < catalog->attachments.count; i++)
        CKPT_TRY(ckpt__prefix_error(load_attachment(loading, &catalog->attachments.items[i]), "%s",
                                    path));
    CKPT_TRY(copy_notes(checkpoint, CKPT_METADATA, &catalog->metadata));
    CKPT_TRY(copy_notes(checkpoint, CKPT_ANNOTATIONS, &catalog->annotations));
    for (size_t i = 0; i < catalog->entries.count; i++) {
        CKPT_TRY(check_stored(ckpt__reader_source(loading->reader), i));
        CKPT_TRY(create_variable(loading, &catalog->entries.items[i]));
    }
    return ckpt_checkpoint_restore_from(checkpoint, loading->reader, &restore, report);
}

int ckpt_model_load(const char *path, const ckpt_load_options *options, ckpt_model **out,
                    ckpt_restore **report)
{
    if (report)
        *report = NULL;
    CKPT_REQUIRE(out);
    *out = NULL;
    CKPT_REQUIRE(path);
    struct loading loading = {0};
    int status = load(&loading, path, options, report);
    if (status == CKPT_OK) {
        *out = loading.model;
    } else {
        ckpt_model_free(loading.model);
        if (report) {
            ckpt_restore_free(*report);
            *report = NULL;
        }
    }
    ckpt_reader_free(loading.reader);
    ckpt_devices_free(loading.own_devices);
    ckpt__buffer_clear(&loading.bytes);
    CKPT_CLEAR(&loading.copies);
    return status;
}
