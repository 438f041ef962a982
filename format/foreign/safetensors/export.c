#include "format/foreign/safetensors/safetensors.h"

#include "base/text.h"
#include "format/foreign/common/placing.h"
#include "format/foreign/safetensors/assets.h"
#include "format/foreign/safetensors/header.h"
#include "format/json/json.h"

#include <fnmatch.h>
#include <inttypes.h>

#define ENDING ".safetensors"

/* A variable under one of its names. The format has no links, so each name gets a copy. */
struct tensor {
    const char *name;
    size_t entry;
    uint64_t size;
};

struct shard {
    const char *name;
    size_t first, count; /* of the tensors */
};

struct writer {
    ckpt__source *source;
    ckpt__staging *staging;
    CKPT_VECTOR(struct tensor) tensors;
    CKPT_VECTOR(struct shard) shards;
    ckpt__file_slot *slots; /* one for each tensor */
    ckpt__buffer text;
    ckpt__shard_index old_index;
    ckpt__file file;
};

static int list_tensor(struct writer *writer, size_t at, const char *name)
{
    const ckpt__entry *entry = &writer->source->catalog.entries.items[at];
    if (!ckpt__safetensors_dtype(entry->dtype))
        return ckpt__fail(CKPT_ERR_DTYPE,
                          "%s: safetensors has no dtype %s; cast it or leave it out", name,
                          ckpt_dtype_name(entry->dtype));
    if (strcmp(name, CKPT__SAFETENSORS_METADATA) == 0)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "safetensors reserves the name %s; rename it", name);
    return CKPT_PUSH(&writer->tensors, (struct tensor){name, at, ckpt__entry_bytes(entry, 0)});
}

static int list_tensors(struct writer *writer)
{
    const ckpt__catalog *catalog = &writer->source->catalog;
    for (size_t at = 0; at < catalog->entries.count; at++) {
        const ckpt__entry *entry = &catalog->entries.items[at];
        CKPT_TRY(list_tensor(writer, at, entry->name));
        for (size_t i = 0; i < entry->alias_count; i++)
            CKPT_TRY(list_tensor(writer, at, entry->aliases[i]));
    }
    return CKPT_ALLOC(writer->slots, writer->tensors.count + 1);
}

/* Fills each shard in turn. A tensor over the limit has a shard to itself. */
static int cut_shards(struct writer *writer)
{
    uint64_t limit = writer->staging->request->max_shard_bytes, filled = 0;
    struct shard shard = {.name = writer->staging->name};
    for (size_t i = 0; i < writer->tensors.count; i++, shard.count++) {
        uint64_t size = writer->tensors.items[i].size;
        if (limit > 0 && filled > 0 && filled + size > limit) {
            CKPT_TRY(CKPT_PUSH(&writer->shards, shard));
            shard = (struct shard){.first = i};
            filled = 0;
        }
        filled += size;
    }
    return CKPT_PUSH(&writer->shards, shard);
}

/* NAME-00001-of-00003.safetensors, with the export's id after NAME if one of those is taken. */
static int name_shards(struct writer *writer, bool with_id)
{
    ckpt__staging *staging = writer->staging;
    int stem = (int)(strlen(staging->name) - strlen(ENDING));
    for (size_t i = 0; i < writer->shards.count; i++) {
        const char **name = &writer->shards.items[i].name;
        bool available = true;
        CKPT_TRY(ckpt__arena_format(&staging->arena, name, "%.*s%s%.8s-%05zu-of-%05zu" ENDING, stem,
                                    staging->name, with_id ? "-" : "",
                                    with_id ? staging->id.text : "", i + 1, writer->shards.count));
        if (!with_id)
            CKPT_TRY(ckpt__stage_is_free(staging, *name, &available));
        if (!available)
            return name_shards(writer, true);
    }
    return CKPT_OK;
}

/* An index may also list files that other models share. Only its own are named after it. */
static bool is_shard_of(const char *name, const char *shard)
{
    size_t stem = strlen(name) - strlen(ENDING);
    return strncmp(shard, name, stem) == 0 &&
           (fnmatch("-[0-9]*-of-[0-9]*" ENDING, shard + stem, 0) == 0 ||
            fnmatch("-[0-9a-f]*-[0-9]*-of-[0-9]*" ENDING, shard + stem, 0) == 0);
}

/* An old index that cannot be parsed is replaced all the same, and its shards stay. */
static int retire_old_shards(struct writer *writer, const char *index_name)
{
    const ckpt__dictionary *shards = &writer->old_index.shards;
    const char *path;
    CKPT_TRY(ckpt__stage_path(writer->staging, index_name, &path));
    CKPT_TRY(ckpt__file_load(path, CKPT_MAX_HEADER_BYTES, &writer->text));
    int status = ckpt__shard_index_parse((const char *)writer->text.items, writer->text.count,
                                         &writer->old_index);
    if (status != CKPT_OK)
        return status == CKPT_ERR_MEMORY ? status : CKPT_OK;
    for (size_t i = 0; i < shards->pairs.count; i++)
        if (is_shard_of(writer->staging->name, shards->pairs.items[i].key))
            CKPT_TRY(ckpt__stage_retire(writer->staging, shards->pairs.items[i].key));
    return CKPT_OK;
}

static void put_string(ckpt__buffer *text, const char *before, const char *string)
{
    ckpt__put_format(text, "%s", before);
    ckpt__put_json(text, json_string(string));
}

static void put_metadata(ckpt__buffer *text, const ckpt__dictionary *metadata)
{
    put_string(text, "", CKPT__SAFETENSORS_METADATA);
    for (size_t i = 0; i < metadata->pairs.count; i++) {
        put_string(text, i ? "," : ":{", metadata->pairs.items[i].key);
        put_string(text, ":", metadata->pairs.items[i].value);
    }
    ckpt__put_format(text, "}");
}

/* Wider elements go first, which aligns every tensor although the format allows no padding. */
static void put_tensors(struct writer *writer, const struct shard *shard, bool first)
{
    ckpt__buffer *text = &writer->text;
    uint64_t offset = 0;
    for (size_t width = sizeof(uint64_t); width > 0; width /= 2) {
        for (size_t i = shard->first; i < shard->first + shard->count; i++) {
            const struct tensor *tensor = &writer->tensors.items[i];
            ckpt__part part = {writer->source, tensor->entry, 0};
            const ckpt__entry *entry = ckpt__part_entry(part);
            if (ckpt_dtype_size(entry->dtype) != width)
                continue;
            put_string(text, first ? "" : ",", tensor->name);
            put_string(text, ":{\"dtype\":", ckpt__safetensors_dtype(entry->dtype));
            ckpt__put_format(text, ",\"shape\":");
            ckpt__put_json(text, ckpt__json_integers(entry->layout.shape, entry->layout.rank));
            ckpt__put_format(text, ",\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]}", offset,
                             offset + tensor->size);
            writer->slots[i] = (ckpt__file_slot){part, offset};
            offset += tensor->size;
            first = false;
        }
    }
}

/* Prints all that goes before the shard's data, and places its tensors after that. */
static int print_header(struct writer *writer, const struct shard *shard)
{
    const ckpt__dictionary *metadata = &writer->source->catalog.metadata;
    ckpt__buffer *text = &writer->text;
    text->count = 0;
    ckpt__put_u64(text, 0);
    ckpt__put_format(text, "{");
    if (metadata->pairs.count > 0)
        put_metadata(text, metadata);
    put_tensors(writer, shard, metadata->pairs.count == 0);
    ckpt__put_format(text, "}%*s", (int)(7 - text->count % 8), "");
    CKPT_TRY(text->status);
    uint64_t size = text->count - CKPT__SAFETENSORS_PREFIX;
    if (size > CKPT__SAFETENSORS_MAX_HEADER)
        return ckpt__fail(CKPT_ERR_LIMIT,
                          "the header needs %" PRIu64 " bytes; the limit of safetensors is %d",
                          size, CKPT__SAFETENSORS_MAX_HEADER);
    memcpy(text->items, &size, sizeof size);
    for (size_t i = 0; i < shard->count; i++)
        writer->slots[shard->first + i].offset += text->count;
    return CKPT_OK;
}

static int write_shard(struct writer *writer, const struct shard *shard)
{
    CKPT_TRY(print_header(writer, shard));
    uint64_t size = writer->text.count;
    for (size_t i = 0; i < shard->count; i++)
        size += writer->tensors.items[shard->first + i].size;
    CKPT_TRY(ckpt__stage_create(writer->staging, shard->name, size, CKPT__SCATTERED_BATCHES,
                                &writer->file));
    CKPT_TRY(ckpt__file_write(&writer->file, writer->text.items, writer->text.count, 0));
    CKPT_TRY(ckpt__place_parts(&writer->file, writer->slots + shard->first, shard->count,
                               writer->staging->request->job));
    return ckpt__file_finish(&writer->file);
}

static int write_index(struct writer *writer, const char *name)
{
    ckpt__buffer *text = &writer->text;
    uint64_t total = 0;
    ckpt__new_file plan = {0};
    for (size_t i = 0; i < writer->tensors.count; i++)
        total += writer->tensors.items[i].size;
    text->count = 0;
    ckpt__put_format(text, "{\n  \"metadata\": {\n    \"total_size\": %" PRIu64 "\n  },\n", total);
    for (size_t at = 0; at < writer->shards.count; at++) {
        const struct shard *shard = &writer->shards.items[at];
        for (size_t i = shard->first; i < shard->first + shard->count; i++) {
            put_string(text, i ? ",\n    " : "  \"weight_map\": {\n    ",
                       writer->tensors.items[i].name);
            put_string(text, ": ", shard->name);
        }
    }
    ckpt__put_format(text, "\n  }\n}\n");
    CKPT_TRY(text->status);
    CKPT_TRY(ckpt__stage_file(writer->staging, name, &plan));
    return ckpt__file_store_as(plan, text->items, text->count);
}

static int write_all(struct writer *writer)
{
    ckpt__staging *staging = writer->staging;
    const char *index_name;
    bool old_index;
    CKPT_TRY(list_tensors(writer));
    CKPT_TRY(cut_shards(writer));
    CKPT_TRY(ckpt__arena_format(&staging->arena, &index_name, "%s.index.json", staging->name));
    CKPT_TRY(ckpt__stage_claim(staging, index_name, &old_index));
    if (old_index)
        CKPT_TRY(retire_old_shards(writer, index_name));
    CKPT_TRY(ckpt__stage_assets(staging));
    if (writer->shards.count == 1)
        return write_shard(writer, writer->shards.items);
    if (!ckpt__utf8_valid(staging->name, strlen(staging->name)))
        return ckpt__fail(CKPT_ERR_ARGUMENT, "an index cannot name files that are not in UTF-8");
    CKPT_TRY(name_shards(writer, false));
    for (size_t i = 0; i < writer->shards.count; i++)
        CKPT_TRY(write_shard(writer, &writer->shards.items[i]));
    return write_index(writer, index_name);
}

int ckpt__safetensors_write(ckpt__source *source, ckpt__staging *staging)
{
    struct writer writer = {.source = source, .staging = staging};
    int status = write_all(&writer);
    CKPT_CLEAR(&writer.tensors);
    CKPT_CLEAR(&writer.shards);
    free(writer.slots);
    ckpt__buffer_clear(&writer.text);
    ckpt__shard_index_clear(&writer.old_index);
    ckpt__file_close(&writer.file);
    return status;
}
