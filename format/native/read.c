/* Reading chunks. Neighbours that are not in the page cache come in one direct read, during which
 * another worker has the core. Cached ones come a little at a time, so that each is still in the
 * processor's cache when it is decoded and checked. */
#include "format/codec/difference.h"
#include "format/native/base_reading.h"
#include "format/native/stored.h"
#include "format/source/base.h"

#include <inttypes.h>

enum {
    COLD_SPAN = CKPT__BATCH_BYTES + (1 << 20),
    WARM_SPAN = 256 << 10
};

struct located {
    const ckpt__chunk_ref *ref;
    const ckpt__chunk *chunk;
    uint32_t file;
    bool filtered;
    ckpt__chunk_form form;
    const ckpt__base_mark *mark; /* if it is stored as differences */
    void *base;                  /* where the base's values then are */
    const unsigned char *whole;  /* as in ckpt__stored */
};

struct state {
    ckpt__codec codec;
    ckpt__scratch span;
    CKPT_VECTOR(struct located) chunks;
    ckpt__differ differ;
    ckpt__base_reading base;
};

struct reading {
    ckpt__stream *stream;
    struct state *state;
    ckpt__sink_fn sink;
    void *context;
    uint64_t gap; /* that is worth reading across */
};

static void clear_state(void *context)
{
    struct state *state = context;
    ckpt__codec_clear(&state->codec);
    ckpt__scratch_clear(&state->span);
    CKPT_CLEAR(&state->chunks);
    ckpt__differ_clear(&state->differ);
    ckpt__base_reading_clear(&state->base);
}

static int prefix_chunk_error(int status, const struct located *at)
{
    const ckpt__catalog *catalog = &at->ref->part.source->catalog;
    if (status == CKPT_ERR_DAMAGED)
        ckpt__prefix_error(status, "the chunk at byte %" PRIu64 " of %s/%s is damaged",
                           at->chunk->offset, catalog->folder, catalog->files.items[at->file].name);
    return ckpt__part_prefix_error(status, at->ref->part);
}

static int check_size(const struct located *at)
{
    size_t stored = at->chunk->stored_size, padded = at->form.padded_size;
    bool fits = at->chunk->filter_mask == CKPT__SKIP_FILTERS
                    ? stored == padded
                    : at->filtered && stored <= ckpt__encoded_bound(padded);
    return fits ? CKPT_OK : ckpt__fail(CKPT_ERR_DAMAGED, "its size is impossible");
}

static int locate_all(struct state *state, const ckpt__chunk_ref *refs, size_t count)
{
    ckpt__stored stored;
    state->chunks.count = 0;
    CKPT_TRY(CKPT_RESERVE(&state->chunks, count));
    for (const ckpt__chunk_ref *ref = refs; ref < refs + count; ref++) {
        if (ref == refs || ref->part.entry != ref[-1].part.entry ||
            ref->part.component != ref[-1].part.component)
            CKPT_TRY(ckpt__part_prefix_error(ckpt__native_find(ref->part, &stored), ref->part));
        const ckpt__chunking *chunking = &stored.chunking;
        bool filtered = stored.dataset->filtered;
        size_t padded = filtered ? (uint64_t)chunking->rows * chunking->row_bytes : ref->size;
        const ckpt__chunk *chunk = &stored.chunks[ckpt__chunk_at(chunking, ref->offset)];
        struct located *at = &state->chunks.items[state->chunks.count++];
        *at = (struct located){ref,
                               chunk,
                               ckpt__part_file(ref->part),
                               filtered,
                               {ref->size, padded, chunking->element_size},
                               ckpt__table_mark(stored.table, chunk),
                               ref->holds_base ? ref->target : NULL,
                               stored.whole};
        CKPT_TRY(prefix_chunk_error(check_size(at), at));
    }
    return CKPT_OK;
}

static bool needs_base(const struct located *at)
{
    return at->mark && !at->base;
}

/* Puts the base's values where the chunks that are stored as differences will be made. */
static int read_base(struct state *state, ckpt__worker *worker, ckpt__source *source)
{
    struct located *first = state->chunks.items, *end = first + state->chunks.count;
    ckpt__chunk_refs *refs = &state->base.refs;
    refs->count = 0;
    for (const struct located *at = first; at < end; at++) {
        if (!needs_base(at))
            continue;
        if (!source->base)
            return prefix_chunk_error(
                ckpt__fail(CKPT_ERR_DAMAGED, "it holds differences, but there is no base"), at);
        ckpt__chunk_ref ref = *at->ref;
        CKPT_TRY(source->base->find(source->base, ref.part, &ref.part));
        CKPT_TRY(CKPT_PUSH(refs, ref));
    }
    if (refs->count == 0)
        return CKPT_OK;
    CKPT_TRY(ckpt__base_failure(ckpt__base_reading_run(&state->base, worker), source));
    const ckpt__chunk_ref *next = refs->items;
    for (struct located *at = first; at < end; at++)
        if (needs_base(at))
            at->base = next++->target;
    return CKPT_OK;
}

/* Decodes a chunk if it needs that, and checks it. */
static int unpack(struct reading *reading, const struct located *at, const void **bytes)
{
    const ckpt__chunk *chunk = at->chunk;
    ckpt__stream *stream = reading->stream;
    /* A few bits of a frame have no effect on its contents, so only this notices them change. */
    if ((at->mark || (stream->worker->job->thorough && at->filtered)) &&
        ckpt__hash64_of(*bytes, chunk->stored_size) != chunk->stored_hash)
        return ckpt__fail(CKPT_ERR_DAMAGED, "its checksum does not match");
    if (chunk->filter_mask == 0) {
        if (!at->ref->target)
            CKPT_TRY(ckpt__scratch_reserve(&stream->scratch, at->form.size));
        void *out = at->ref->target ? at->ref->target : stream->scratch.bytes;
        CKPT_TRY(ckpt__decode(&reading->state->codec, at->form, *bytes, chunk->stored_size, out));
        *bytes = out;
    } else if (at->mark) {
        CKPT_TRY(ckpt__differences_apply(&reading->state->differ, *bytes, chunk->stored_size,
                                         at->base, at->form.size, at->form.element_size));
        *bytes = at->base;
        return CKPT_OK;
    }
    if (!ckpt__hash_equal(ckpt__hash_of(*bytes, at->form.size), chunk->hash))
        return ckpt__fail(CKPT_ERR_DAMAGED, "its checksum does not match");
    return CKPT_OK;
}

static int deliver(struct reading *reading, const struct located *at, const void *bytes)
{
    CKPT_TRY(prefix_chunk_error(unpack(reading, at, &bytes), at));
    /* The differences are intact, so only the base can be at fault. */
    if (at->mark && !ckpt__hash_equal(ckpt__hash_of(bytes, at->form.size), at->chunk->hash))
        return ckpt__base_is_wrong(at->ref->part);
    return reading->sink(reading->context, at->ref, bytes);
}

static uint64_t end_of(const struct located *at)
{
    return at->chunk->offset + at->chunk->stored_size;
}

/* How many of the chunks follow each other in one file, within `limit` bytes; at least one. */
static size_t count_neighbours(const struct located *first, size_t count, uint64_t gap,
                               uint64_t limit)
{
    const struct located *next = first + 1;
    while (next < first + count && next->file == first->file &&
           next->chunk->offset - end_of(next - 1) <= gap &&
           end_of(next) - first->chunk->offset <= limit)
        next++;
    return (size_t)(next - first);
}

static int fetch(struct reading *reading, ckpt__file *file, bool cold, void *out, size_t size,
                 uint64_t offset)
{
    ckpt__worker *worker = reading->stream->worker;
    worker->job->bytes_read += size;
    return cold ? ckpt__file_read_batch(file, worker, out, size, offset)
                : ckpt__file_read(file, out, size, offset);
}

static int read_span(struct reading *reading, ckpt__file *file, bool cold,
                     const struct located *first, size_t count)
{
    const ckpt__chunk_ref *ref = first->ref;
    size_t unit = cold ? file->alignment : 1;
    uint64_t start = first->chunk->offset / unit * unit, size = end_of(first + count - 1) - start;
    bool in_place = !cold && ref->target && first->chunk->filter_mask == CKPT__SKIP_FILTERS &&
                    count == 1 && size == ref->size;
    /* A direct read is far faster into huge pages, which only a large buffer has. */
    bool direct = cold && !ckpt__is_remote(file->path);
    size_t room = CKPT_MAX(ckpt__round_up(size, unit), direct ? (size_t)COLD_SPAN : 0);
    if (!in_place)
        CKPT_TRY(ckpt__scratch_reserve(&reading->state->span, room));
    unsigned char *bytes = in_place ? ref->target : reading->state->span.bytes;
    CKPT_TRY(ckpt__part_prefix_error(fetch(reading, file, cold, bytes, size, start), ref->part));
    for (const struct located *at = first; at < first + count; at++)
        CKPT_TRY(deliver(reading, at, bytes + (at->chunk->offset - start)));
    return CKPT_OK;
}

static int read_loaded(struct reading *reading, const struct located *first, size_t count)
{
    for (const struct located *at = first; at < first + count; at++) {
        reading->stream->worker->job->bytes_read += at->chunk->stored_size;
        CKPT_TRY(deliver(reading, at, at->whole + at->chunk->offset));
    }
    return CKPT_OK;
}

static int read_neighbours(struct reading *reading, const struct located *first, size_t count)
{
    ckpt__part part = first->ref->part;
    ckpt__file *file;
    if (first->whole)
        return read_loaded(reading, first, count);
    CKPT_TRY(ckpt__part_prefix_error(
        ckpt__stream_file(reading->stream, part.source, first->file, &file), part));
    uint64_t size = end_of(first + count - 1) - first->chunk->offset;
    if (ckpt__file_is_cold(file, first->chunk->offset, size))
        return read_span(reading, file, true, first, count);
    for (size_t at = 0, taken; at < count; at += taken) {
        taken = count_neighbours(first + at, count - at, reading->gap, WARM_SPAN);
        CKPT_TRY(read_span(reading, file, false, first + at, taken));
    }
    return CKPT_OK;
}

int ckpt__native_read(ckpt__stream *stream, const ckpt__chunk_ref *refs, size_t count,
                      ckpt__sink_fn sink, void *context)
{
    struct state *state =
        ckpt__stream_state(stream, refs->part.source->type, sizeof *state, clear_state);
    if (!state)
        return CKPT_ERR_MEMORY;
    struct reading reading = {stream, state, sink, context,
                              ckpt__traits_of(refs->part.source->catalog.folder).read_gap};
    CKPT_TRY(locate_all(state, refs, count));
    CKPT_TRY(read_base(state, stream->worker, refs->part.source));
    for (size_t at = 0, taken; at < count; at += taken) {
        taken = count_neighbours(state->chunks.items + at, count - at, reading.gap, COLD_SPAN);
        CKPT_TRY(read_neighbours(&reading, state->chunks.items + at, taken));
    }
    return CKPT_OK;
}
