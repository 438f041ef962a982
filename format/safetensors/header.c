#include "format/safetensors/header.h"

#include "base/text.h"
#include "format/json.h"
#include "format/probe.h"

#include <inttypes.h>

static const struct type {
    const char *name;
    ckpt_dtype dtype;
    unsigned bits;
} types[] = {
    {"BOOL", CKPT_BOOL, 8},
    {"I8", CKPT_INT8, 8},
    {"I16", CKPT_INT16, 16},
    {"I32", CKPT_INT32, 32},
    {"I64", CKPT_INT64, 64},
    {"U8", CKPT_UINT8, 8},
    {"U16", CKPT_UINT16, 16},
    {"U32", CKPT_UINT32, 32},
    {"U64", CKPT_UINT64, 64},
    {"F16", CKPT_FLOAT16, 16},
    {"BF16", CKPT_BFLOAT16, 16},
    {"F32", CKPT_FLOAT32, 32},
    {"F64", CKPT_FLOAT64, 64},
    {"C64", CKPT_COMPLEX64, 64},
    {"F8_E4M3", CKPT_FLOAT8_E4M3FN, 8},
    {"F8_E4M3FNUZ", CKPT_FLOAT8_E4M3FNUZ, 8},
    {"F8_E5M2", CKPT_FLOAT8_E5M2, 8},
    {"F8_E5M2FNUZ", CKPT_FLOAT8_E5M2FNUZ, 8},
    {"F8_E8M0", CKPT_FLOAT8_E8M0FNU, 8},
    {"F4", CKPT_DTYPE_NONE, 4},
    {"F6_E2M3", CKPT_DTYPE_NONE, 6},
    {"F6_E3M2", CKPT_DTYPE_NONE, 6},
};

const char *ckpt__safetensors_dtype(ckpt_dtype dtype)
{
    for (size_t i = 0; i < CKPT_COUNT(types); i++)
        if (types[i].dtype == dtype)
            return types[i].name;
    return NULL;
}

/* It borrows from the JSON. */
struct tensor {
    const char *name;
    const struct type *type;
    const json_t *shape;
    uint64_t begin, end;
};

struct header {
    json_t *root;
    CKPT_VECTOR(struct tensor) tensors;
    uint64_t data_offset, data_size;
    uint32_t file;
    ckpt__catalog *catalog;
    ckpt__index *omitted;
};

static int parse_type(const json_t *value, const struct type **out)
{
    const char *name = json_string_value(value);
    if (!name)
        return ckpt__fail(CKPT_ERR_DAMAGED, "it has no dtype");
    for (*out = types; *out < types + CKPT_COUNT(types); ++*out)
        if (strcmp((*out)->name, name) == 0)
            return CKPT_OK;
    return ckpt__fail(CKPT_ERR_UNSUPPORTED, "unknown dtype '%.40s'", name);
}

static int parse_offsets(const json_t *pair, struct tensor *tensor)
{
    const json_t *begin = json_array_get(pair, 0), *end = json_array_get(pair, 1);
    if (json_array_size(pair) != 2 || !json_is_integer(begin) || !json_is_integer(end) ||
        json_integer_value(begin) < 0 || json_integer_value(end) < json_integer_value(begin))
        return ckpt__fail(CKPT_ERR_DAMAGED, "its data_offsets are not a range of bytes");
    tensor->begin = (uint64_t)json_integer_value(begin);
    tensor->end = (uint64_t)json_integer_value(end);
    return CKPT_OK;
}

static int parse_tensor(const json_t *object, struct tensor *tensor)
{
    size_t rank;
    int64_t shape[CKPT_MAX_RANK];
    uint64_t bits;
    tensor->shape = json_object_get(object, "shape");
    CKPT_TRY(parse_type(json_object_get(object, "dtype"), &tensor->type));
    CKPT_TRY(ckpt__json_shape(tensor->shape, &rank, shape));
    CKPT_TRY(parse_offsets(json_object_get(object, "data_offsets"), tensor));
    if (ckpt__shape_check(rank, shape, tensor->type->bits, &bits) != CKPT_OK)
        return CKPT_ERR_DAMAGED;
    if (bits % 8 != 0 || bits / 8 != tensor->end - tensor->begin)
        return ckpt__fail(CKPT_ERR_DAMAGED, "its %" PRIu64 " bytes do not fit %s %s",
                          tensor->end - tensor->begin, tensor->type->name,
                          ckpt__shape_text(rank, shape).text);
    return CKPT_OK;
}

static int parse_metadata(json_t *object, ckpt__dictionary *metadata)
{
    const char *key;
    json_t *value;
    if (!json_is_object(object) && !json_is_null(object))
        return ckpt__fail(CKPT_ERR_DAMAGED, "its metadata is not an object");
    json_object_foreach(object, key, value)
    {
        if (!json_is_string(value))
            return ckpt__fail(CKPT_ERR_DAMAGED, "the metadata '%s' is not a string", key);
        if (!ckpt__dictionary_get(metadata, key))
            CKPT_TRY(ckpt__dictionary_set(metadata, key, json_string_value(value)));
    }
    return CKPT_OK;
}

static int compare_places(const void *left, const void *right)
{
    const struct tensor *a = left, *b = right;
    if (a->begin != b->begin)
        return CKPT_COMPARE(a->begin, b->begin);
    return a->end != b->end ? CKPT_COMPARE(a->end, b->end) : strcmp(a->name, b->name);
}

static int check_tiling(const struct header *header)
{
    uint64_t at = 0;
    for (size_t i = 0; i < header->tensors.count; i++) {
        const struct tensor *tensor = &header->tensors.items[i];
        if (tensor->begin != at)
            return ckpt__fail(CKPT_ERR_DAMAGED, "%s: its bytes %s", tensor->name,
                              tensor->begin < at ? "overlap another tensor's" : "follow a gap");
        at = tensor->end;
    }
    if (at != header->data_size)
        return ckpt__fail(CKPT_ERR_DAMAGED,
                          "the file is %s: it has %" PRIu64 " bytes instead of %" PRIu64,
                          at > header->data_size ? "cut short" : "too long",
                          header->data_offset + header->data_size, header->data_offset + at);
    return CKPT_OK;
}

static int omit(const struct header *header, const char *name)
{
    CKPT_TRY(ckpt__catalog_leave_out(header->catalog, name));
    if (!header->omitted)
        return CKPT_OK;
    CKPT_TRY(ckpt__arena_text(&header->catalog->arena, name, &name));
    return ckpt__index_put(header->omitted, name, header->file);
}

static int add_tensor(const struct header *header, const struct tensor *tensor)
{
    size_t rank;
    int64_t shape[CKPT_MAX_RANK];
    uint64_t *offset;
    if (!*tensor->name || tensor->type->dtype == CKPT_DTYPE_NONE) {
        ckpt_set_error(CKPT_OK, "libckpt has no %s %s", *tensor->name ? "dtype" : "nameless",
                       *tensor->name ? tensor->type->name : "variables");
        return omit(header, tensor->name);
    }
    CKPT_TRY(ckpt__json_shape(tensor->shape, &rank, shape));
    CKPT_TRY(CKPT_ARENA_ALLOC(&header->catalog->arena, offset, 1));
    *offset = header->data_offset + tensor->begin;
    int status = ckpt__catalog_add_tensor(header->catalog, tensor->name, tensor->type->dtype, rank,
                                          shape, header->file, offset);
    return status == CKPT_ERR_EXISTS ? CKPT_ERR_DAMAGED : status;
}

static int parse_header(struct header *header, const char *text, size_t size)
{
    const char *key;
    json_t *value;
    if (size > 0 && (unsigned char)*text >= 0x80)
        return ckpt__fail(CKPT_ERR_DAMAGED, "its header does not start as JSON does");
    CKPT_TRY(ckpt__json_parse(text, size, &header->root));
    json_object_foreach(header->root, key, value)
    {
        struct tensor tensor = {.name = key};
        if (strcmp(key, CKPT__SAFETENSORS_METADATA) == 0) {
            CKPT_TRY(parse_metadata(value, &header->catalog->metadata));
            continue;
        }
        CKPT_TRY(ckpt__blame(parse_tensor(value, &tensor), "%s", key));
        CKPT_TRY(CKPT_PUSH(&header->tensors, tensor));
    }
    ckpt__sort(header->tensors.items, header->tensors.count, sizeof(struct tensor), compare_places);
    CKPT_TRY(check_tiling(header));
    for (size_t i = 0; i < header->tensors.count; i++)
        CKPT_TRY(add_tensor(header, &header->tensors.items[i]));
    return CKPT_OK;
}

int ckpt__safetensors_parse(const char *text, size_t size, uint64_t data_size, uint32_t file,
                            ckpt__catalog *catalog, ckpt__index *omitted)
{
    struct header header = {.data_offset = CKPT__SAFETENSORS_PREFIX + size,
                            .data_size = data_size,
                            .file = file,
                            .catalog = catalog,
                            .omitted = omitted};
    int status = parse_header(&header, text, size);
    json_decref(header.root);
    CKPT_CLEAR(&header.tensors);
    return status;
}

/* A shard may lie in a subfolder, but not outside the index's folder. */
static bool stays_inside(const char *path)
{
    return *path && *path != '/' && strcmp(path, "..") != 0 && !ckpt__starts_with(path, "../") &&
           !ckpt__ends_with(path, "/..") && !strstr(path, "/../");
}

static int parse_weight_map(json_t *map, ckpt__shard_index *index)
{
    const char *name;
    json_t *value;
    if (!map)
        return ckpt__fail(CKPT_ERR_FORMAT,
                          "it is JSON, but not a checkpoint's manifest or an index of shards");
    if (!json_is_object(map))
        return ckpt__fail(CKPT_ERR_DAMAGED, "its weight_map is not an object");
    json_object_foreach(map, name, value)
    {
        const char *shard = json_string_value(value);
        if (json_is_array(value) || (shard && ckpt__ends_with(shard, ".weights.h5")))
            return ckpt__fail(CKPT_ERR_FORMAT, "it lists the shards of Keras weights. Open those "
                                               ".weights.h5 files, which ckpt-save can join");
        if (shard && ckpt__ends_with(shard, ".bin"))
            return ckpt__fail(CKPT_ERR_FORMAT,
                              "its shard %s is a PyTorch pickle" CKPT__PICKLE_ADVICE, shard);
        if (!shard)
            return ckpt__fail(CKPT_ERR_DAMAGED, "%s: its shard is not a file's name", name);
        if (!stays_inside(shard))
            return ckpt__fail(CKPT_ERR_DAMAGED, "%s: its shard '%s' is outside the index's folder",
                              name, shard);
        while (ckpt__starts_with(shard, "./"))
            shard += 2;
        CKPT_TRY(ckpt__dictionary_set(&index->shard_of, name, shard));
        if (!ckpt__dictionary_get(&index->shards, shard))
            CKPT_TRY(ckpt__dictionary_set(&index->shards, shard, ""));
    }
    return CKPT_OK;
}

int ckpt__shard_index_parse(const char *text, size_t size, ckpt__shard_index *index)
{
    json_t *root;
    CKPT_TRY(ckpt__json_parse(text, size, &root));
    int status = parse_weight_map(json_object_get(root, "weight_map"), index);
    json_decref(root);
    return status;
}

void ckpt__shard_index_clear(ckpt__shard_index *index)
{
    ckpt__dictionary_clear(&index->shard_of);
    ckpt__dictionary_clear(&index->shards);
}
