#include "format/foreign/safetensors/assets.h"

#include "base/text.h"
#include "format/source/attachment.h"

static int check_name(const char *name)
{
    if (!ckpt__is_file_name(name))
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the asset '%s' does not have the name of a file",
                          name);
    if (ckpt__ends_with(name, ".safetensors") || ckpt__ends_with(name, ".safetensors.index.json"))
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the asset '%s' would be taken for the weights", name);
    return CKPT_OK;
}

static int is_in_place(ckpt__staging *staging, const ckpt__attachment *asset, bool *out)
{
    ckpt__attachment there = {.name = asset->name, .size = asset->size};
    ckpt__facts facts;
    ckpt__hash ours, theirs;
    uint64_t size;
    *out = false;
    CKPT_TRY(ckpt__stage_path(staging, asset->name, &there.path));
    int status = ckpt__examine(there.path, &facts);
    if (status != CKPT_OK || facts.kind != CKPT__IS_FILE || facts.size != asset->size)
        return status == CKPT_ERR_NOT_FOUND ? CKPT_OK : status;
    CKPT_TRY(ckpt__attachment_stream(asset, NULL, NULL, &ours, &size));
    CKPT_TRY(ckpt__attachment_stream(&there, NULL, NULL, &theirs, &size));
    *out = ckpt__hash_equal(ours, theirs);
    return CKPT_OK;
}

static int write_piece(void *file, const void *bytes, size_t size, uint64_t offset)
{
    return ckpt__file_write(file, bytes, size, offset);
}

static int stage_asset(ckpt__staging *staging, const ckpt__attachment *asset, ckpt__file *file)
{
    ckpt__new_file plan = {.size = asset->size};
    ckpt__hash hash;
    uint64_t size;
    bool in_place;
    CKPT_TRY(check_name(asset->name));
    CKPT_TRY(is_in_place(staging, asset, &in_place));
    if (in_place)
        return CKPT_OK;
    CKPT_TRY(ckpt__stage_claim(staging, asset->name, NULL));
    CKPT_TRY(ckpt__stage_file(staging, asset->name, &plan));
    CKPT_TRY(ckpt__file_create_as(file, &plan));
    CKPT_TRY(ckpt__attachment_stream(asset, write_piece, file, &hash, &size));
    return ckpt__file_finish(file);
}

int ckpt__stage_assets(ckpt__staging *staging)
{
    const ckpt__catalog *beside = staging->request->beside;
    int status = CKPT_OK;
    for (size_t i = 0; beside && status == CKPT_OK && i < beside->attachments.count; i++) {
        ckpt__file file = {0};
        status = stage_asset(staging, &beside->attachments.items[i], &file);
        ckpt__file_close(&file);
    }
    return status;
}
