#include "format/foreign/pytorch/dcp.h"

#include "format/foreign/pytorch/tensor.h"
#include "format/foreign/safetensors/header.h"
#include "format/foreign/safetensors/safetensors.h"

#include <string.h>

struct resolving {
    ckpt__torch_source *torch;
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

static int resolve(struct resolving *resolving, ckpt__part part)
{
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

int ckpt__dcp_resolve(ckpt__torch_source *torch, ckpt__part part, ckpt__torch_tensor *tensor)
{
    struct resolving resolving = {.torch = torch, .place = tensor->unresolved};
    CKPT_TRY(ckpt__open_catalog_file(&torch->source.catalog, resolving.place->range.file,
                                     &resolving.file));
    int status = ckpt__prefix_error(resolve(&resolving, part), "%s", resolving.file.path);
    if (status == CKPT_OK)
        *tensor = resolving.value.tensor;
    ckpt__pickles_clear(&resolving.pickles);
    ckpt__file_close(&resolving.file);
    return status;
}
