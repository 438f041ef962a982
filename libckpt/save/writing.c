#include "libckpt/save/writing.h"

#include "format/native/data_file.h"
#include "format/native/file_names.h"
#include "libckpt/save/linking.h"

/* Each bin is a file. One change makes the next save write its whole file again, so unchanged
 * components are kept apart by size, and the large ones are spread over several files. */
enum {
    CHANGED_BIN,
    TINY_BIN,
    SMALL_BIN,
    FIRST_LARGE_BIN,
    LARGE_BINS = 8,
    BINS = FIRST_LARGE_BIN + LARGE_BINS,

    SMALLEST_SMALL = 4 << 10,
    SMALLEST_LARGE = 1 << 20,
    LEAST_IN_LARGE_BIN = 64 << 20
};

struct sorting {
    unsigned char *bins; /* for each order */
    ckpt__piece *pieces; /* of the file at hand */
    size_t exposed;      /* orders that have yet to be read */
};

int ckpt__writing_next_file(ckpt__writing *writing, const char **name, const char **path)
{
    CKPT_TRY(ckpt__arena_text(
        &writing->arena,
        ckpt__data_file_name(writing->id, writing->rank, writing->files.count).text, name));
    return ckpt__arena_format(&writing->arena, path, "%s/%s", writing->folder, *name);
}

static int write_file(ckpt__writing *writing, ckpt__data_file *file, ckpt__job *job)
{
    ckpt__written written;
    CKPT_TRY(ckpt__writing_next_file(writing, &written.name, &file->path));
    CKPT_TRY(ckpt__data_file_write(file, job));
    written.size = file->size;
    written.seal = file->seal;
    writing->stored_bytes += file->size;
    return CKPT_PUSH(&writing->files, written);
}

static void choose_bins(ckpt__writing *writing, struct sorting *sorting)
{
    uint64_t share = CKPT_MAX(writing->bytes / LARGE_BINS + 1, LEAST_IN_LARGE_BIN), large = 0;
    for (size_t i = 0; i < writing->orders.count; i++) {
        ckpt__order *order = &writing->orders.items[i];
        uint64_t bytes = ckpt__order_bytes(order);
        if (order->file != CKPT__NONE)
            continue;
        sorting->exposed += order->exposed && bytes > 0;
        if (!order->unchanged) {
            sorting->bins[i] = CHANGED_BIN;
        } else if (bytes < SMALLEST_LARGE) {
            sorting->bins[i] = bytes < SMALLEST_SMALL ? TINY_BIN : SMALL_BIN;
        } else {
            sorting->bins[i] = (unsigned char)(FIRST_LARGE_BIN + large / share);
            large += bytes;
        }
    }
}

static int write_bin(ckpt__writing *writing, struct sorting *sorting, bool exposed, unsigned bin,
                     ckpt__job *job)
{
    ckpt__data_file file = {.pieces = sorting->pieces,
                            .compression = writing->compression,
                            .base = writing->base,
                            .context = writing->context};
    for (size_t i = 0; i < writing->orders.count; i++) {
        ckpt__order *order = &writing->orders.items[i];
        if (order->file != CKPT__NONE || order->exposed != exposed || sorting->bins[i] != bin)
            continue;
        sorting->pieces[file.piece_count++] = (ckpt__piece){.part = order->part,
                                                            .dataset = order->dataset,
                                                            .base = order->base,
                                                            .kept = order->kept};
        order->file = writing->files.count;
        if (exposed && ckpt__order_bytes(order) > 0 && --sorting->exposed == 0)
            file.on_read = writing->on_taken;
    }
    return file.piece_count ? write_file(writing, &file, job) : CKPT_OK;
}

int ckpt__writing_run(ckpt__writing *writing, ckpt__job *job)
{
    struct sorting sorting = {0};
    CKPT_TRY(CKPT_ARENA_ALLOC(&writing->arena, sorting.bins, writing->orders.count));
    CKPT_TRY(CKPT_ARENA_ALLOC(&writing->arena, sorting.pieces, writing->orders.count));
    for (size_t i = 0; i < writing->orders.count; i++) {
        writing->orders.items[i].file = CKPT__NONE;
        writing->bytes += ckpt__order_bytes(&writing->orders.items[i]);
    }
    job->total = writing->bytes;
    if (writing->previous && !writing->base)
        CKPT_TRY(ckpt__link_unchanged(writing, job));
    choose_bins(writing, &sorting);
    if (sorting.exposed == 0 && writing->on_taken)
        writing->on_taken(writing->context);
    for (unsigned i = 0; i < 2 * BINS; i++)
        CKPT_TRY(write_bin(writing, &sorting, i < BINS, i % BINS, job));
    return CKPT_OK;
}

void ckpt__writing_clear(ckpt__writing *writing)
{
    CKPT_CLEAR(&writing->orders);
    CKPT_CLEAR(&writing->copy_refs);
    CKPT_CLEAR(&writing->files);
    ckpt__arena_clear(&writing->arena);
}

int ckpt__record_file(ckpt__catalog *catalog, ckpt__manifest *manifest, const ckpt__written *file)
{
    CKPT_TRY(CKPT_PUSH(&manifest->seals, file->seal));
    return ckpt__catalog_add_file(catalog, file->name, file->size);
}
