#include "format/foreign/common/placing.h"

#include "format/source/stream.h"

enum {
    STRETCH_BYTES = 3 << 20 /* each thread holds one */
};

struct placing {
    ckpt__file *file;
    const ckpt__file_slot *slots;
    ckpt__chunk_refs refs; /* tagged with their placements' positions */
    struct desk {
        ckpt__chunk_refs refs;
        ckpt__scratch memory;
    } desks[CKPT__MAX_WORKERS];
};

static uint64_t place_of(const struct placing *placing, const ckpt__chunk_ref *ref)
{
    return placing->slots[ref->tag].offset + ref->offset;
}

/* Copies chunks that are neighbours in the file with one write. */
static int place_stretch(struct placing *placing, ckpt__stream *stream, const ckpt__chunk_ref *refs,
                         size_t count)
{
    struct desk *desk = &placing->desks[stream->worker->index];
    uint64_t start = place_of(placing, refs);
    size_t size = place_of(placing, &refs[count - 1]) + refs[count - 1].size - start;
    size_t unit = placing->file->alignment;
    CKPT_TRY(CKPT_RESERVE(&desk->refs, count));
    /* A direct write is far faster from huge pages, which only a large buffer has. */
    size_t room = CKPT_MAX(size, unit > 1 ? (size_t)STRETCH_BYTES : 0);
    CKPT_TRY(ckpt__scratch_reserve(&desk->memory, room + unit));
    unsigned char *bytes = desk->memory.bytes + start % unit;
    for (size_t i = 0; i < count; i++) {
        desk->refs.items[i] = refs[i];
        desk->refs.items[i].target = bytes + (place_of(placing, &refs[i]) - start);
    }
    CKPT_TRY(ckpt__stream_read(stream, desk->refs.items, count, ckpt__sink_to_target, NULL));
    return ckpt__file_write_batch(placing->file, stream->worker,
                                  (ckpt__batch){bytes, size, start, 0});
}

static int place_batch(void *context, ckpt__stream *stream, const ckpt__chunk_ref *refs,
                       size_t count)
{
    for (size_t at = 0, end; at < count; at = end) {
        uint64_t start = place_of(context, &refs[at]), size = refs[at].size;
        for (end = at + 1; end < count; size += refs[end++].size)
            if (place_of(context, &refs[end]) != start + size ||
                size + refs[end].size > STRETCH_BYTES)
                break;
        CKPT_TRY(place_stretch(context, stream, refs + at, end - at));
    }
    return CKPT_OK;
}

static int place_all(struct placing *placing, size_t count, ckpt__job *job)
{
    for (size_t i = 0; i < count; i++)
        CKPT_TRY(ckpt__chunk_refs_add(&placing->refs, placing->slots[i].part, i));
    return ckpt__scan(job, placing->refs.items, placing->refs.count, place_batch, placing);
}

int ckpt__place_parts(ckpt__file *file, const ckpt__file_slot *slots, size_t count, ckpt__job *job)
{
    struct placing placing = {.file = file, .slots = slots};
    int status = place_all(&placing, count, job);
    CKPT_CLEAR(&placing.refs);
    for (size_t i = 0; i < CKPT_COUNT(placing.desks); i++) {
        CKPT_CLEAR(&placing.desks[i].refs);
        ckpt__scratch_clear(&placing.desks[i].memory);
    }
    return status;
}
