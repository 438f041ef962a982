#include "libckpt/save/cuts.h"

#include "format/source/stream.h"

#include <stdio.h>

/* An entry's `detail`. */
struct cut {
    ckpt__part whole;
    uint64_t start;
};

struct relay {
    const ckpt__chunk_ref *refs;
    ckpt__chunk_ref runs[64];
    ckpt__sink_fn sink;
    void *context;
};

static int relay_chunk(void *context, const ckpt__chunk_ref *run, const void *bytes)
{
    const struct relay *relay = context;
    return relay->sink(relay->context, &relay->refs[run->tag], bytes);
}

static int read_many(ckpt__stream *stream, const ckpt__chunk_ref *refs, size_t count,
                     ckpt__sink_fn sink, void *context)
{
    struct relay relay = {.refs = refs, .sink = sink, .context = context};
    for (size_t at = 0, taken; at < count; at += taken) {
        taken = CKPT_MIN(count - at, CKPT_COUNT(relay.runs));
        for (size_t i = at; i < at + taken; i++) {
            const struct cut *cut = ckpt__part_entry(refs[i].part)->detail;
            relay.runs[i - at] = (ckpt__chunk_ref){
                cut->whole, cut->start + refs[i].offset, refs[i].size, refs[i].target, i, false};
        }
        CKPT_TRY(ckpt__stream_read(stream, relay.runs, taken, relay_chunk, &relay));
    }
    return CKPT_OK;
}

static const ckpt__source_type type = {.format = "memory", .derived = true, .read_many = read_many};

uint64_t ckpt__cut_start(ckpt__part whole, const ckpt__box *box)
{
    ckpt__box all;
    uint64_t start = 0;
    ckpt__entry_box(ckpt__part_entry(whole), whole.component, &all);
    for (size_t i = 0; i < box->rank; i++)
        start = start * (uint64_t)all.shape[i] + (uint64_t)box->offset[i];
    return start * ckpt_dtype_size(ckpt__part_entry(whole)->dtype);
}

int ckpt__cut(ckpt__inventory *inventory, ckpt__part whole, const ckpt__box *box, ckpt__part *out)
{
    struct cut *cut;
    char name[32];
    if (!inventory->cuts && !(inventory->cuts = ckpt__source_new(&type, sizeof(ckpt__source))))
        return CKPT_ERR_MEMORY;
    ckpt__catalog *catalog = &inventory->cuts->catalog;
    CKPT_TRY(CKPT_ARENA_ALLOC(&catalog->arena, cut, 1));
    *cut = (struct cut){whole, ckpt__cut_start(whole, box)};
    *out = (ckpt__part){inventory->cuts, catalog->entries.count, 0};
    snprintf(name, sizeof name, "%zu", out->entry);
    return ckpt__catalog_add_tensor(catalog, name, ckpt__part_entry(whole)->dtype, box->rank,
                                    box->shape, 0, cut);
}

int ckpt__cut_refs_add(ckpt__chunk_refs *refs, ckpt__part whole, const ckpt__box *box, size_t tag)
{
    ckpt__chunking chunking;
    ckpt__chunking_choose(&chunking, box, ckpt_dtype_size(ckpt__part_entry(whole)->dtype),
                          CKPT__CHUNK_BYTES);
    for (uint64_t i = 0, start = ckpt__cut_start(whole, box); i < chunking.count; i++) {
        ckpt__chunk_ref ref = {.part = whole, .tag = tag};
        ckpt__chunk_run(&chunking, i, &ref.offset, &ref.size);
        ref.offset += start;
        CKPT_TRY(CKPT_PUSH(refs, ref));
    }
    return CKPT_OK;
}

int ckpt__cut_grid(ckpt__arena *arena, size_t rank, const int64_t *shape, const int64_t *cells,
                   ckpt__layout *out)
{
    ckpt__cells runs[CKPT_MAX_RANK][2];
    ckpt__cuts axes[CKPT_MAX_RANK];
    for (size_t i = 0; i < rank; i++)
        ckpt__cuts_evenly(shape[i], cells[i], runs[i], &axes[i]);
    return ckpt__layout_grid(arena, rank, shape, axes, out);
}
