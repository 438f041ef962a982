/* The text is printed directly, with each element of the large arrays on a line of its own. */
#include "base/decimal.h"
#include "format/native/manifest/layout.h"
#include "format/native/manifest/manifest.h"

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

static void put_raw(ckpt__buffer *out, const char *text)
{
    ckpt__put(out, text, strlen(text));
}

/* Each of these puts the text `before`, and then a value. */

static void put_integer(ckpt__buffer *out, const char *before, int64_t number)
{
    char digits[CKPT__DECIMAL_BYTES];
    put_raw(out, before);
    if (number < 0)
        put_raw(out, "-");
    ckpt__put(out, digits,
              ckpt__decimal(number < 0 ? -(uint64_t)number : (uint64_t)number, digits));
}

static void put_string(ckpt__buffer *out, const char *before, const char *text)
{
    size_t plain = 0;
    while ((unsigned char)text[plain] >= ' ' && text[plain] != '"' && text[plain] != '\\')
        plain++;
    put_raw(out, before);
    if (text[plain] != '\0') {
        ckpt__put_json(out, json_string(text));
        return;
    }
    put_raw(out, "\"");
    ckpt__put(out, text, plain);
    put_raw(out, "\"");
}

static void put_dictionary(ckpt__buffer *out, const char *before,
                           const ckpt__dictionary *dictionary)
{
    put_raw(out, before);
    put_raw(out, "{");
    for (size_t i = 0; i < dictionary->pairs.count; i++) {
        put_string(out, i ? "," : "", dictionary->pairs.items[i].key);
        put_string(out, ":", dictionary->pairs.items[i].value);
    }
    put_raw(out, "}");
}

/* NULL stands for zeros. There is at least one. */
static void put_positions(ckpt__buffer *out, const char *before, const uint32_t *positions,
                          size_t count)
{
    put_raw(out, before);
    for (size_t i = 0; i < count; i++)
        put_integer(out, i ? "," : "[", positions ? positions[i] : 0);
    put_raw(out, "]");
}

static void put_step(ckpt__buffer *out, const char *before, const ckpt__step_record *step)
{
    put_raw(out, before);
    put_integer(out, "{\"number\":", step->number);
    put_integer(out, ",\"sequence\":", step->sequence);
    put_integer(out, ",\"time_ms\":", step->time_ms);
    if (*step->run)
        ckpt__put_format(out, ",\"run\":\"%s\"", step->run);
    if (step->inherited)
        put_integer(out, ",\"inherited\":", step->inherited);
    put_dictionary(out, ",\"metrics\":", &step->metrics);
    put_raw(out, "}");
}

static void put_base(ckpt__buffer *out, const char *before, const ckpt__base_record *base)
{
    put_raw(out, before);
    put_string(out, "{\"path\":", base->path);
    put_string(out, ",\"id\":", ckpt__hash_text(base->id).text);
    put_raw(out, "}");
}

/* Where the next element goes. */
static ckpt__buffer *add_element(struct list *list)
{
    put_raw(&list->text, list->count++ ? ",\n    " : "\n    ");
    return &list->text;
}

static void put_file(ckpt__buffer *out, const ckpt__catalog_file *file, const ckpt__seal *seal)
{
    put_string(out, "{\"name\":", file->name);
    put_integer(out, ",\"size\":", (int64_t)file->size);
    put_integer(out, ",\"table_offset\":", (int64_t)seal->table_offset);
    put_integer(out, ",\"table_size\":", (int64_t)seal->table_size);
    put_string(out, ",\"table_hash\":", ckpt__hash_text(seal->table_hash).text);
    put_string(out, ",\"rest_hash\":", ckpt__hash_text(seal->rest_hash).text);
    put_raw(out, "}");
}

static void put_attachment(ckpt__buffer *out, const ckpt__attachment *attachment)
{
    put_string(out, "{\"name\":", attachment->name);
    put_string(out, ",\"kind\":", attachment->kind == CKPT__FUNCTION ? "function" : "asset");
    put_string(out, ",\"file\":", strrchr(attachment->path, '/') + 1);
    put_integer(out, ",\"size\":", (int64_t)attachment->size);
    put_string(out, ",\"hash\":", ckpt__hash_text(attachment->hash).text);
    put_raw(out, "}");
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
    if (*position == printer->layouts.count)
        ckpt__put_json(add_element(&printer->layouts), ckpt__layout_to_json(layout));
    return CKPT_OK;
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
    ckpt__buffer *out = add_element(&printer->placements);
    put_positions(out, "{\"files\":", entry->files, count);
    if (entry->devices)
        put_positions(out, ",\"devices\":", entry->devices, count);
    put_raw(out, "}");
    return CKPT_OK;
}

static void put_rare_members(ckpt__buffer *out, const ckpt__entry *entry)
{
    if (entry->replicas != entry->layout.count)
        put_integer(out, ",\"replicas\":", (int64_t)entry->replicas);
    if (entry->aggregation != CKPT_AGGREGATE_NONE)
        put_string(out, ",\"aggregation\":", ckpt_aggregation_name(entry->aggregation));
    if (entry->diverged)
        put_raw(out, ",\"diverged\":true");
    if (strcmp(entry->dataset + 1, entry->name) != 0)
        put_string(out, ",\"dataset\":", entry->dataset);
    for (size_t i = 0; i < entry->alias_count; i++)
        put_string(out, i ? "," : ",\"aliases\":[", entry->aliases[i]);
    if (entry->alias_count > 0)
        put_raw(out, "]");
}

static int add_variable(struct printer *printer, const ckpt__entry *entry)
{
    const ckpt__layout *layout = &entry->layout;
    ckpt__buffer *out = add_element(&printer->variables);
    size_t position;
    put_string(out, "{\"name\":", entry->name);
    put_string(out, ",\"kind\":", ckpt_kind_name(entry->kind));
    put_string(out, ",\"dtype\":", ckpt_dtype_name(entry->dtype));
    put_raw(out, ",\"shape\":[");
    for (size_t i = 0; i < layout->rank; i++)
        put_integer(out, i ? "," : "", layout->shape[i]);
    put_raw(out, "]");
    if (layout->tiled || layout->count > 1) {
        CKPT_TRY(share_layout(printer, layout, &position));
        put_integer(out, ",\"layout\":", (int64_t)position);
    }
    CKPT_TRY(share_placement(printer, entry, &position));
    put_integer(out, ",\"placement\":", (int64_t)position);
    put_rare_members(out, entry);
    put_raw(out, "}");
    return out->status;
}

static int fill_lists(struct printer *printer, const ckpt__manifest *manifest)
{
    const ckpt__catalog *catalog = printer->catalog;
    for (size_t i = 0; i < catalog->devices.count; i++)
        put_string(add_element(&printer->devices), "", catalog->devices.items[i]);
    for (size_t i = 0; i < catalog->files.count; i++)
        put_file(add_element(&printer->files), &catalog->files.items[i], &manifest->seals.items[i]);
    for (size_t i = 0; i < catalog->attachments.count; i++)
        put_attachment(add_element(&printer->attachments), &catalog->attachments.items[i]);
    for (size_t i = 0; i < catalog->entries.count; i++)
        CKPT_TRY(add_variable(printer, &catalog->entries.items[i]));
    return CKPT_OK;
}

/* Also releases the list, and passes on its failure. */
static void put_list(ckpt__buffer *out, const char *key, struct list *list)
{
    if (out->status == CKPT_OK)
        out->status = list->text.status;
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
    ckpt__put_format(out, "\",\n  \"requires\": [%s],\n  \"writer\": \"libckpt %s\"",
                     manifest->base.path ? "\"" CKPT__DELTA_FEATURE "\"" : "", ckpt_version());
    if (manifest->base.path)
        put_base(out, ",\n  \"base\": ", &manifest->base);
    put_dictionary(out, ",\n  \"metadata\": ", &catalog->metadata);
    put_dictionary(out, ",\n  \"annotations\": ", &catalog->annotations);
    if (manifest->step.present)
        put_step(out, ",\n  \"step\": ", &manifest->step);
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
