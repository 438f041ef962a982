#include "libckpt/read/reader.h"

#include "format/source/attachment.h"
#include "format/storage/path.h"
#include "libckpt/read/base.h"
#include "libckpt/read/engine.h"
#include "libckpt/read/extras.h"
#include "libckpt/read/training_state.h"

#include <inttypes.h>

_Static_assert(CKPT_VALUE == CKPT__VALUE && (int)CKPT_FUNCTION == (int)CKPT__FUNCTION,
               "the public and private constants agree");

static const ckpt__catalog *catalog_of(const ckpt_reader *reader)
{
    return &ckpt__reader_source(reader)->catalog;
}

static int note_path(ckpt__source *source, const char *path)
{
    char *absolute;
    CKPT_TRY(ckpt__path_absolute(path, &absolute));
    int status = ckpt__arena_text(&source->catalog.arena, absolute, &source->opened_path);
    free(absolute);
    return status;
}

static int add_training_state(ckpt__source **source, const char *path)
{
    char *absolute;
    CKPT_TRY(ckpt__path_absolute(path, &absolute));
    int status = ckpt__add_training_state(absolute, source);
    free(absolute);
    return status;
}

int ckpt_reader_open(const char *path, uint32_t flags, ckpt_reader **out)
{
    CKPT_REQUIRE(path);
    CKPT_REQUIRE(out);
    CKPT_TRY(ckpt__check_flags(flags, CKPT_OPEN_RAW_NAMES | CKPT_OPEN_TRAINING_STATE,
                               CKPT_FUNCTION_NAME));
    ckpt__source *source;
    CKPT_TRY(ckpt__open_for_reading(path, flags & CKPT_OPEN_RAW_NAMES, &source));
    int status = flags & CKPT_OPEN_TRAINING_STATE ? add_training_state(&source, path) : CKPT_OK;
    if (status == CKPT_OK)
        status = note_path(source, path);
    if (status == CKPT_OK)
        *out = ckpt__source_reader(source);
    else
        ckpt__source_release(source);
    return status;
}

void ckpt_reader_free(ckpt_reader *reader)
{
    ckpt__source_release(ckpt__reader_source(reader));
}

int ckpt_reader_describe(const ckpt_reader *reader, ckpt_reader_info *out)
{
    CKPT_REQUIRE(reader);
    CKPT_REQUIRE(out);
    const ckpt__source_type *type = ckpt__reader_source(reader)->type;
    const ckpt__catalog *catalog = catalog_of(reader);
    ckpt_reader_info info = {.format = type->format,
                             .variable_count = catalog->entries.count,
                             .attachment_count = catalog->attachments.count,
                             .warning_count = catalog->warnings.count,
                             .checksummed = type->checksummed};
    for (size_t i = 0; i < catalog->files.count; i++)
        info.stored_bytes += catalog->files.items[i].size;
    for (size_t i = 0; i < catalog->attachments.count; i++)
        if (catalog->attachments.items[i].path)
            info.stored_bytes += catalog->attachments.items[i].size;
    return CKPT_EXPORT(ckpt_reader_info, out, &info);
}

static int check_index(size_t index, size_t count, const char *noun)
{
    if (index >= count)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "there is no %s %zu; there are %zu", noun, index,
                          count);
    return CKPT_OK;
}

static int find_part(const ckpt_reader *reader, size_t variable, size_t component, ckpt__part *out)
{
    CKPT_REQUIRE(reader);
    CKPT_TRY(check_index(variable, catalog_of(reader)->entries.count, "variable"));
    *out = (ckpt__part){ckpt__reader_source(reader), variable, component};
    if (component == CKPT_VALUE)
        return CKPT_OK;
    return check_index(component, ckpt__part_entry(*out)->layout.count, "component");
}

int ckpt_reader_variable(const ckpt_reader *reader, size_t variable, ckpt_stored_variable *out)
{
    ckpt__part part;
    CKPT_REQUIRE(out);
    CKPT_TRY(find_part(reader, variable, CKPT_VALUE, &part));
    const ckpt__entry *entry = ckpt__part_entry(part);
    ckpt_stored_variable stored = {.name = entry->name,
                                   .aliases = entry->aliases,
                                   .alias_count = entry->alias_count,
                                   .kind = entry->kind,
                                   .aggregation = entry->aggregation,
                                   .dtype = entry->dtype,
                                   .rank = (uint32_t)entry->layout.rank,
                                   .shape = entry->layout.shape,
                                   .component_count = entry->layout.count,
                                   .replica_count = entry->replicas,
                                   .bytes = ckpt__entry_total_bytes(entry),
                                   .diverged = entry->diverged,
                                   .tiled = entry->layout.tiled,
                                   .dataset = entry->dataset};
    return CKPT_EXPORT(ckpt_stored_variable, out, &stored);
}

int ckpt_reader_component(const ckpt_reader *reader, size_t variable, size_t component,
                          ckpt_stored_component *out)
{
    ckpt__part part;
    CKPT_REQUIRE(out);
    CKPT_TRY(find_part(reader, variable, component, &part));
    const ckpt__catalog *catalog = catalog_of(reader);
    const ckpt__entry *entry = ckpt__part_entry(part);
    CKPT_TRY(check_index(component, entry->layout.count, "component"));
    ckpt__box box;
    ckpt__entry_box(entry, component, &box);
    ckpt_stored_component stored = {.rank = (uint32_t)box.rank};
    memcpy(stored.offset, box.offset, box.rank * sizeof *box.offset);
    memcpy(stored.shape, box.shape, box.rank * sizeof *box.shape);
    if (entry->devices)
        stored.device = catalog->devices.items[entry->devices[component]];
    if (ckpt__part_file(part) < catalog->files.count)
        stored.file = catalog->files.items[ckpt__part_file(part)].name;
    memcpy(stored.suffix, ckpt__component_suffix(entry->layout.tiled, component).text,
           sizeof stored.suffix - 1);
    return CKPT_EXPORT(ckpt_stored_component, out, &stored);
}

static int find_attachment(const ckpt_reader *reader, size_t index, const ckpt__attachment **out)
{
    CKPT_REQUIRE(reader);
    CKPT_TRY(check_index(index, catalog_of(reader)->attachments.count, "attachment"));
    *out = &catalog_of(reader)->attachments.items[index];
    return CKPT_OK;
}

int ckpt_reader_attachment(const ckpt_reader *reader, size_t attachment,
                           ckpt_stored_attachment *out)
{
    const ckpt__attachment *found;
    CKPT_REQUIRE(out);
    CKPT_TRY(find_attachment(reader, attachment, &found));
    const char *slash = found->path ? strrchr(found->path, '/') : NULL;
    ckpt_stored_attachment stored = {.name = found->name,
                                     .file = slash ? slash + 1 : found->path,
                                     .size = found->size,
                                     .kind = found->kind};
    return CKPT_EXPORT(ckpt_stored_attachment, out, &stored);
}

const char *ckpt_reader_warning(const ckpt_reader *reader, size_t index)
{
    const ckpt__catalog *catalog = reader ? catalog_of(reader) : NULL;
    return catalog && index < catalog->warnings.count ? catalog->warnings.items[index] : NULL;
}

static const ckpt__dictionary *notes_of(const ckpt_reader *reader, ckpt_notes notes)
{
    return reader ? ckpt__extras_notes(&ckpt__reader_source(reader)->catalog, notes) : NULL;
}

const char *ckpt_reader_note(const ckpt_reader *reader, ckpt_notes notes, const char *key)
{
    const ckpt__dictionary *dictionary = notes_of(reader, notes);
    return dictionary && key ? ckpt__dictionary_get(dictionary, key) : NULL;
}

const char *ckpt_reader_note_key(const ckpt_reader *reader, ckpt_notes notes, size_t index)
{
    const ckpt__dictionary *dictionary = notes_of(reader, notes);
    return dictionary && index < dictionary->pairs.count ? dictionary->pairs.items[index].key
                                                         : NULL;
}

int ckpt_reader_find(const ckpt_reader *reader, const char *name, size_t *variable,
                     size_t *component)
{
    CKPT_REQUIRE(reader);
    CKPT_REQUIRE(name);
    size_t entry, part;
    if (!ckpt__catalog_find(catalog_of(reader), name, &entry, &part))
        return ckpt__fail(CKPT_ERR_NOT_FOUND, "no variable or component is named '%s'", name);
    if (variable)
        *variable = entry;
    if (component)
        *component = part;
    return CKPT_OK;
}

static int check_size(size_t size, uint64_t needed)
{
    if (size != needed)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the buffer has %zu bytes, but the data has %" PRIu64,
                          size, needed);
    return CKPT_OK;
}

static int choose_box(ckpt__part part, const ckpt_read_options *options, size_t size,
                      ckpt__box *box)
{
    const ckpt__entry *entry = ckpt__part_entry(part);
    ckpt__box whole;
    ckpt__entry_box(entry, part.component, &whole);
    ckpt__box_set(box, whole.rank, options->offset, options->shape ? options->shape : whole.shape);
    CKPT_TRY(ckpt__box_check(box, whole.shape));
    CKPT_TRY(ckpt_cast(NULL, options->dtype, NULL, entry->dtype, 0));
    return check_size(size, ckpt__shape_elements(box->rank, box->shape) *
                                ckpt_dtype_size(options->dtype));
}

int ckpt_reader_read(ckpt_reader *reader, size_t variable, size_t component,
                     const ckpt_read_options *options, void *out, size_t size)
{
    ckpt_read_options ours;
    ckpt__part part;
    ckpt__box box;
    CKPT_TRY(CKPT_IMPORT(ckpt_read_options, &ours, options));
    CKPT_TRY(find_part(reader, variable, component, &part));
    ours.dtype = ours.dtype ? ours.dtype : ckpt__part_entry(part)->dtype;
    CKPT_TRY(ckpt__part_prefix_error(choose_box(part, &ours, size, &box), part));
    if (size > 0)
        CKPT_REQUIRE(out);
    int64_t dense[CKPT_MAX_RANK];
    ckpt__dense_strides(box.rank, box.shape, ckpt_dtype_size(ours.dtype), dense);
    ckpt__target target = {.array = {out, ours.dtype, ours.strides ? ours.strides : dense}};
    CKPT_TRY(ckpt__part_prefix_error(ckpt__array_check_writable(target.array, box.rank, box.shape),
                                     part));
    ckpt__job job = {.threads = ours.threads};
    ckpt__engine engine = {0};
    int status = ckpt__engine_add(&engine, part, &box, &target, NULL);
    if (status == CKPT_OK)
        status = ckpt__engine_run(&engine, &job);
    ckpt__engine_clear(&engine);
    return status;
}

int ckpt_reader_read_attachment(ckpt_reader *reader, size_t attachment, void *out, size_t size)
{
    const ckpt__attachment *found;
    CKPT_TRY(find_attachment(reader, attachment, &found));
    CKPT_TRY(check_size(size, found->size));
    if (size > 0)
        CKPT_REQUIRE(out);
    return ckpt__attachment_read(found, out);
}

static int locate(ckpt__part part, uint64_t *offset)
{
    const ckpt__entry *entry = ckpt__part_entry(part);
    bool in_pieces = entry->layout.tiled && entry->layout.count > 1;
    if (part.component == CKPT__VALUE && (in_pieces || ckpt__entry_aggregates(entry)))
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "its value is made from several components");
    if (!part.source->type->locate)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "the format %s cannot be mapped",
                          part.source->type->format);
    part.component = part.component == CKPT__VALUE ? 0 : part.component;
    return part.source->type->locate(part, offset);
}

int ckpt_reader_locate(ckpt_reader *reader, size_t variable, size_t component, const char **path,
                       uint64_t *offset)
{
    ckpt__part part;
    CKPT_REQUIRE(path);
    CKPT_REQUIRE(offset);
    CKPT_TRY(find_part(reader, variable, component, &part));
    if (ckpt__is_remote(catalog_of(reader)->folder))
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "%s is remote, so it cannot be mapped into memory",
                          catalog_of(reader)->folder);
    CKPT_TRY(ckpt__part_prefix_error(locate(part, offset), part));
    part.component = component == CKPT__VALUE ? 0 : component;
    *path = catalog_of(reader)->files.items[ckpt__part_file(part)].path;
    return CKPT_OK;
}
