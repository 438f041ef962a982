#include "base/text.h"
#include "base/types.h"
#include "format/json/json.h"
#include "format/native/manifest/component_budget.h"
#include "format/native/manifest/dataset_paths.h"
#include "format/native/manifest/layout.h"
#include "format/native/manifest/manifest.h"
#include "format/storage/folder.h"

#include <inttypes.h>
#include <limits.h>

struct placement {
    size_t count;
    const uint32_t *files, *devices;
};

struct parser {
    ckpt__catalog *catalog;
    ckpt__manifest *manifest;
    CKPT_VECTOR(ckpt__layout) layouts;
    CKPT_VECTOR(struct placement) placements;
    ckpt__index file_names;
    ckpt__component_budget budget;
    int64_t stored_bytes, tensor_bytes;
    ckpt__arena texts;
    bool is_delta;
};

static int malformed(const char *key)
{
    return ckpt__fail(CKPT_ERR_DAMAGED, "the member \"%s\" is missing or malformed", key);
}

/* The value is in or under the member `key`. */
static int take_text(struct parser *parser, ckpt__json value, const char *key, const char **out)
{
    CKPT_TRY(ckpt__json_text(value, &parser->texts, out));
    return *out ? CKPT_OK : malformed(key);
}

/* With a default in `*out`, the member is optional. */
static int get_text(struct parser *parser, const ckpt__json_keys *object, const char *key,
                    const char **out)
{
    ckpt__json member = ckpt__json_get(object, key);
    return member || !*out ? take_text(parser, member, key, out) : CKPT_OK;
}

static int get_integer(const ckpt__json_keys *object, const char *key, int64_t *out)
{
    return ckpt__json_integer(ckpt__json_get(object, key), out) ? CKPT_OK : malformed(key);
}

static int get_below(const ckpt__json_keys *object, const char *key, uint64_t bound, uint64_t *out)
{
    int64_t number;
    CKPT_TRY(get_integer(object, key, &number));
    *out = (uint64_t)number;
    return number >= 0 && *out < bound ? CKPT_OK : malformed(key);
}

static int get_hash(struct parser *parser, const ckpt__json_keys *object, const char *key,
                    ckpt__hash *out)
{
    const char *text = NULL;
    CKPT_TRY(get_text(parser, object, key, &text));
    return ckpt__hash_parse(text, out) ? CKPT_OK : malformed(key);
}

/* So that nobody's total overflows. */
static int add_bytes(int64_t *total, uint64_t bytes, size_t times)
{
    if (__builtin_mul_overflow(bytes, times, &bytes) ||
        __builtin_add_overflow(*total, bytes, total))
        return ckpt__fail(CKPT_ERR_DAMAGED, "the sizes add up to more than 63 bits can count");
    return CKPT_OK;
}

/* The name and size of a data file or of an attachment's. */
static int get_file(struct parser *parser, const ckpt__json_keys *object, const char *key,
                    const char **name, uint64_t *size)
{
    CKPT_TRY(take_text(parser, ckpt__json_get(object, key), key, name));
    if (!ckpt__is_file_name(*name))
        return ckpt__fail(CKPT_ERR_DAMAGED, "the file name '%s' leads out of the folder", *name);
    if (strlen(*name) > NAME_MAX)
        return ckpt__fail(CKPT_ERR_DAMAGED, "a file name has more than %d bytes", NAME_MAX);
    if (ckpt__index_find(&parser->file_names, *name) != CKPT__NONE ||
        strcmp(*name, CKPT__MANIFEST_NAME) == 0)
        return ckpt__fail(CKPT_ERR_DAMAGED, "the file '%s' has two uses", *name);
    CKPT_TRY(ckpt__index_put(&parser->file_names, *name, 0));
    CKPT_TRY(get_below(object, "size", INT64_MAX, size));
    return add_bytes(&parser->stored_bytes, *size, 1);
}

static int get_dictionary(struct parser *parser, const ckpt__json_keys *object, const char *key,
                          ckpt__dictionary *out)
{
    ckpt__json member = ckpt__json_get(object, key);
    if (!ckpt__json_is(member, CKPT__JSON_OBJECT))
        return malformed(key);
    for (ckpt__json at = ckpt__json_first_key(member); at; at = ckpt__json_next(at)) {
        const char *name, *value;
        CKPT_TRY(take_text(parser, at, key, &name));
        CKPT_TRY(take_text(parser, ckpt__json_value_of(at), key, &value));
        CKPT_TRY(ckpt__dictionary_set(out, name, value));
    }
    return CKPT_OK;
}

static int parse_each(struct parser *parser, const ckpt__json_keys *object, const char *key,
                      int (*parse)(struct parser *parser, ckpt__json element))
{
    ckpt__json array = ckpt__json_get(object, key);
    size_t position = 0;
    if (!ckpt__json_is(array, CKPT__JSON_ARRAY))
        return malformed(key);
    for (ckpt__json at = ckpt__json_first(array); at; at = ckpt__json_next(at), position++)
        CKPT_TRY(ckpt__prefix_error(parse(parser, at), "%s[%zu]", key, position));
    return CKPT_OK;
}

static int parse_feature(struct parser *parser, ckpt__json element)
{
    const char *feature;
    CKPT_TRY(take_text(parser, element, "requires", &feature));
    if (strcmp(feature, CKPT__DELTA_FEATURE) == 0) {
        parser->is_delta = true;
        return CKPT_OK;
    }
    return ckpt__fail(CKPT_ERR_UNSUPPORTED, "libckpt %s lacks the feature '%s'; use a newer one",
                      ckpt_version(), feature);
}

static int parse_base(struct parser *parser, ckpt__json value)
{
    ckpt__base_record *base = &parser->manifest->base;
    const char *path = NULL;
    ckpt__json_keys object;
    ckpt__json_list_keys(value, &object);
    CKPT_TRY(get_text(parser, &object, "path", &path));
    CKPT_TRY(get_hash(parser, &object, "id", &base->id));
    return *path ? ckpt__arena_text(&parser->catalog->arena, path, &base->path) : malformed("path");
}

static int parse_run(struct parser *parser, const ckpt__json_keys *object, ckpt__step_record *step)
{
    ckpt__hash name;
    if (!ckpt__json_get(object, "run"))
        return CKPT_OK;
    CKPT_TRY(get_hash(parser, object, "run", &name));
    memcpy(step->run, ckpt__hash_text(name).text, sizeof step->run);
    return ckpt__json_get(object, "inherited") ? get_integer(object, "inherited", &step->inherited)
                                               : CKPT_OK;
}

static int parse_step(struct parser *parser, ckpt__json value)
{
    ckpt__step_record *step = &parser->manifest->step;
    ckpt__json_keys object;
    ckpt__json_list_keys(value, &object);
    step->present = true;
    CKPT_TRY(get_integer(&object, "number", &step->number));
    CKPT_TRY(get_integer(&object, "sequence", &step->sequence));
    CKPT_TRY(get_integer(&object, "time_ms", &step->time_ms));
    CKPT_TRY(parse_run(parser, &object, step));
    return get_dictionary(parser, &object, "metrics", &step->metrics);
}

static int parse_device(struct parser *parser, ckpt__json element)
{
    size_t expected = parser->catalog->devices.count;
    const char *name;
    uint32_t position;
    CKPT_TRY(take_text(parser, element, "devices", &name));
    CKPT_TRY(ckpt__catalog_device(parser->catalog, name, &position));
    return position == expected ? CKPT_OK : malformed("devices");
}

static int parse_file(struct parser *parser, ckpt__json element)
{
    const char *name;
    uint64_t size;
    ckpt__seal seal;
    ckpt__json_keys object;
    ckpt__json_list_keys(element, &object);
    CKPT_TRY(get_file(parser, &object, "name", &name, &size));
    CKPT_TRY(get_below(&object, "table_offset", size, &seal.table_offset));
    CKPT_TRY(get_below(&object, "table_size", size - seal.table_offset + 1, &seal.table_size));
    CKPT_TRY(get_hash(parser, &object, "table_hash", &seal.table_hash));
    CKPT_TRY(get_hash(parser, &object, "rest_hash", &seal.rest_hash));
    CKPT_TRY(CKPT_PUSH(&parser->manifest->seals, seal));
    return ckpt__catalog_add_file(parser->catalog, name, size);
}

static int parse_attachment(struct parser *parser, ckpt__json element)
{
    ckpt__catalog *catalog = parser->catalog;
    ckpt__attachment attachment = {.hashed = true};
    const char *file;
    ckpt__json_keys object;
    ckpt__json_list_keys(element, &object);
    ckpt__json kind = ckpt__json_get(&object, "kind");
    CKPT_TRY(get_text(parser, &object, "name", &attachment.name));
    CKPT_TRY(get_file(parser, &object, "file", &file, &attachment.size));
    CKPT_TRY(get_hash(parser, &object, "hash", &attachment.hash));
    attachment.kind = ckpt__json_equals(kind, "function") ? CKPT__FUNCTION : CKPT__ASSET;
    if (attachment.kind == CKPT__ASSET && !ckpt__json_equals(kind, "asset"))
        return malformed("kind");
    CKPT_TRY(ckpt__arena_format(&parser->texts, &attachment.path, "%s/%s", catalog->folder, file));
    if (ckpt__catalog_attachment(catalog, attachment.kind, attachment.name))
        return ckpt__fail(CKPT_ERR_DAMAGED, "two attachments are named '%s'", attachment.name);
    return ckpt__catalog_attach(catalog, &attachment);
}

static int parse_layout(struct parser *parser, ckpt__json element)
{
    ckpt__layout layout;
    CKPT_TRY(ckpt__layout_from_json(&parser->catalog->arena, element, &layout));
    return CKPT_PUSH(&parser->layouts, layout);
}

static int get_positions(struct parser *parser, const ckpt__json_keys *object, const char *key,
                         size_t count, size_t bound, const uint32_t **out)
{
    ckpt__json at = ckpt__json_first(ckpt__json_get(object, key));
    uint32_t *positions;
    CKPT_TRY(CKPT_ARENA_ALLOC(&parser->catalog->arena, positions, count));
    for (size_t i = 0; i < count; i++, at = ckpt__json_next(at)) {
        int64_t position;
        if (!ckpt__json_integer(at, &position) || (uint64_t)position >= bound)
            return malformed(key);
        positions[i] = (uint32_t)position;
    }
    *out = positions;
    return count > 0 && !at ? CKPT_OK : malformed(key);
}

static int parse_placement(struct parser *parser, ckpt__json element)
{
    const ckpt__catalog *catalog = parser->catalog;
    struct placement placement = {0};
    ckpt__json_keys object;
    ckpt__json_list_keys(element, &object);
    CKPT_TRY(ckpt__count_components(ckpt__json_get(&object, "files"), &placement.count));
    CKPT_TRY(get_positions(parser, &object, "files", placement.count, catalog->files.count,
                           &placement.files));
    if (ckpt__json_get(&object, "devices"))
        CKPT_TRY(get_positions(parser, &object, "devices", placement.count, catalog->devices.count,
                               &placement.devices));
    return CKPT_PUSH(&parser->placements, placement);
}

static int parse_types(struct parser *parser, const ckpt__json_keys *object, ckpt__entry *entry)
{
    const char *kind = NULL, *dtype = NULL, *aggregation = "none";
    ckpt__json diverged = ckpt__json_get(object, "diverged");
    CKPT_TRY(get_text(parser, object, "kind", &kind));
    CKPT_TRY(get_text(parser, object, "dtype", &dtype));
    CKPT_TRY(get_text(parser, object, "aggregation", &aggregation));
    CKPT_TRY(ckpt__kind_parse(kind, &entry->kind));
    CKPT_TRY(ckpt_dtype_parse(dtype, &entry->dtype));
    CKPT_TRY(ckpt__aggregation_parse(aggregation, &entry->aggregation));
    entry->diverged = ckpt__json_is(diverged, CKPT__JSON_TRUE);
    return !diverged || entry->diverged || ckpt__json_is(diverged, CKPT__JSON_FALSE)
               ? CKPT_OK
               : malformed("diverged");
}

/* get_below() refuses every position in an empty list, which the analyzer does not follow.
 * NOLINTBEGIN(clang-analyzer-core.NullDereference) */
static int parse_components(struct parser *parser, const ckpt__json_keys *object,
                            ckpt__entry *entry)
{
    int64_t shape[CKPT_MAX_RANK];
    size_t rank;
    uint64_t at;
    CKPT_TRY(ckpt__json_shape(ckpt__json_get(object, "shape"), &rank, shape));
    if (ckpt__json_get(object, "layout")) {
        CKPT_TRY(get_below(object, "layout", parser->layouts.count, &at));
        entry->layout = parser->layouts.items[at];
    } else {
        CKPT_TRY(ckpt__layout_whole(&parser->catalog->arena, rank, shape, 1, &entry->layout));
    }
    CKPT_TRY(get_below(object, "placement", parser->placements.count, &at));
    const struct placement *placement = &parser->placements.items[at];
    if (!ckpt__shape_equal(rank, shape, entry->layout.rank, entry->layout.shape) ||
        placement->count != entry->layout.count)
        return ckpt__fail(CKPT_ERR_DAMAGED, "its shape, layout and placement do not agree");
    entry->files = placement->files;
    entry->devices = placement->devices;
    if (ckpt__json_get(object, "replicas")) {
        CKPT_TRY(get_below(object, "replicas", INT64_MAX, &at));
        entry->replicas = at;
    }
    return ckpt__component_budget_spend(&parser->budget, parser->catalog, placement->count);
}
/* NOLINTEND(clang-analyzer-core.NullDereference) */

static int count_tensor_bytes(struct parser *parser, const ckpt__entry *entry)
{
    const ckpt__layout *layout = &entry->layout;
    if (layout->tiled || !layout->list)
        return add_bytes(&parser->tensor_bytes, ckpt__entry_bytes(entry, CKPT__VALUE),
                         layout->tiled ? 1 : layout->count);
    for (size_t i = 0; i < layout->count; i++)
        CKPT_TRY(add_bytes(&parser->tensor_bytes, ckpt__entry_bytes(entry, i), 1));
    return CKPT_OK;
}

static int parse_alias(struct parser *parser, ckpt__json element)
{
    const char *alias;
    CKPT_TRY(take_text(parser, element, "aliases", &alias));
    return ckpt__catalog_add_alias(parser->catalog, parser->catalog->entries.count - 1, alias);
}

static int parse_variable(struct parser *parser, const ckpt__json_keys *object)
{
    ckpt__entry entry = {0};
    char dataset[CKPT_MAX_NAME_BYTES + 2];
    CKPT_TRY(get_text(parser, object, "name", &entry.name));
    CKPT_TRY(ckpt__check_name(entry.name));
    entry.dataset = ckpt__usual_dataset(entry.name, dataset);
    CKPT_TRY(get_text(parser, object, "dataset", &entry.dataset));
    if (*entry.dataset != '/' || strlen(entry.dataset) > CKPT__LONGEST_DATASET)
        return malformed("dataset");
    CKPT_TRY(parse_types(parser, object, &entry));
    CKPT_TRY(parse_components(parser, object, &entry));
    CKPT_TRY(ckpt__catalog_add(parser->catalog, &entry));
    CKPT_TRY(count_tensor_bytes(parser, &entry));
    if (ckpt__json_get(object, "aliases"))
        return parse_each(parser, object, "aliases", parse_alias);
    return CKPT_OK;
}

/* As parse_each(), but it walks this long array only once. */
static int parse_variables(struct parser *parser, ckpt__json array)
{
    ckpt__json_keys object;
    if (!ckpt__json_is(array, CKPT__JSON_ARRAY))
        return malformed("variables");
    for (ckpt__json at = ckpt__json_first(array); at; at = ckpt__json_next_after(at, &object)) {
        size_t position = parser->catalog->entries.count;
        ckpt__json_list_keys(at, &object);
        CKPT_TRY(ckpt__prefix_error(parse_variable(parser, &object), "variables[%zu]", position));
    }
    return CKPT_OK;
}

static int parse_members(struct parser *parser, const ckpt__json_keys *root)
{
    CKPT_TRY(parse_each(parser, root, "requires", parse_feature));
    if (parser->is_delta)
        CKPT_TRY(ckpt__prefix_error(parse_base(parser, ckpt__json_get(root, "base")), "base"));
    CKPT_TRY(get_dictionary(parser, root, "metadata", &parser->catalog->metadata));
    CKPT_TRY(get_dictionary(parser, root, "annotations", &parser->catalog->annotations));
    if (ckpt__json_get(root, "step"))
        CKPT_TRY(parse_step(parser, ckpt__json_get(root, "step")));
    CKPT_TRY(parse_each(parser, root, "devices", parse_device));
    CKPT_TRY(parse_each(parser, root, "files", parse_file));
    CKPT_TRY(parse_each(parser, root, "attachments", parse_attachment));
    CKPT_TRY(parse_each(parser, root, "layouts", parse_layout));
    CKPT_TRY(parse_each(parser, root, "placements", parse_placement));
    return parse_variables(parser, ckpt__json_get(root, "variables"));
}

/* Copies a checked text, with only the escapes that the writer would have used. */
static int respell(struct parser *parser, const char *at, const char *end, ckpt__buffer *out)
{
    for (const char *quote, *text; (quote = memchr(at, '"', (size_t)(end - at)));) {
        const char *after = ckpt__json_string_end(quote);
        bool escaped = memchr(quote, '\\', (size_t)(after - quote));
        ckpt__put(out, at, (size_t)((escaped ? quote : after) - at));
        at = after;
        if (!escaped)
            continue;
        CKPT_TRY(ckpt__json_text((ckpt__json)quote, &parser->texts, &text));
        ckpt__put_json(out, json_string(text));
    }
    ckpt__put(out, at, (size_t)(end - at));
    return out->status;
}

/* A tool that rewrote the JSON may have escaped its strings in another way, so a text that does not
 * match gets a second chance. */
static int matches_checksum(struct parser *parser, const ckpt__json_keys *root, const char *text,
                            size_t size, bool *matches)
{
    ckpt__hash expected, actual;
    CKPT_TRY(get_hash(parser, root, "checksum", &expected));
    CKPT_TRY(ckpt__manifest_checksum(text, size, &actual));
    int status = CKPT_OK;
    if (!ckpt__hash_equal(actual, expected)) {
        ckpt__buffer again = {0};
        if ((status = respell(parser, text, text + size, &again)) == CKPT_OK)
            status = ckpt__manifest_checksum((const char *)again.items, again.count, &actual);
        ckpt__buffer_clear(&again);
    }
    *matches = ckpt__hash_equal(actual, expected);
    return status;
}

/* The checksum comes before the version, so that a changed digit there counts as damage. */
static int check_identity(struct parser *parser, const ckpt__json_keys *root, const char *text,
                          size_t size)
{
    bool ours = ckpt__json_equals(ckpt__json_get(root, "format"), "libckpt"), intact;
    int64_t version;
    if (!ckpt__json_integer(ckpt__json_get(root, "version"), &version))
        version = 0;
    if (!ours && !(ckpt__json_get(root, "checksum") && ckpt__json_get(root, "placements")))
        return ckpt__fail(CKPT_ERR_FORMAT, "it is not the manifest of a libckpt checkpoint");
    CKPT_TRY(matches_checksum(parser, root, text, size, &intact));
    if (!intact && version > CKPT__FORMAT_VERSION)
        return ckpt__fail(CKPT_ERR_DAMAGED,
                          "its checksum does not match, and its format version %" PRId64
                          " is newer than this library's %d",
                          version, CKPT__FORMAT_VERSION);
    if (!intact)
        return ckpt__fail(CKPT_ERR_DAMAGED, "its checksum does not match");
    if (version > CKPT__FORMAT_VERSION)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED,
                          "it has format version %" PRId64
                          ", and libckpt %s reads up to version %d; use a newer one",
                          version, ckpt_version(), CKPT__FORMAT_VERSION);
    return !ours ? malformed("format") : version < 1 ? malformed("version") : CKPT_OK;
}

static int parse_text(struct parser *parser, const char *text, size_t size)
{
    ckpt__json value;
    ckpt__json_keys root;
    CKPT_TRY(ckpt__json_parse(text, size, &value));
    ckpt__json_list_keys(value, &root);
    CKPT_TRY(check_identity(parser, &root, text, size));
    return parse_members(parser, &root);
}

int ckpt__manifest_parse(const char *text, size_t size, ckpt__catalog *catalog,
                         ckpt__manifest *manifest)
{
    struct parser parser = {.catalog = catalog, .manifest = manifest};
    int status = parse_text(&parser, text, size);
    CKPT_CLEAR(&parser.layouts);
    CKPT_CLEAR(&parser.placements);
    ckpt__index_clear(&parser.file_names);
    ckpt__arena_clear(&parser.texts);
    /* What would be the caller's mistake in a live variable is damage in a file. */
    bool invalid = status == CKPT_ERR_ARGUMENT || status == CKPT_ERR_SHAPE ||
                   status == CKPT_ERR_DTYPE || status == CKPT_ERR_EXISTS;
    return invalid ? CKPT_ERR_DAMAGED : status;
}

void ckpt__manifest_clear(ckpt__manifest *manifest)
{
    CKPT_CLEAR(&manifest->seals);
    ckpt__dictionary_clear(&manifest->step.metrics);
    manifest->step.present = false;
    manifest->base.path = NULL;
}
