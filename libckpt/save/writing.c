#include "libckpt/save/writing.h"

#include "format/native/data_file.h"
#include "format/native/file_names.h"

static int write_file(ckpt__writing *writing, const ckpt__piece *pieces, size_t count,
                      ckpt__job *job)
{
    ckpt__written written;
    ckpt__data_file file = {
        .pieces = pieces, .piece_count = count, .compression = writing->compression};
    CKPT_TRY(ckpt__arena_text(
        &writing->arena,
        ckpt__data_file_name(writing->id, writing->rank, writing->files.count).text,
        &written.name));
    CKPT_TRY(
        ckpt__arena_format(&writing->arena, &file.path, "%s/%s", writing->folder, written.name));
    CKPT_TRY(ckpt__data_file_write(&file, job));
    written.size = file.size;
    written.seal = file.seal;
    writing->stored_bytes += file.size;
    return CKPT_PUSH(&writing->files, written);
}

int ckpt__writing_run(ckpt__writing *writing, ckpt__job *job)
{
    ckpt__piece *pieces;
    size_t count = writing->orders.count;
    CKPT_TRY(CKPT_ARENA_ALLOC(&writing->arena, pieces, count));
    for (size_t i = 0; i < count; i++) {
        ckpt__order *order = &writing->orders.items[i];
        pieces[i] = (ckpt__piece){order->part, order->dataset};
        order->file = 0;
        writing->bytes += ckpt__entry_bytes(ckpt__part_entry(order->part), order->part.component);
    }
    job->total = writing->bytes;
    return count ? write_file(writing, pieces, count, job) : CKPT_OK;
}

void ckpt__writing_clear(ckpt__writing *writing)
{
    CKPT_CLEAR(&writing->orders);
    CKPT_CLEAR(&writing->twins);
    CKPT_CLEAR(&writing->files);
    ckpt__arena_clear(&writing->arena);
}

int ckpt__record_file(ckpt__catalog *catalog, ckpt__manifest *manifest, const ckpt__written *file)
{
    CKPT_TRY(CKPT_PUSH(&manifest->seals, file->seal));
    return ckpt__catalog_add_file(catalog, file->name, file->size);
}
