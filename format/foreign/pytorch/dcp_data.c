#include "format/foreign/pytorch/dcp.h"

#include "format/foreign/pytorch/tensor.h"
#include "format/foreign/safetensors/header.h"
#include "format/foreign/safetensors/safetensors.h"
#include "format/foreign/zip/archive.h"
#include "format/storage/burst.h"

#include <string.h>

enum {
    ARCHIVE_HEAD = 4 << 10, /* has all that comes before a chunk's values */
    FIRST_BATCH = 4,
    MOST_DOUBLINGS = 4
};

struct resolving {
    ckpt__torch_source *torch;
    ckpt__part part;
    ckpt__torch_tensor *tensor;
    bool unreadable;
    const ckpt__dcp_place *place;
    ckpt__file file;
    ckpt__pickles pickles;
    ckpt__torch_value value;
};

int ckpt__dcp_from_safetensors(ckpt__torch_source *torch, const ckpt__entry *entry, uint32_t file,
                               uint64_t start, ckpt__torch_tensor *out)
{
    *out = (ckpt__torch_tensor){0};
    CKPT_TRY(ckpt__torch_storage_new(torch, ckpt__entry_bytes(entry, 0), &out->storage));
    out->storage->extent.file = file;
    out->storage->extent.offset = start + *(const uint64_t *)entry->detail;
    return CKPT_OK;
}

static int from_archive(struct resolving *resolving)
{
    ckpt__torch_saved saved = {.torch = resolving->torch,
                               .pickles = &resolving->pickles,
                               .file = &resolving->file,
                               .range = resolving->place->range};
    CKPT_TRY(ckpt__torch_read_archive(&saved));
    return ckpt__torch_value_parse(resolving->torch, &resolving->pickles, saved.root,
                                   &resolving->value);
}

/* The range starts where the image does, and that holds all of the file's tensors. */
static int from_image(struct resolving *resolving)
{
    ckpt__torch_source *torch = resolving->torch;
    const ckpt__torch_range *range = &resolving->place->range;
    ckpt__catalog *image = &torch->images[range->file];
    if (image->entries.count == 0) {
        int status = ckpt__safetensors_read(&resolving->file, range->offset, 0, image, NULL);
        if (status != CKPT_OK) {
            ckpt__catalog_clear(image);
            return status;
        }
    }
    size_t at = ckpt__index_find(&image->names, resolving->place->name);
    if (at == CKPT__NONE)
        return CKPT_OK;
    const ckpt__entry *entry = &image->entries.items[at];
    resolving->value = (ckpt__torch_value){.tag = "torch", .dtype = entry->dtype};
    ckpt__entry_box(entry, 0, &resolving->value.box);
    return ckpt__dcp_from_safetensors(torch, entry, range->file, range->offset,
                                      &resolving->value.tensor);
}

static int resolve(struct resolving *resolving)
{
    ckpt__part part = resolving->part;
    const ckpt__torch_range *range = &resolving->place->range;
    const ckpt__torch_value *found = &resolving->value;
    const ckpt__entry *entry = ckpt__part_entry(part);
    char start[CKPT__SAFETENSORS_PREFIX + 1];
    ckpt__box box;
    CKPT_TRY(ckpt__file_read(&resolving->file, start, sizeof start, range->offset));
    bool is_image = memcmp(start + 4, "\0\0\0\0{", 5) == 0;
    CKPT_TRY((is_image ? from_image : from_archive)(resolving));
    ckpt__entry_box(entry, part.component, &box);
    if (!found->tag || found->dtype != entry->dtype ||
        !ckpt__shape_equal(found->box.rank, found->box.shape, box.rank, box.shape))
        return ckpt__fail(CKPT_ERR_DAMAGED, "it does not hold the %s %s that the metadata lists",
                          ckpt_dtype_name(entry->dtype),
                          ckpt__shape_text(box.rank, box.shape).text);
    return CKPT_OK;
}

static int open_place(struct resolving *resolving)
{
    return ckpt__open_catalog_file(&resolving->torch->source.catalog, resolving->place->range.file,
                                   &resolving->file);
}

static int resolve_opened(struct resolving *resolving)
{
    int status = ckpt__prefix_error(resolve(resolving), "%s", resolving->file.path);
    if (status == CKPT_OK)
        *resolving->tensor = resolving->value.tensor;
    ckpt__pickles_clear(&resolving->pickles);
    return status;
}

/* Over a network, each chunk's archive would cost several round trips after the last one's. So the
 * chunk that is wanted comes with those that are likely to be wanted next. */
struct batch {
    CKPT_VECTOR(struct resolving) chunks;
};

/* A rank wants the same components of each variable. It is taken to want as many more of them as it
 * has just had, so one that wants few fetches few. */
static int choose_batch(ckpt__torch_source *torch, ckpt__part first, struct batch *batch)
{
    const ckpt__catalog *catalog = &torch->source.catalog;
    const ckpt__torch_tensor *own = ckpt__part_entry(first)->detail;
    size_t most = CKPT_MIN((size_t)FIRST_BATCH << CKPT_MIN(torch->misses, MOST_DOUBLINGS),
                           ckpt__burst_width(catalog->folder) / 2); /* each has two ends */
    size_t width = 1;
    torch->misses++;
    while (width < first.component && own[first.component - width - 1].storage)
        width++;
    for (size_t i = 0; i < catalog->entries.count && batch->chunks.count < most; i++) {
        ckpt__part part = first;
        part.entry = (first.entry + i) % catalog->entries.count;
        const ckpt__entry *entry = ckpt__part_entry(part);
        size_t end = CKPT_MIN(first.component + width, entry->layout.count);
        for (; part.component < end && batch->chunks.count < most; part.component++) {
            ckpt__torch_tensor *tensor = (ckpt__torch_tensor *)entry->detail + part.component;
            if (!tensor->storage)
                CKPT_TRY(
                    CKPT_PUSH(&batch->chunks, (struct resolving){torch, part, tensor,
                                                                 .place = tensor->unresolved}));
        }
    }
    return CKPT_OK;
}

static int preload_ends(struct resolving *resolving)
{
    const ckpt__torch_range *range = &resolving->place->range;
    uint64_t tail = CKPT_MIN(range->size, CKPT__ARCHIVE_TAIL);
    ckpt__byte_range ends[] = {{range->offset, ARCHIVE_HEAD},
                               {range->offset + range->size - tail, tail}};
    bool archives = resolving->torch->type.checksummed; /* and not safetensors images */
    CKPT_TRY(open_place(resolving));
    return ckpt__file_preload(&resolving->file, ends, archives ? 2 : 1);
}

/* Only the first is needed yet. If another fails, it is tried again when it is. */
static int preload_chunk(void *context, size_t task)
{
    struct resolving *resolving = &((struct batch *)context)->chunks.items[task];
    int status = preload_ends(resolving);
    resolving->unreadable = status != CKPT_OK;
    return task == 0 || status == CKPT_ERR_CANCELLED ? status : CKPT_OK;
}

static int resolve_batch(ckpt__torch_source *torch, ckpt__part first, struct batch *batch)
{
    CKPT_TRY(choose_batch(torch, first, batch));
    struct resolving *chunks = batch->chunks.items;
    size_t count = batch->chunks.count;
    CKPT_TRY(ckpt__burst(torch->source.catalog.folder, count, preload_chunk, batch));
    for (size_t i = 0; i < count; i++) {
        int status = chunks[i].unreadable ? CKPT_OK : resolve_opened(&chunks[i]);
        CKPT_TRY(i == 0 || status == CKPT_ERR_CANCELLED ? status : CKPT_OK);
    }
    return CKPT_OK;
}

static int resolve_with_neighbours(ckpt__torch_source *torch, ckpt__part part)
{
    struct batch batch = {0};
    int status = resolve_batch(torch, part, &batch);
    for (size_t i = 0; i < batch.chunks.count; i++)
        ckpt__file_close(&batch.chunks.items[i].file);
    CKPT_CLEAR(&batch.chunks);
    return status;
}

int ckpt__dcp_resolve(ckpt__torch_source *torch, ckpt__part part, ckpt__torch_tensor *tensor)
{
    struct resolving resolving = {torch, part, tensor, .place = tensor->unresolved};
    /* A compressed archive is read whole to be resolved. */
    if (ckpt__is_remote(torch->source.catalog.folder) && !torch->type.sequential)
        return resolve_with_neighbours(torch, part);
    CKPT_TRY(open_place(&resolving));
    int status = resolve_opened(&resolving);
    ckpt__file_close(&resolving.file);
    return status;
}
