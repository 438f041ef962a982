/* Each element of the large arrays is made, printed on a line of its own and released, so the
 * whole manifest is never a tree in memory. */
#include "format/native/manifest.h"
#include "format/native/manifest_layout.h"

/* The elements of one top-level array, as text. */
struct list {
    ckpt__buffer text;
    size_t count;
    ckpt__index known; /* by the hash of a key, where equal elements are written once */
};

struct printer {
    const ckpt__catalog *catalog;
    struct list devices, files, attachments, layouts, placements, variables;
    ckpt__buffer key;
    ckpt__arena arena;
};

static int add_element(struct list *list, json_t *element)
{
    ckpt__put_format(&list->text, "%s\n    ", list->count++ ? "," : "");
    ckpt__put_json(&list->text, element);
    return list->text.status;
}

static json_t *set_text(json_t *object, const char *key, const char *text)
{
    return ckpt__json_set(object, key, json_string(text));
}

static json_t *set_count(json_t *object, const char *key, uint64_t count)
{
    return ckpt__json_set(object, key, json_integer((json_int_t)count));
}

static json_t *dictionary_to_json(const ckpt__dictionary *dictionary)
{
    json_t *object = json_object();
    for (size_t i = 0; i < dictionary->pairs.count; i++)
        object = set_text(object, dictionary->pairs.items[i].key, dictionary->pairs.items[i].value);
    return object;
}

static json_t *step_to_json(const ckpt__step *step)
{
    json_t *object = ckpt__json_set(json_object(), "number", json_integer(step->number));
    object = ckpt__json_set(object, "sequence", json_integer(step->sequence));
    object = ckpt__json_set(object, "time_ms", json_integer(step->time_ms));
    return ckpt__json_set(object, "metrics", dictionary_to_json(&step->metrics));
}

static json_t *file_to_json(const ckpt__catalog_file *file, const ckpt__seal *seal)
{
    json_t *object = set_count(set_text(json_object(), "name", file->name), "size", file->size);
    object = set_count(object, "table_offset", seal->table_offset);
    object = set_count(object, "table_size", seal->table_size);
    object = set_text(object, "table_hash", ckpt__hash_text(seal->table_hash).text);
    return set_text(object, "rest_hash", ckpt__hash_text(seal->rest_hash).text);
}

static json_t *attachment_to_json(const ckpt__attachment *attachment)
{
    json_t *object = set_text(json_object(), "name", attachment->name);
    object = set_text(object, "kind", attachment->kind == CKPT__FUNCTION ? "function" : "asset");
    object = set_text(object, "file", strrchr(attachment->path, '/') + 1);
    object = set_count(object, "size", attachment->size);
    return set_text(object, "hash", ckpt__hash_text(attachment->hash).text);
}

static json_t *positions_to_json(const uint32_t *positions, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        array = ckpt__json_append(array, json_integer(positions ? positions[i] : 0));
    return array;
}

/* The position in the list of the element that has the printer's key: its end, if that is new. */
static int position_of_key(struct printer *printer, struct list *list, size_t *position)
{
    CKPT_TRY(printer->key.status);
    ckpt__hash hash = ckpt__hash_of(printer->key.items, printer->key.count);
    printer->key.count = 0;
    if ((*position = ckpt__index_find_bytes(&list->known, &hash, sizeof hash)) != CKPT__NONE)
        return CKPT_OK;
    const void *key = ckpt__arena_copy(&printer->arena, &hash, sizeof hash);
    *position = list->count;
    return key ? ckpt__index_put_bytes(&list->known, key, sizeof hash, *position) : CKPT_ERR_MEMORY;
}

static int share_layout(struct printer *printer, const ckpt__layout *layout, size_t *position)
{
    ckpt__put_layout_key(&printer->key, layout);
    CKPT_TRY(position_of_key(printer, &printer->layouts, position));
    if (*position < printer->layouts.count)
        return CKPT_OK;
    return add_element(&printer->layouts, ckpt__layout_to_json(layout));
}

static int share_placement(struct printer *printer, const ckpt__entry *entry, size_t *position)
{
    size_t count = entry->layout.count;
    uint64_t head[] = {count, !entry->files, !entry->devices};
    ckpt__put(&printer->key, head, sizeof head);
    ckpt__put(&printer->key, entry->files, entry->files ? count * sizeof *entry->files : 0);
    ckpt__put(&printer->key, entry->devices, entry->devices ? count * sizeof *entry->devices : 0);
    CKPT_TRY(position_of_key(printer, &printer->placements, position));
    if (*position < printer->placements.count)
        return CKPT_OK;
    json_t *object = ckpt__json_set(json_object(), "files", positions_to_json(entry->files, count));
    if (entry->devices)
        object = ckpt__json_set(object, "devices", positions_to_json(entry->devices, count));
    return add_element(&printer->placements, object);
}

static json_t *set_rare_members(json_t *object, const ckpt__entry *entry)
{
    if (entry->replicas != entry->layout.count)
        object = set_count(object, "replicas", entry->replicas);
    if (entry->aggregation != CKPT_AGGREGATE_NONE)
        object = set_text(object, "aggregation", ckpt_aggregation_name(entry->aggregation));
    if (entry->diverged)
        object = ckpt__json_set(object, "diverged", json_true());
    if (strcmp(entry->dataset + 1, entry->name) != 0)
        object = set_text(object, "dataset", entry->dataset);
    if (entry->alias_count == 0)
        return object;
    json_t *aliases = json_array();
    for (size_t i = 0; i < entry->alias_count; i++)
        aliases = ckpt__json_append(aliases, json_string(entry->aliases[i]));
    return ckpt__json_set(object, "aliases", aliases);
}

static int add_variable(struct printer *printer, const ckpt__entry *entry)
{
    const ckpt__layout *layout = &entry->layout;
    size_t layout_position = CKPT__NONE, placement;
    if (layout->tiled || layout->count > 1)
        CKPT_TRY(share_layout(printer, layout, &layout_position));
    CKPT_TRY(share_placement(printer, entry, &placement));
    json_t *object = set_text(json_object(), "name", entry->name);
    object = set_text(object, "kind", ckpt_kind_name(entry->kind));
    object = set_text(object, "dtype", ckpt_dtype_name(entry->dtype));
    object = ckpt__json_set(object, "shape", ckpt__json_integers(layout->shape, layout->rank));
    if (layout_position != CKPT__NONE)
        object = set_count(object, "layout", layout_position);
    object = set_count(object, "placement", placement);
    return add_element(&printer->variables, set_rare_members(object, entry));
}

static int fill_lists(struct printer *printer, const ckpt__manifest *manifest)
{
    const ckpt__catalog *catalog = printer->catalog;
    for (size_t i = 0; i < catalog->devices.count; i++)
        CKPT_TRY(add_element(&printer->devices, json_string(catalog->devices.items[i])));
    for (size_t i = 0; i < catalog->files.count; i++)
        CKPT_TRY(add_element(&printer->files,
                             file_to_json(&catalog->files.items[i], &manifest->seals.items[i])));
    for (size_t i = 0; i < catalog->attachments.count; i++)
        CKPT_TRY(
            add_element(&printer->attachments, attachment_to_json(&catalog->attachments.items[i])));
    for (size_t i = 0; i < catalog->entries.count; i++)
        CKPT_TRY(add_variable(printer, &catalog->entries.items[i]));
    return CKPT_OK;
}

static void put_member(ckpt__buffer *out, const char *key, json_t *value)
{
    ckpt__put_format(out, ",\n  \"%s\": ", key);
    ckpt__put_json(out, value);
}

/* Also releases the list. */
static void put_list(ckpt__buffer *out, const char *key, struct list *list)
{
    ckpt__put_format(out, ",\n  \"%s\": [", key);
    ckpt__put(out, list->text.items, list->text.count);
    ckpt__put_format(out, "%s]", list->count ? "\n  " : "");
    ckpt__buffer_clear(&list->text);
    ckpt__index_clear(&list->known);
}

static int fill_in_checksum(ckpt__buffer *text, size_t end)
{
    ckpt__hash hash;
    CKPT_TRY(text->status);
    if (text->count > CKPT_MAX_HEADER_BYTES)
        return ckpt__fail(CKPT_ERR_LIMIT, "the manifest would have %zu bytes; the limit is %d",
                          text->count, CKPT_MAX_HEADER_BYTES);
    CKPT_TRY(ckpt__manifest_checksum((const char *)text->items, text->count, &hash));
    memcpy(text->items + end - 2 * sizeof hash, ckpt__hash_text(hash).text, 2 * sizeof hash);
    return CKPT_OK;
}

int ckpt__manifest_print(const ckpt__catalog *catalog, const ckpt__manifest *manifest,
                         ckpt__buffer *out)
{
    struct printer printer = {.catalog = catalog};
    out->status = fill_lists(&printer, manifest);
    ckpt__put_format(out,
                     "{\n  \"format\": \"libckpt\",\n  \"version\": %d,\n  \"checksum\": \"%032d",
                     CKPT__FORMAT_VERSION, 0);
    size_t checksum_end = out->count;
    ckpt__put_format(out, "\",\n  \"requires\": []");
    put_member(out, "metadata", dictionary_to_json(&catalog->metadata));
    put_member(out, "annotations", dictionary_to_json(&catalog->annotations));
    if (manifest->step.present)
        put_member(out, "step", step_to_json(&manifest->step));
    put_list(out, "devices", &printer.devices);
    put_list(out, "files", &printer.files);
    put_list(out, "attachments", &printer.attachments);
    put_list(out, "layouts", &printer.layouts);
    put_list(out, "placements", &printer.placements);
    put_list(out, "variables", &printer.variables);
    ckpt__put_format(out, "\n}\n");
    ckpt__buffer_clear(&printer.key);
    ckpt__arena_clear(&printer.arena);
    return fill_in_checksum(out, checksum_end);
}
