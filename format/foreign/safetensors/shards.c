#include "format/foreign/safetensors/shards.h"

#include "base/text.h"

struct sharded {
    const ckpt__probe *index_file;
    const ckpt__shard_reader *reader;
    ckpt__catalog *catalog;
    ckpt__buffer text;
    ckpt__shard_index index;
    CKPT_VECTOR(const char *) shards;
    const char *name; /* of the one that is being added */
};

static int add_probed(void *context, const ckpt__probe *probe)
{
    const struct sharded *sharded = context;
    const ckpt__shard_reader *reader = sharded->reader;
    if (!reader->recognise(probe))
        return ckpt__probe_is_known_foreign(probe)
                   ? ckpt__probe_refuse(probe)
                   : ckpt__fail(CKPT_ERR_DAMAGED, "the shard %s is not a %s file", probe->file.path,
                                reader->kind);
    CKPT_TRY(ckpt__catalog_add_probed(sharded->catalog, sharded->name, probe));
    return reader->add(reader->context, probe);
}

static int add_shard(struct sharded *sharded, const char *name)
{
    sharded->name = name;
    int status = ckpt__probe_beside(sharded->index_file, name, add_probed, sharded);
    if (status == CKPT_ERR_NOT_FOUND)
        return ckpt__fail(CKPT_ERR_DAMAGED, "%s: the shard %s is missing",
                          sharded->index_file->file.path, name);
    return status;
}

static int compare_with_index(const struct sharded *sharded)
{
    ckpt__catalog *catalog = sharded->catalog;
    const ckpt__dictionary *shard_of = &sharded->index.shard_of;
    for (size_t i = 0; i < shard_of->pairs.count; i++) {
        const ckpt__pair *pair = &shard_of->pairs.items[i];
        size_t file = sharded->reader->holder_of(sharded->reader->context, pair->key);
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

static int read_shards(struct sharded *sharded)
{
    const char *path = sharded->index_file->file.path;
    const ckpt__dictionary *shards = &sharded->index.shards;
    CKPT_TRY(ckpt__file_load(path, CKPT_MAX_HEADER_BYTES, &sharded->text));
    CKPT_TRY(ckpt__prefix_error(ckpt__shard_index_parse((const char *)sharded->text.items,
                                                        sharded->text.count, &sharded->index),
                                "%s", path));
    for (size_t i = 0; i < shards->pairs.count; i++)
        CKPT_TRY(CKPT_PUSH(&sharded->shards, shards->pairs.items[i].key));
    ckpt__sort(sharded->shards.items, sharded->shards.count, sizeof(char *), ckpt__compare_texts);
    for (size_t i = 0; i < sharded->shards.count; i++)
        CKPT_TRY(add_shard(sharded, sharded->shards.items[i]));
    return compare_with_index(sharded);
}

int ckpt__read_shards(const ckpt__probe *index, ckpt__catalog *catalog,
                      const ckpt__shard_reader *reader)
{
    struct sharded sharded = {.index_file = index, .reader = reader, .catalog = catalog};
    int status = read_shards(&sharded);
    ckpt__buffer_clear(&sharded.text);
    ckpt__shard_index_clear(&sharded.index);
    CKPT_CLEAR(&sharded.shards);
    return status;
}
