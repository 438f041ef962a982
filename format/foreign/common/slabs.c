#include "format/foreign/common/slabs.h"

static bool holds(const ckpt__slab *slab, ckpt__part part, uint64_t offset)
{
    return slab->part.entry == part.entry && slab->part.component == part.component &&
           offset >= slab->offset && offset - slab->offset < slab->size;
}

static void exchange(ckpt__slabs *slabs)
{
    ckpt__slab newer = slabs->newer;
    slabs->newer = slabs->older;
    slabs->older = newer;
}

/* Makes the slab with this byte the newer one. */
static int bring(ckpt__slabs *slabs, const ckpt__chunking *cut, ckpt__stream *stream,
                 ckpt__part part, uint64_t offset)
{
    ckpt__slab *slab = &slabs->newer;
    if (holds(slab, part, offset))
        return CKPT_OK;
    /* Reading front to back uses each slab up, and so needs the memory of only one. */
    if (holds(&slabs->older, part, offset) || slab->served < slab->size)
        exchange(slabs);
    if (holds(slab, part, offset))
        return CKPT_OK;
    uint64_t chunk = ckpt__chunk_at(cut, offset), size;
    ckpt__box box;
    ckpt__chunk_box(cut, chunk, &box);
    ckpt__chunk_run(cut, chunk, &slab->offset, &size);
    slab->part = part;
    slab->size = slab->served = 0;
    CKPT_TRY(ckpt__scratch_reserve(&slab->memory, size));
    CKPT_TRY(slabs->load(stream, part, &box, slab->memory.bytes));
    slab->size = size;
    return CKPT_OK;
}

static int read_locked(ckpt__slabs *slabs, const ckpt__chunking *cut, ckpt__stream *stream,
                       const ckpt__chunk_ref *ref, unsigned char *out)
{
    ckpt__slab *slab = &slabs->newer;
    uint64_t total = ckpt__entry_bytes(ckpt__part_entry(ref->part), ref->part.component);
    if (ref->size == total) {
        ckpt__box whole;
        ckpt__chunk_ref_box(ref, &whole);
        return slabs->load(stream, ref->part, &whole, out);
    }
    for (uint64_t done = 0, size; done < ref->size; done += size) {
        CKPT_TRY(bring(slabs, cut, stream, ref->part, ref->offset + done));
        uint64_t start = ref->offset + done - slab->offset;
        size = CKPT_MIN(ref->size - done, slab->size - start);
        memcpy(out + done, slab->memory.bytes + start, size);
        slab->served += size;
    }
    /* A job may have many sources open, and they must not all hold on to their last slabs. */
    if (slab->served >= slab->size && slab->offset + slab->size == total)
        ckpt__slabs_clear(slabs);
    return CKPT_OK;
}

int ckpt__slabs_read(ckpt__slabs *slabs, const ckpt__chunking *cut, ckpt__stream *stream,
                     const ckpt__chunk_ref *ref, void *out)
{
    pthread_mutex_lock(&slabs->mutex);
    int status = read_locked(slabs, cut, stream, ref, out);
    pthread_mutex_unlock(&slabs->mutex);
    return status;
}

int ckpt__slabs_read_evenly(ckpt__slabs *slabs, ckpt__stream *stream, const ckpt__chunk_ref *ref,
                            void *out)
{
    const ckpt__entry *entry = ckpt__part_entry(ref->part);
    ckpt__box whole;
    ckpt__chunking cut;
    ckpt__entry_box(entry, ref->part.component, &whole);
    ckpt__chunking_choose(&cut, &whole, ckpt_dtype_size(entry->dtype), CKPT__SLAB_BYTES);
    return ckpt__slabs_read(slabs, &cut, stream, ref, out);
}

void ckpt__slabs_clear(ckpt__slabs *slabs)
{
    ckpt__scratch_clear(&slabs->newer.memory);
    ckpt__scratch_clear(&slabs->older.memory);
    slabs->newer = slabs->older = (ckpt__slab){0};
}
