/* DCP's variant for Hugging Face: safetensors files whose metadata gives each tensor's offset in a
 * larger one. Nothing gives the whole shapes, so they end where the furthest pieces do. */
#include "format/foreign/pytorch/pytorch.h"

#include "format/foreign/pytorch/assembly.h"
#include "format/foreign/pytorch/dcp.h"
#include "format/foreign/safetensors/safetensors.h"
#include "format/json/json_parse.h"

#include <string.h>

#define OFFSETS "DCP_SHARDING_INFO"

struct opening {
    ckpt__dcp_assembly assembly;
    ckpt__catalog *catalog;
    ckpt__catalog shard; /* the one that is being added */
    uint32_t file;
};

static int add_piece(struct opening *opening, const ckpt__entry *entry, ckpt__json about)
{
    ckpt__dcp_assembly *assembly = &opening->assembly;
    int64_t offset[CKPT_MAX_RANK];
    ckpt__dcp_chunk chunk = {.box = {entry->layout.rank, offset, entry->layout.shape},
                             .file = opening->file};
    ckpt__dcp_item *item;
    ckpt__json_keys keys;
    const char *name;
    size_t rank;
    ckpt__json_list_keys(about, &keys);
    if (ckpt__json_shape(ckpt__json_get(&keys, "saved_offsets"), &rank, offset) != CKPT_OK ||
        rank != chunk.box.rank)
        return ckpt__fail(CKPT_ERR_DAMAGED, "it has no valid offsets");
    CKPT_TRY(ckpt__arena_text(&assembly->pickles.arena, entry->name, &name));
    CKPT_TRY(ckpt__dcp_item_named(assembly, name, &item));
    if (item->dtype && item->dtype != entry->dtype)
        return ckpt__fail(CKPT_ERR_DAMAGED, "its pieces differ in dtype");
    item->dtype = entry->dtype;
    item->whole.rank = rank;
    CKPT_TRY(ckpt__dcp_from_safetensors(assembly->torch, entry, opening->file, 0, &chunk.tensor));
    return ckpt__dcp_add_chunk(assembly, item, chunk);
}

static int add_pieces(struct opening *opening)
{
    const ckpt__catalog *shard = &opening->shard;
    const char *text = ckpt__dictionary_get(&shard->metadata, OFFSETS), *name;
    size_t found = 0;
    ckpt__json offsets;
    if (!text)
        return ckpt__fail(CKPT_ERR_DAMAGED, "its metadata lacks " OFFSETS);
    opening->assembly.pickles.input += strlen(text);
    CKPT_TRY(ckpt__json_parse(text, strlen(text), &offsets));
    for (ckpt__json key = ckpt__json_first_key(offsets); key; key = ckpt__json_next(key)) {
        CKPT_TRY(ckpt__json_text(key, &opening->assembly.pickles.arena, &name));
        size_t at = ckpt__index_find(&shard->names, name);
        if (at == CKPT__NONE)
            continue;
        found++;
        CKPT_TRY(ckpt__prefix_error(
            add_piece(opening, &shard->entries.items[at], ckpt__json_value_of(key)), "%s", name));
    }
    if (found < shard->entries.count)
        return ckpt__fail(CKPT_ERR_DAMAGED, OFFSETS " lacks some of its tensors");
    for (size_t i = 0; i < shard->warnings.count; i++)
        CKPT_TRY(ckpt__catalog_warn(opening->catalog, "%s", shard->warnings.items[i]));
    return CKPT_OK;
}

static int add_shard(void *context, const ckpt__probe *probe)
{
    struct opening *opening = context;
    ckpt__catalog *catalog = opening->catalog;
    bool is_first = strcmp(probe->name, catalog->files.items[0].name) == 0;
    opening->file = is_first ? 0 : (uint32_t)catalog->files.count;
    if (!is_first)
        CKPT_TRY(ckpt__catalog_add_probed(catalog, probe->name, probe));
    ckpt__catalog_clear(&opening->shard);
    CKPT_TRY(ckpt__safetensors_read(&probe->file, 0, 0, &opening->shard, NULL));
    return ckpt__prefix_error(add_pieces(opening), "%s", probe->file.path);
}

int ckpt__dcp_open_shards(const ckpt__probe *probe, ckpt__source **out)
{
    CKPT_TRY(ckpt__torch_source_new(probe, "dcp", out));
    struct opening opening = {.assembly.torch = (ckpt__torch_source *)*out,
                              .catalog = &(*out)->catalog};
    int status = ckpt__dcp_each_file(probe, CKPT__DCP_SHARD, add_shard, &opening);
    if (status == CKPT_OK)
        status = ckpt__prefix_error(ckpt__dcp_assemble(&opening.assembly), "%s",
                                    opening.catalog->folder);
    ckpt__catalog_clear(&opening.shard);
    ckpt__dcp_assembly_clear(&opening.assembly);
    return status;
}
