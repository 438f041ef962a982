#include "format/foreign/safetensors/safetensors.h"

#include "base/text.h"
#include "format/foreign/safetensors/header.h"
#include "format/source/stream.h"

#include <inttypes.h>

static int locate(ckpt__part part, uint64_t *offset)
{
    *offset = *(const uint64_t *)ckpt__part_entry(part)->detail;
    return CKPT_OK;
}

static int read_run(ckpt__stream *stream, const ckpt__chunk_ref *ref, void *out)
{
    uint64_t offset;
    CKPT_TRY(locate(ref->part, &offset));
    return ckpt__stream_read_file(stream, ref->part.source, ckpt__part_file(ref->part), out,
                                  ref->size, offset + ref->offset);
}

static const ckpt__source_type safetensors_type = {
    .format = "safetensors", .read = read_run, .locate = locate};

/* The first byte from `at` that is not JSON's white space, or 0. */
static unsigned char first_token(const ckpt__probe *probe, size_t at)
{
    while (at < probe->head_size && probe->head[at] && strchr(" \t\r\n", probe->head[at]))
        at++;
    return at < probe->head_size ? probe->head[at] : 0;
}

/* The format has no signature. A file with its ending but a wrong size is taken as a damaged one.
 */
bool ckpt__is_safetensors(const ckpt__probe *probe)
{
    return first_token(probe, CKPT__SAFETENSORS_PREFIX) == '{' &&
           (CKPT_PROBE_HAS(probe, 4, "\0\0\0\0") || ckpt__ends_with(probe->name, ".safetensors"));
}

bool ckpt__is_safetensors_index(const ckpt__probe *probe)
{
    return first_token(probe, CKPT_PROBE_HAS(probe, 0, "\xef\xbb\xbf") ? 3 : 0) == '{' ||
           ckpt__ends_with(probe->name, ".safetensors.index.json");
}

static int check_header_size(uint64_t size, uint64_t room)
{
    if (size > CKPT__SAFETENSORS_MAX_HEADER)
        return ckpt__fail(size > room ? CKPT_ERR_DAMAGED : CKPT_ERR_LIMIT,
                          "its header claims %" PRIu64 " bytes; the limit of safetensors is %d",
                          size, CKPT__SAFETENSORS_MAX_HEADER);
    if (size > room)
        return ckpt__fail(CKPT_ERR_DAMAGED,
                          "the file is cut short: it ends within its header of %" PRIu64 " bytes",
                          size);
    return CKPT_OK;
}

/* Adds the tensors of the catalog's last file. */
static int add_tensors(ckpt__catalog *catalog, const ckpt__probe *probe, ckpt__index *omitted)
{
    ckpt__cursor head = ckpt__cursor_over(probe->head, probe->head_size);
    uint64_t size = ckpt__take_u64(&head), room = probe->file.size - CKPT__SAFETENSORS_PREFIX;
    const char *path = probe->file.path;
    char *text;
    CKPT_TRY(ckpt__prefix_error(check_header_size(size, room), "%s", path));
    CKPT_TRY(CKPT_ALLOC(text, size + 1));
    int status = ckpt__file_read(&probe->file, text, size, CKPT__SAFETENSORS_PREFIX);
    uint32_t file = (uint32_t)catalog->files.count - 1;
    if (status == CKPT_OK)
        status = ckpt__prefix_error(
            ckpt__safetensors_parse(text, size, room - size, file, catalog, omitted), "%s", path);
    free(text);
    return status;
}

int ckpt__safetensors_open(const ckpt__probe *probe, ckpt__source **out)
{
    CKPT_TRY(ckpt__probe_source(probe, &safetensors_type, sizeof **out, out));
    return add_tensors(&(*out)->catalog, probe, NULL);
}

struct sharded {
    const ckpt__probe *index_file;
    ckpt__buffer text;
    ckpt__shard_index index;
    CKPT_VECTOR(const char *) shards;
    ckpt__index omitted;
    ckpt__catalog *catalog;
};

static int add_probed_shard(struct sharded *sharded, ckpt__probe *probe, const char *name)
{
    const char *index = sharded->index_file->file.path, *path;
    CKPT_TRY(ckpt__arena_format(&sharded->catalog->arena, &path, "%.*s%s",
                                (int)(sharded->index_file->name - index), index, name));
    int status = ckpt__probe_open(probe, path, false);
    if (status == CKPT_ERR_NOT_FOUND)
        return ckpt__fail(CKPT_ERR_DAMAGED, "%s: the shard %s is missing", index, name);
    CKPT_TRY(status);
    if (ckpt__probe_is_known_foreign(probe))
        return ckpt__probe_refuse(probe);
    if (!ckpt__is_safetensors(probe))
        return ckpt__fail(CKPT_ERR_DAMAGED, "the shard %s is not a safetensors file", path);
    CKPT_TRY(ckpt__catalog_add_probed(sharded->catalog, name, probe));
    return add_tensors(sharded->catalog, probe, &sharded->omitted);
}

static int add_shard(struct sharded *sharded, const char *name)
{
    ckpt__probe probe = {0};
    int status = add_probed_shard(sharded, &probe, name);
    ckpt__file_close(&probe.file);
    return status;
}

/* The file that holds a tensor, or CKPT__NONE. */
static size_t holder_of(const struct sharded *sharded, const char *name)
{
    size_t at = ckpt__index_find(&sharded->catalog->names, name);
    if (at == CKPT__NONE)
        return ckpt__index_find(&sharded->omitted, name);
    return sharded->catalog->entries.items[at].files[0];
}

static int compare_with_index(const struct sharded *sharded)
{
    ckpt__catalog *catalog = sharded->catalog;
    const ckpt__dictionary *shard_of = &sharded->index.shard_of;
    for (size_t i = 0; i < shard_of->pairs.count; i++) {
        const ckpt__pair *pair = &shard_of->pairs.items[i];
        size_t file = holder_of(sharded, pair->key);
        if (file == CKPT__NONE || strcmp(catalog->files.items[file].name, pair->value) != 0)
            return ckpt__fail(CKPT_ERR_DAMAGED, "%s: the shard %s lacks the tensor '%s'",
                              sharded->index_file->file.path, pair->value, pair->key);
    }
    for (size_t i = 0; i < catalog->entries.count; i++) {
        const ckpt__entry *entry = &catalog->entries.items[i];
        if (!ckpt__dictionary_get(shard_of, entry->name))
            CKPT_TRY(ckpt__catalog_warn(catalog, "'%s' is in the shard %s, but not in the index",
                                        entry->name, catalog->files.items[entry->files[0]].name));
    }
    return CKPT_OK;
}

static int open_sharded(struct sharded *sharded, ckpt__source **out)
{
    const char *path = sharded->index_file->file.path;
    const ckpt__dictionary *shards = &sharded->index.shards;
    CKPT_TRY(ckpt__file_load(path, CKPT_MAX_HEADER_BYTES, &sharded->text));
    CKPT_TRY(ckpt__prefix_error(ckpt__shard_index_parse((const char *)sharded->text.items,
                                                        sharded->text.count, &sharded->index),
                                "%s", path));
    CKPT_TRY(ckpt__probe_source(sharded->index_file, &safetensors_type, sizeof **out, out));
    sharded->catalog = &(*out)->catalog;
    for (size_t i = 0; i < shards->pairs.count; i++)
        CKPT_TRY(CKPT_PUSH(&sharded->shards, shards->pairs.items[i].key));
    ckpt__sort(sharded->shards.items, sharded->shards.count, sizeof(char *), ckpt__compare_texts);
    for (size_t i = 0; i < sharded->shards.count; i++)
        CKPT_TRY(add_shard(sharded, sharded->shards.items[i]));
    return compare_with_index(sharded);
}

int ckpt__safetensors_open_index(const ckpt__probe *probe, ckpt__source **out)
{
    struct sharded sharded = {.index_file = probe};
    int status = open_sharded(&sharded, out);
    ckpt__buffer_clear(&sharded.text);
    ckpt__shard_index_clear(&sharded.index);
    CKPT_CLEAR(&sharded.shards);
    ckpt__index_clear(&sharded.omitted);
    return status;
}
