#include "format/foreign/safetensors/header.h"

#include "base/text.h"
#include "format/foreign/common/probe.h"
#include "format/json/json_parse.h"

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

struct tensor {
    const char *name;
    const struct type *type;
    ckpt__json shape;
    uint64_t begin, end;
};

struct header {
    ckpt__arena texts;
    CKPT_VECTOR(struct tensor) tensors;
    uint64_t data_offset, data_size;
    uint32_t file;
    ckpt__catalog *catalog;
    ckpt__index *omitted;
};

static int parse_type(struct header *header, ckpt__json value, const struct type **out)
{
    const char *name;
    for (*out = types; *out < types + CKPT_COUNT(types); ++*out)
        if (ckpt__json_equals(value, (*out)->name))
            return CKPT_OK;
    CKPT_TRY(ckpt__json_text(value, &header->texts, &name));
    if (!name)
        return ckpt__fail(CKPT_ERR_DAMAGED, "it has no dtype");
    return ckpt__fail(CKPT_ERR_UNSUPPORTED, "unknown dtype '%.*s'",
                      (int)ckpt__utf8_prefix(name, 40), name);
}

static int parse_offsets(ckpt__json array, struct tensor *tensor)
{
    int64_t pair[CKPT_MAX_RANK];
    size_t count;
    if (ckpt__json_shape(array, &count, pair) != CKPT_OK || count != 2 || pair[1] < pair[0])
        return ckpt__fail(CKPT_ERR_DAMAGED, "its data_offsets are not a range of bytes");
    tensor->begin = (uint64_t)pair[0];
    tensor->end = (uint64_t)pair[1];
    return CKPT_OK;
}

static int parse_tensor(struct header *header, ckpt__json value, struct tensor *tensor)
{
    size_t rank;
    int64_t shape[CKPT_MAX_RANK];
    uint64_t bits;
    ckpt__json_keys object;
    ckpt__json_list_keys(value, &object);
    tensor->shape = ckpt__json_get(&object, "shape");
    CKPT_TRY(parse_type(header, ckpt__json_get(&object, "dtype"), &tensor->type));
    CKPT_TRY(ckpt__json_shape(tensor->shape, &rank, shape));
    CKPT_TRY(parse_offsets(ckpt__json_get(&object, "data_offsets"), tensor));
    if (ckpt__shape_check(rank, shape, tensor->type->bits, &bits) != CKPT_OK)
        return CKPT_ERR_DAMAGED;
    if (bits % 8 != 0 || bits / 8 != tensor->end - tensor->begin)
        return ckpt__fail(CKPT_ERR_DAMAGED, "its %" PRIu64 " bytes do not fit %s %s",
                          tensor->end - tensor->begin, tensor->type->name,
                          ckpt__shape_text(rank, shape).text);
    return CKPT_OK;
}

static int parse_metadata(struct header *header, ckpt__json object)
{
    ckpt__dictionary *metadata = &header->catalog->metadata;
    if (!ckpt__json_is(object, CKPT__JSON_OBJECT) && !ckpt__json_is(object, CKPT__JSON_NULL))
        return ckpt__fail(CKPT_ERR_DAMAGED, "its metadata is not an object");
    for (ckpt__json at = ckpt__json_first_key(object); at; at = ckpt__json_next(at)) {
        const char *key, *value;
        CKPT_TRY(ckpt__json_text(at, &header->texts, &key));
        CKPT_TRY(ckpt__json_text(ckpt__json_value_of(at), &header->texts, &value));
        if (!value)
            return ckpt__fail(CKPT_ERR_DAMAGED, "the metadata '%s' is not a string", key);
        if (!ckpt__dictionary_get(metadata, key))
            CKPT_TRY(ckpt__dictionary_set(metadata, key, value));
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
    ckpt__json root;
    if (size > 0 && (unsigned char)*text >= 0x80)
        return ckpt__fail(CKPT_ERR_DAMAGED, "its header does not start as JSON does");
    CKPT_TRY(ckpt__json_parse(text, size, &root));
    for (ckpt__json at = ckpt__json_first_key(root); at; at = ckpt__json_next(at)) {
        ckpt__json value = ckpt__json_value_of(at);
        struct tensor tensor;
        if (ckpt__json_equals(at, CKPT__SAFETENSORS_METADATA)) {
            CKPT_TRY(parse_metadata(header, value));
            continue;
        }
        CKPT_TRY(ckpt__json_text(at, &header->texts, &tensor.name));
        CKPT_TRY(ckpt__prefix_error(parse_tensor(header, value, &tensor), "%s", tensor.name));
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
    ckpt__arena_clear(&header.texts);
    CKPT_CLEAR(&header.tensors);
    return status;
}

static int add_shard(ckpt__shard_index *index, const char *name, const char *shard)
{
    /* It may lie in a subfolder. */
    if (ckpt__path_leads_out(shard))
        return ckpt__fail(CKPT_ERR_DAMAGED, "%s: its shard '%s' is outside the index's folder",
                          name, shard);
    while (ckpt__starts_with(shard, "./"))
        shard += 2;
    CKPT_TRY(ckpt__dictionary_set(&index->shard_of, name, shard));
    return ckpt__dictionary_set(&index->shards, shard, "");
}

static int parse_weight_map(ckpt__json map, ckpt__arena *texts, ckpt__shard_index *index)
{
    if (!map)
        return ckpt__fail(CKPT_ERR_FORMAT,
                          "it is JSON, but not a checkpoint's manifest or an index of shards");
    if (!ckpt__json_is(map, CKPT__JSON_OBJECT))
        return ckpt__fail(CKPT_ERR_DAMAGED, "its weight_map is not an object");
    for (ckpt__json at = ckpt__json_first_key(map); at; at = ckpt__json_next(at)) {
        ckpt__json value = ckpt__json_value_of(at);
        const char *name, *shard;
        CKPT_TRY(ckpt__json_text(at, texts, &name));
        CKPT_TRY(ckpt__json_text(value, texts, &shard));
        if (ckpt__json_is(value, CKPT__JSON_ARRAY) ||
            (shard && ckpt__ends_with(shard, ".weights.h5")))
            return ckpt__fail(CKPT_ERR_FORMAT, "it lists the shards of Keras weights. Open those "
                                               ".weights.h5 files, which ckpt-save can join");
        if (!shard || !*shard)
            return ckpt__fail(CKPT_ERR_DAMAGED, "%s: its shard is not a file's name", name);
        CKPT_TRY(add_shard(index, name, shard));
    }
    return CKPT_OK;
}

int ckpt__shard_index_parse(const char *text, size_t size, ckpt__shard_index *index)
{
    ckpt__json root;
    ckpt__json_keys object;
    ckpt__arena texts = {0};
    CKPT_TRY(ckpt__json_parse(text, size, &root));
    ckpt__json_list_keys(root, &object);
    int status = parse_weight_map(ckpt__json_get(&object, "weight_map"), &texts, index);
    ckpt__arena_clear(&texts);
    return status;
}

void ckpt__shard_index_clear(ckpt__shard_index *index)
{
    ckpt__dictionary_clear(&index->shard_of);
    ckpt__dictionary_clear(&index->shards);
}
