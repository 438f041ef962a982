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

typedef enum ckpt__file_role {
    CKPT__NOT_A_SAVE_FILE,
    CKPT__DATA_FILE,
    CKPT__ATTACHMENT_FILE,
    CKPT__DRAFT_FILE
} ckpt__file_role;

/* Which of the functions above could make exactly this name. If any, `id` gets its id. */
ckpt__file_role ckpt__file_role_of(const char *name, ckpt__save_id *id);

static inline bool ckpt__is_save_file(const char *name, ckpt__save_id *id)
{
    return ckpt__file_role_of(name, id) != CKPT__NOT_A_SAVE_FILE;
}
