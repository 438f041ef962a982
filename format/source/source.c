#include "format/source/source.h"

#include "format/source/base.h"

void *ckpt__source_new(const ckpt__source_type *type, size_t size)
{
    ckpt__source *source = ckpt__calloc(1, size);
    if (source) {
        source->type = type;
        source->references = 1;
    }
    return source;
}

ckpt__source *ckpt__source_retain(ckpt__source *source)
{
    source->references++;
    return source;
}

void ckpt__source_release(ckpt__source *source)
{
    if (!source || --source->references > 0)
        return;
    if (source->base)
        source->base->free(source->base);
    if (source->type->clear)
        source->type->clear(source);
    ckpt__catalog_clear(&source->catalog);
    free(source);
}

int ckpt__part_prefix_error(int status, ckpt__part part)
{
    if (status == CKPT_OK || status == CKPT_ERR_CANCELLED || part.source->type->derived)
        return status;
    const ckpt__entry *entry = ckpt__part_entry(part);
    return ckpt__prefix_error(status, "%s%s", entry->name,
                              ckpt__component_suffix(entry->layout.tiled, part.component).text);
}

/* The components of an aggregate are read side by side, so they must be cut alike. */
static int prepare_aggregate(ckpt__part part, ckpt__chunking *out)
{
    ckpt__part each = {part.source, part.entry, 0};
    CKPT_TRY(ckpt__part_prepare(each, out));
    for (each.component = 1; each.component < ckpt__part_entry(part)->layout.count;
         each.component++) {
        ckpt__chunking other;
        CKPT_TRY(ckpt__part_prepare(each, &other));
        if (other.axis != out->axis || other.rows != out->rows)
            return ckpt__part_prefix_error(
                ckpt__fail(CKPT_ERR_DAMAGED, "its chunks are not those of component 0"), each);
    }
    return CKPT_OK;
}

int ckpt__part_prepare(ckpt__part part, ckpt__chunking *out)
{
    if (part.component == CKPT__VALUE)
        return prepare_aggregate(part, out);
    const ckpt__entry *entry = ckpt__part_entry(part);
    ckpt__box box;
    ckpt__entry_box(entry, part.component, &box);
    ckpt__chunking_choose(out, &box, ckpt_dtype_size(entry->dtype), CKPT__CHUNK_BYTES);
    if (!part.source->type->prepare)
        return CKPT_OK;
    return ckpt__part_prefix_error(part.source->type->prepare(part, out), part);
}

void ckpt__chunk_ref_box(const ckpt__chunk_ref *ref, ckpt__box *out)
{
    const ckpt__entry *entry = ckpt__part_entry(ref->part);
    ckpt__box component;
    ckpt__entry_box(entry, ref->part.component, &component);
    ckpt__chunk_box_at(&component, ckpt_dtype_size(entry->dtype), ref->offset, ref->size, out);
}

int ckpt__chunk_refs_add(ckpt__chunk_refs *refs, ckpt__part part, size_t tag)
{
    ckpt__chunking chunking;
    CKPT_TRY(ckpt__part_prepare(part, &chunking));
    CKPT_TRY(CKPT_RESERVE(refs, chunking.count));
    for (uint64_t chunk = 0; chunk < chunking.count; chunk++) {
        ckpt__chunk_ref *ref = &refs->items[refs->count++];
        *ref = (ckpt__chunk_ref){.part = part, .tag = tag};
        ckpt__chunk_run(&chunking, chunk, &ref->offset, &ref->size);
    }
    return CKPT_OK;
}
