#include "base/text.h"
#include "base/types.h"
#include "format/folder.h"
#include "format/native/dataset_paths.h"
#include "format/native/manifest.h"
#include "format/native/manifest_layout.h"

#include <inttypes.h>

struct placement {
    size_t count;
    const uint32_t *files, *devices;
};

struct parser {
    ckpt__catalog *catalog;
    ckpt__manifest *manifest;
    CKPT_VECTOR(ckpt__layout) layouts;
    CKPT_VECTOR(struct placement) placements;
};

static int malformed(const char *key)
{
    return ckpt__fail(CKPT_ERR_DAMAGED, "the member \"%s\" is missing or malformed", key);
}

/* With a default in `*out`, the member is optional. */
static int get_text(const json_t *object, const char *key, const char **out)
{
    const json_t *member = json_object_get(object, key);
    if (member)
        *out = json_string_value(member);
    return *out ? CKPT_OK : malformed(key);
}

static int get_integer(const json_t *object, const char *key, int64_t *out)
{
    const json_t *member = json_object_get(object, key);
    *out = json_integer_value(member);
    return json_is_integer(member) ? CKPT_OK : malformed(key);
}

static int get_below(const json_t *object, const char *key, uint64_t bound, uint64_t *out)
{
    int64_t number;
    CKPT_TRY(get_integer(object, key, &number));
    *out = (uint64_t)number;
    return number >= 0 && *out < bound ? CKPT_OK : malformed(key);
}

static int get_hash(const json_t *object, const char *key, ckpt__hash *out)
{
    const char *text = NULL;
    CKPT_TRY(get_text(object, key, &text));
    return ckpt__hash_parse(text, out) ? CKPT_OK : malformed(key);
}

static int get_file_name(const json_t *object, const char *key, const char **out)
{
    CKPT_TRY(get_text(object, key, out));
    if (!ckpt__is_file_name(*out))
        return ckpt__fail(CKPT_ERR_DAMAGED, "the file name '%s' leads out of the folder", *out);
    return CKPT_OK;
}

static int get_dictionary(const json_t *object, const char *key, ckpt__dictionary *out)
{
    json_t *member = json_object_get(object, key);
    if (!json_is_object(member))
        return malformed(key);
    for (void *at = json_object_iter(member); at; at = json_object_iter_next(member, at)) {
        const char *value = json_string_value(json_object_iter_value(at));
        CKPT_TRY(value ? ckpt__dictionary_set(out, json_object_iter_key(at), value)
                       : malformed(key));
    }
    return CKPT_OK;
}

static int parse_each(struct parser *parser, const json_t *object, const char *key,
                      int (*parse)(struct parser *parser, const json_t *element))
{
    const json_t *array = json_object_get(object, key);
    if (!json_is_array(array))
        return malformed(key);
    for (size_t i = 0; i < json_array_size(array); i++)
        CKPT_TRY(ckpt__blame(parse(parser, json_array_get(array, i)), "%s[%zu]", key, i));
    return CKPT_OK;
}

static int refuse_feature(struct parser *parser, const json_t *feature)
{
    (void)parser;
    if (!json_is_string(feature))
        return malformed("requires");
    return ckpt__fail(CKPT_ERR_UNSUPPORTED, "libckpt %s lacks the feature '%s'; use a newer one",
                      ckpt_version(), json_string_value(feature));
}

static int parse_step(const json_t *object, ckpt__step *step)
{
    step->present = true;
    CKPT_TRY(get_integer(object, "number", &step->number));
    CKPT_TRY(get_integer(object, "sequence", &step->sequence));
    CKPT_TRY(get_integer(object, "time_ms", &step->time_ms));
    return get_dictionary(object, "metrics", &step->metrics);
}

static int parse_device(struct parser *parser, const json_t *name)
{
    size_t expected = parser->catalog->devices.count;
    uint32_t position;
    if (!json_is_string(name))
        return malformed("devices");
    CKPT_TRY(ckpt__catalog_device(parser->catalog, json_string_value(name), &position));
    return position == expected ? CKPT_OK : malformed("devices");
}

static int parse_file(struct parser *parser, const json_t *object)
{
    const char *name = NULL;
    uint64_t size;
    ckpt__seal seal;
    CKPT_TRY(get_file_name(object, "name", &name));
    CKPT_TRY(get_below(object, "size", INT64_MAX, &size));
    CKPT_TRY(get_below(object, "table_offset", size, &seal.table_offset));
    CKPT_TRY(get_below(object, "table_size", size - seal.table_offset + 1, &seal.table_size));
    CKPT_TRY(get_hash(object, "table_hash", &seal.table_hash));
    CKPT_TRY(get_hash(object, "rest_hash", &seal.rest_hash));
    CKPT_TRY(CKPT_PUSH(&parser->manifest->seals, seal));
    return ckpt__catalog_add_file(parser->catalog, name, size);
}

static int parse_attachment(struct parser *parser, const json_t *object)
{
    ckpt__catalog *catalog = parser->catalog;
    ckpt__attachment attachment = {.hashed = true};
    const char *kind = NULL, *file = NULL;
    CKPT_TRY(get_text(object, "name", &attachment.name));
    CKPT_TRY(get_text(object, "kind", &kind));
    CKPT_TRY(get_file_name(object, "file", &file));
    CKPT_TRY(get_below(object, "size", INT64_MAX, &attachment.size));
    CKPT_TRY(get_hash(object, "hash", &attachment.hash));
    attachment.kind = strcmp(kind, "function") == 0 ? CKPT__FUNCTION : CKPT__ASSET;
    if (attachment.kind == CKPT__ASSET && strcmp(kind, "asset") != 0)
        return malformed("kind");
    CKPT_TRY(ckpt__arena_format(&catalog->arena, &attachment.path, "%s/%s", catalog->folder, file));
    return ckpt__catalog_attach(catalog, &attachment);
}

static int parse_layout(struct parser *parser, const json_t *object)
{
    ckpt__layout layout;
    CKPT_TRY(ckpt__layout_from_json(&parser->catalog->arena, object, &layout));
    return CKPT_PUSH(&parser->layouts, layout);
}

static int get_positions(struct parser *parser, const json_t *object, const char *key, size_t count,
                         size_t bound, const uint32_t **out)
{
    const json_t *array = json_object_get(object, key);
    uint32_t *positions;
    if (count == 0 || json_array_size(array) != count)
        return malformed(key);
    CKPT_TRY(CKPT_ARENA_ALLOC(&parser->catalog->arena, positions, count));
    for (size_t i = 0; i < count; i++) {
        const json_t *position = json_array_get(array, i);
        if (!json_is_integer(position) || (uint64_t)json_integer_value(position) >= bound)
            return malformed(key);
        positions[i] = (uint32_t)json_integer_value(position);
    }
    *out = positions;
    return CKPT_OK;
}

static int parse_placement(struct parser *parser, const json_t *object)
{
    const ckpt__catalog *catalog = parser->catalog;
    struct placement placement = {.count = json_array_size(json_object_get(object, "files"))};
    CKPT_TRY(get_positions(parser, object, "files", placement.count, catalog->files.count,
                           &placement.files));
    if (json_object_get(object, "devices"))
        CKPT_TRY(get_positions(parser, object, "devices", placement.count, catalog->devices.count,
                               &placement.devices));
    return CKPT_PUSH(&parser->placements, placement);
}

static int parse_types(const json_t *object, ckpt__entry *entry)
{
    const char *kind = NULL, *dtype = NULL, *aggregation = "none";
    const json_t *diverged = json_object_get(object, "diverged");
    CKPT_TRY(get_text(object, "kind", &kind));
    CKPT_TRY(get_text(object, "dtype", &dtype));
    CKPT_TRY(get_text(object, "aggregation", &aggregation));
    CKPT_TRY(ckpt__kind_parse(kind, &entry->kind));
    CKPT_TRY(ckpt_dtype_parse(dtype, &entry->dtype));
    CKPT_TRY(ckpt__aggregation_parse(aggregation, &entry->aggregation));
    entry->diverged = json_is_true(diverged);
    return !diverged || json_is_boolean(diverged) ? CKPT_OK : malformed("diverged");
}

/* get_below() refuses every position in an empty list, which the analyzer does not follow.
 * NOLINTBEGIN(clang-analyzer-core.NullDereference) */
static int parse_components(struct parser *parser, const json_t *object, ckpt__entry *entry)
{
    int64_t shape[CKPT_MAX_RANK];
    size_t rank;
    uint64_t at;
    CKPT_TRY(ckpt__json_shape(json_object_get(object, "shape"), &rank, shape));
    if (json_object_get(object, "layout")) {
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
    if (json_object_get(object, "replicas")) {
        CKPT_TRY(get_below(object, "replicas", INT64_MAX, &at));
        entry->replicas = at;
    }
    return CKPT_OK;
}
/* NOLINTEND(clang-analyzer-core.NullDereference) */

static int parse_alias(struct parser *parser, const json_t *alias)
{
    return ckpt__catalog_add_alias(parser->catalog, parser->catalog->entries.count - 1,
                                   json_string_value(alias));
}

static int parse_variable(struct parser *parser, const json_t *object)
{
    ckpt__entry entry = {0};
    char dataset[CKPT_MAX_NAME_BYTES + 2];
    CKPT_TRY(get_text(object, "name", &entry.name));
    CKPT_TRY(ckpt__check_name(entry.name));
    dataset[0] = '/';
    memcpy(dataset + 1, entry.name, strlen(entry.name) + 1);
    entry.dataset = dataset;
    CKPT_TRY(get_text(object, "dataset", &entry.dataset));
    if (*entry.dataset != '/' || strlen(entry.dataset) > CKPT__LONGEST_DATASET)
        return malformed("dataset");
    CKPT_TRY(parse_types(object, &entry));
    CKPT_TRY(parse_components(parser, object, &entry));
    CKPT_TRY(ckpt__catalog_add(parser->catalog, &entry));
    if (json_object_get(object, "aliases"))
        return parse_each(parser, object, "aliases", parse_alias);
    return CKPT_OK;
}

static int parse_members(struct parser *parser, const json_t *root)
{
    CKPT_TRY(parse_each(parser, root, "requires", refuse_feature));
    CKPT_TRY(get_dictionary(root, "metadata", &parser->catalog->metadata));
    CKPT_TRY(get_dictionary(root, "annotations", &parser->catalog->annotations));
    if (json_object_get(root, "step"))
        CKPT_TRY(parse_step(json_object_get(root, "step"), &parser->manifest->step));
    CKPT_TRY(parse_each(parser, root, "devices", parse_device));
    CKPT_TRY(parse_each(parser, root, "files", parse_file));
    CKPT_TRY(parse_each(parser, root, "attachments", parse_attachment));
    CKPT_TRY(parse_each(parser, root, "layouts", parse_layout));
    CKPT_TRY(parse_each(parser, root, "placements", parse_placement));
    return parse_each(parser, root, "variables", parse_variable);
}

/* A tool that rewrote the JSON may have escaped its strings in another way, so a text that does not
 * match gets a second chance as jansson prints it. */
static int matches_checksum(json_t *root, const char *text, size_t size, bool *matches)
{
    ckpt__hash expected, actual;
    CKPT_TRY(get_hash(root, "checksum", &expected));
    CKPT_TRY(ckpt__manifest_checksum(text, size, &actual));
    int status = CKPT_OK;
    if (!ckpt__hash_equal(actual, expected)) {
        ckpt__buffer again = {0};
        ckpt__put_json(&again, json_incref(root));
        if ((status = again.status) == CKPT_OK)
            status = ckpt__manifest_checksum((const char *)again.items, again.count, &actual);
        ckpt__buffer_clear(&again);
    }
    *matches = ckpt__hash_equal(actual, expected);
    return status;
}

/* The checksum comes before the version, so that a changed digit there counts as damage. */
static int check_identity(json_t *root, const char *text, size_t size)
{
    const char *format = json_string_value(json_object_get(root, "format"));
    int64_t version = json_integer_value(json_object_get(root, "version"));
    bool ours = format && strcmp(format, "libckpt") == 0, intact;
    if (!ours && !(json_object_get(root, "checksum") && json_object_get(root, "placements")))
        return ckpt__fail(CKPT_ERR_FORMAT, "it is not the manifest of a libckpt checkpoint");
    CKPT_TRY(matches_checksum(root, text, size, &intact));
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

int ckpt__manifest_parse(const char *text, size_t size, ckpt__catalog *catalog,
                         ckpt__manifest *manifest)
{
    json_t *root;
    CKPT_TRY(ckpt__json_parse(text, size, &root));
    struct parser parser = {.catalog = catalog, .manifest = manifest};
    int status = check_identity(root, text, size);
    if (status == CKPT_OK)
        status = parse_members(&parser, root);
    json_decref(root);
    CKPT_CLEAR(&parser.layouts);
    CKPT_CLEAR(&parser.placements);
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
}
