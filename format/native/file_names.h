/* The names of the files that a save makes. Each holds the save's id, so no two saves share one. */
#pragma once

#include "format/source/catalog.h"
#include "format/storage/folder.h"

typedef struct ckpt__file_name {
    char text[128];
} ckpt__file_name;

/* `number` counts the files of one rank. */
ckpt__file_name ckpt__data_file_name(ckpt__save_id id, uint32_t rank, size_t number);
ckpt__file_name ckpt__attachment_file_name(ckpt__save_id id, size_t number,
                                           const ckpt__attachment *attachment);
ckpt__file_name ckpt__draft_manifest_name(ckpt__save_id id);

/* Whether any save would make a file of this name. If so, `id` gets that save's id. */
bool ckpt__is_save_file(const char *name, ckpt__save_id *id);
