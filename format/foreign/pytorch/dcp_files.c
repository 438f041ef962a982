#include "format/foreign/pytorch/dcp_files.h"

#include "format/foreign/common/probe.h"
#include "format/storage/burst.h"
#include "format/storage/folder.h"

struct ckpt__dcp_file {
    char *path;
    ckpt__byte_ranges values;
    ckpt__file file;
};

/* The index of a tensor's chunk has an offset in the tensor, and a value's has none. */
static int note_place(ckpt__dcp_files *files, const char *folder, ckpt__pickles *pickles,
                      const ckpt__pickled *index, const ckpt__pickled *info)
{
    const char *name;
    int64_t offset, length;
    CKPT_TRY(ckpt__pickled_text(pickles, ckpt__pickled_get(info, "relative_path"), &name));
    if (!name || ckpt__path_leads_out(name))
        return CKPT_OK;
    size_t at = ckpt__index_find(&files->names, name);
    if (at == CKPT__NONE) {
        at = files->files.count;
        CKPT_TRY(CKPT_PUSH(&files->files, (struct ckpt__dcp_file){0}));
        CKPT_TRY(ckpt__path_join(folder, name, &files->files.items[at].path));
        CKPT_TRY(ckpt__index_put(&files->names, name, at));
    }
    const ckpt__pickled *within = ckpt__pickled_get(index, "offset");
    if ((within && within->kind != CKPT__PICKLED_NONE) ||
        !ckpt__pickled_count(ckpt__pickled_get(info, "offset"), &offset) ||
        !ckpt__pickled_count(ckpt__pickled_get(info, "length"), &length))
        return CKPT_OK;
    return CKPT_PUSH(&files->files.items[at].values,
                     (ckpt__byte_range){(uint64_t)offset, (uint64_t)length});
}

static int open_file(void *context, size_t task)
{
    struct ckpt__dcp_file *file = &((ckpt__dcp_files *)context)->files.items[task];
    int status = ckpt__file_open(&file->file, file->path);
    if (status == CKPT_OK)
        status = ckpt__file_preload(&file->file, file->values.items, file->values.count);
    return status == CKPT_ERR_NOT_FOUND ? CKPT_OK : status;
}

int ckpt__dcp_files_open(ckpt__dcp_files *files, const char *folder, ckpt__pickles *pickles,
                         const ckpt__pickled *storage_data)
{
    ckpt__dcp_files_clear(files);
    if (!ckpt__is_remote(folder))
        return CKPT_OK;
    for (size_t i = 0; i < storage_data->count; i += 2)
        CKPT_TRY(
            note_place(files, folder, pickles, storage_data->items[i], storage_data->items[i + 1]));
    return ckpt__burst(folder, files->files.count, open_file, files);
}

const ckpt__file *ckpt__dcp_files_find(const ckpt__dcp_files *files, const char *name)
{
    size_t at = ckpt__index_find(&files->names, name);
    const ckpt__file *file = at == CKPT__NONE ? NULL : &files->files.items[at].file;
    return file && file->path ? file : NULL;
}

void ckpt__dcp_files_clear(ckpt__dcp_files *files)
{
    for (size_t i = 0; i < files->files.count; i++) {
        struct ckpt__dcp_file *file = &files->files.items[i];
        ckpt__file_close(&file->file);
        CKPT_CLEAR(&file->values);
        free(file->path);
    }
    CKPT_CLEAR(&files->files);
    ckpt__index_clear(&files->names);
}
