#include "format/foreign/hdf5/plain.h"

#include "format/codec/codec.h"
#include "format/native/data_file.h"
#include "format/native/manifest/dataset_paths.h"

enum {
    LONGEST_ATTRIBUTE_NAME = 65000
};

struct writer {
    ckpt__source *source;
    ckpt__staging *staging;
    ckpt__catalog paths; /* an entry for each name and alias, in order */
    ckpt__dictionary attributes;
    CKPT_VECTOR(ckpt__piece) pieces;
};

static int choose_paths(struct writer *writer)
{
    const ckpt__catalog *catalog = &writer->source->catalog;
    for (size_t at = 0; at < catalog->entries.count; at++) {
        const ckpt__entry *entry = &catalog->entries.items[at];
        for (size_t i = 0; i <= entry->alias_count; i++)
            CKPT_TRY(ckpt__catalog_add_tensor(&writer->paths,
                                              i ? entry->aliases[i - 1] : entry->name, entry->dtype,
                                              0, NULL, 0, NULL));
    }
    CKPT_TRY(ckpt__name_whole_datasets(&writer->paths));
    for (size_t i = 0; i < writer->paths.entries.count; i++) {
        const ckpt__entry *path = &writer->paths.entries.items[i];
        if (strcmp(path->dataset + 1, path->name) != 0)
            CKPT_TRY(ckpt__catalog_warn(writer->staging->request->warnings,
                                        "'%s' is stored as %s: HDF5 cannot hold it under its name",
                                        path->name, path->dataset));
    }
    return CKPT_OK;
}

static int list_pieces(struct writer *writer)
{
    const ckpt__entry *path = writer->paths.entries.items;
    for (size_t at = 0; at < writer->source->catalog.entries.count; at++) {
        ckpt__piece piece = {.part = {writer->source, at, 0}, .dataset = path++->dataset};
        piece.alias_count = ckpt__part_entry(piece.part)->alias_count;
        CKPT_TRY(CKPT_ARENA_ALLOC(&writer->paths.arena, piece.aliases, piece.alias_count));
        for (size_t i = 0; i < piece.alias_count; i++)
            piece.aliases[i] = path++->dataset;
        CKPT_TRY(CKPT_PUSH(&writer->pieces, piece));
    }
    return CKPT_OK;
}

static int list_attributes(struct writer *writer)
{
    const ckpt__dictionary *metadata = &writer->source->catalog.metadata;
    for (size_t i = 0; i < metadata->pairs.count; i++) {
        const ckpt__pair *pair = &metadata->pairs.items[i];
        if (*pair->key && strlen(pair->key) <= LONGEST_ATTRIBUTE_NAME)
            CKPT_TRY(ckpt__dictionary_set(&writer->attributes, pair->key, pair->value));
        else
            CKPT_TRY(ckpt__catalog_warn(
                writer->staging->request->warnings,
                "the metadata '%.200s' is left out: HDF5 cannot hold its key", pair->key));
    }
    return CKPT_OK;
}

static int write_file(struct writer *writer)
{
    const ckpt__export *request = writer->staging->request;
    CKPT_TRY(choose_paths(writer));
    CKPT_TRY(list_pieces(writer));
    CKPT_TRY(list_attributes(writer));
    /* Other programs need a plugin to read zstd, so only a level that was asked for compresses. */
    bool fast = request->compression == CKPT__COMPRESS_FAST;
    ckpt__data_file file = {.pieces = writer->pieces.items,
                            .piece_count = writer->pieces.count,
                            .compression = fast ? CKPT__COMPRESS_NONE : request->compression,
                            .without_table = true,
                            .attributes = &writer->attributes};
    CKPT_TRY(ckpt__check_compression(file.compression));
    ckpt__new_file plan = {0};
    CKPT_TRY(ckpt__stage_file(writer->staging, writer->staging->name, &plan));
    file.path = plan.path;
    file.replace = plan.replace;
    return ckpt__data_file_write(&file, request->job);
}

int ckpt__hdf5_write(ckpt__source *source, ckpt__staging *staging)
{
    struct writer writer = {.source = source, .staging = staging};
    int status = write_file(&writer);
    ckpt__catalog_clear(&writer.paths);
    ckpt__dictionary_clear(&writer.attributes);
    CKPT_CLEAR(&writer.pieces);
    return status;
}
