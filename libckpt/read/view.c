#include "libckpt/read/view.h"

#include "libckpt/read/columns.h"
#include "libckpt/read/engine.h"
#include "libckpt/read/plan.h"

struct feeds {
    const ckpt__feed *items;
    size_t count;
    uint64_t turn_bytes; /* 0 unless the component takes turns with those beside it */
};

/* Each entry's `detail` is one `struct feeds` for each of its components. */
struct view {
    ckpt__source source;
    CKPT_VECTOR(ckpt__source *) retained;
    ckpt__chunk_cache *cache; /* optional */
};

static struct feeds feeds_of(ckpt__part part)
{
    const struct feeds *all = ckpt__part_entry(part)->detail;
    return all ? all[part.component] : (struct feeds){0};
}

bool ckpt__feed_share(const ckpt__feed *feed, const ckpt__box *wanted, ckpt__box *share,
                      int64_t *at)
{
    ckpt__entry_box(ckpt__part_entry(feed->part), feed->part.component, share);
    for (size_t i = 0; i < share->rank; i++)
        share->offset[i] = feed->shift ? feed->shift[i] : 0;
    if (!ckpt__box_intersect(share, wanted, share))
        return false;
    for (size_t i = 0; i < share->rank; i++) {
        at[i] = share->offset[i] - wanted->offset[i];
        share->offset[i] -= feed->shift ? feed->shift[i] : 0;
    }
    return true;
}

static int prepare_copy(void *context, const ckpt__copy *copy)
{
    ckpt__part part = *(const ckpt__part *)context;
    ckpt__chunking chunking;
    part.component = copy->component;
    return ckpt__part_prepare(part, &chunking);
}

static int prepare(ckpt__part part, ckpt__chunking *chunking)
{
    struct feeds feeds = feeds_of(part);
    ckpt__box whole, share;
    int64_t at[CKPT_MAX_RANK];
    ckpt__box_set(&whole, chunking->rank, NULL, chunking->shape);
    if (feeds.turn_bytes > 0 && feeds.turn_bytes < CKPT__CHUNK_BYTES)
        ckpt__chunking_choose(chunking, &whole, chunking->element_size, feeds.turn_bytes);
    for (size_t i = 0; i < feeds.count; i++) {
        ckpt__part from = feeds.items[i].part;
        if (ckpt__feed_share(&feeds.items[i], &whole, &share, at))
            CKPT_TRY(ckpt__plan_copies(ckpt__part_entry(from), from.component, &share, prepare_copy,
                                       &from));
    }
    return CKPT_OK;
}

static bool turn(const ckpt__chunk_ref *ref, ckpt__turn *out)
{
    uint64_t bytes = feeds_of(ref->part).turn_bytes;
    if (bytes > 0)
        *out = (ckpt__turn){bytes, ckpt__column_position(ref)};
    return bytes > 0;
}

static int plan_run(ckpt__engine *engine, const ckpt__chunk_ref *ref, void *out)
{
    struct feeds feeds = feeds_of(ref->part);
    ckpt_dtype dtype = ckpt__part_entry(ref->part)->dtype;
    ckpt__box wanted, share;
    ckpt__target *target;
    int64_t *strides, at[CKPT_MAX_RANK];
    ckpt__chunk_ref_box(ref, &wanted);
    CKPT_TRY(CKPT_ARENA_ALLOC(&engine->arena, target, 1));
    CKPT_TRY(CKPT_ARENA_ALLOC(&engine->arena, strides, wanted.rank));
    ckpt__dense_strides(wanted.rank, wanted.shape, ckpt_dtype_size(dtype), strides);
    target->array = (ckpt__array){out, dtype, strides};
    if (feeds.count == 0)
        memset(out, 0, ref->size);
    for (size_t i = 0; i < feeds.count; i++)
        if (ckpt__feed_share(&feeds.items[i], &wanted, &share, at))
            CKPT_TRY(ckpt__engine_add(engine, feeds.items[i].part, &share, target, at));
    return CKPT_OK;
}

/* A chunk goes to its target, or else to the next bytes of the scratch memory. */
static void *place_of(const ckpt__chunk_ref *ref, unsigned char **scratch)
{
    if (ref->target)
        return ref->target;
    *scratch += ref->size;
    return *scratch - ref->size;
}

/* All the chunks are planned together, so a stored chunk that several need is read once. */
static int assemble(ckpt__engine *engine, ckpt__stream *stream, const ckpt__chunk_ref *refs,
                    size_t count)
{
    size_t size = 0;
    ckpt__stream *inner;
    for (size_t i = 0; i < count; i++)
        size += refs[i].target ? 0 : refs[i].size;
    CKPT_TRY(ckpt__scratch_reserve(&stream->scratch, size));
    CKPT_TRY(ckpt__stream_inner(stream, &inner));
    unsigned char *scratch = stream->scratch.bytes;
    for (size_t i = 0; i < count; i++)
        CKPT_TRY(plan_run(engine, &refs[i], place_of(&refs[i], &scratch)));
    return ckpt__engine_run_on(engine, inner);
}

static int read_many(ckpt__stream *stream, const ckpt__chunk_ref *refs, size_t count,
                     ckpt__sink_fn sink, void *context)
{
    ckpt__engine engine = {.cache = ((struct view *)refs->part.source)->cache};
    int status = assemble(&engine, stream, refs, count);
    ckpt__engine_clear(&engine);
    unsigned char *scratch = stream->scratch.bytes;
    for (size_t i = 0; status == CKPT_OK && i < count; i++)
        status = sink(context, &refs[i], place_of(&refs[i], &scratch));
    return status;
}

static void clear(ckpt__source *source)
{
    struct view *view = (struct view *)source;
    ckpt__chunk_cache_free(view->cache);
    for (size_t i = 0; i < view->retained.count; i++)
        ckpt__source_release(view->retained.items[i]);
    CKPT_CLEAR(&view->retained);
}

#define VIEW_TYPE                                                                                  \
    .format = "view", .derived = true, .prepare = prepare, .read_many = read_many, .turn = turn,   \
    .clear = clear
static const ckpt__source_type parallel_type = {VIEW_TYPE};
static const ckpt__source_type sequential_type = {VIEW_TYPE, .sequential = true};

int ckpt__view_new(ckpt__source **out)
{
    *out = ckpt__source_new(&parallel_type, sizeof(struct view));
    return *out ? CKPT_OK : CKPT_ERR_MEMORY;
}

int ckpt__view_read_once(ckpt__source *view)
{
    ckpt__chunk_cache **cache = &((struct view *)view)->cache;
    return *cache ? CKPT_OK : ckpt__chunk_cache_new(CKPT__CHUNK_CACHE_BYTES, cache);
}

static int retain(struct view *view, ckpt__source *source)
{
    size_t count = view->retained.count;
    if (count > 0 && view->retained.items[count - 1] == source)
        return CKPT_OK;
    if (source->type->sequential)
        view->source.type = &sequential_type;
    if (source->origin || ckpt__is_remote(source->catalog.folder))
        view->source.origin = source->origin ? source->origin : source->catalog.folder;
    return CKPT_PUSH(&view->retained, ckpt__source_retain(source));
}

int ckpt__view_feed(ckpt__part to, const ckpt__feed *feeds, size_t count)
{
    ckpt__catalog *catalog = &to.source->catalog;
    ckpt__entry *entry = &catalog->entries.items[to.entry];
    struct feeds *all = (struct feeds *)entry->detail;
    ckpt__feed *copies;
    ckpt__box box;
    if (!all)
        CKPT_TRY(CKPT_ARENA_ALLOC(&catalog->arena, all, entry->layout.count));
    entry->detail = all;
    ckpt__entry_box(entry, to.component, &box);
    CKPT_TRY(CKPT_ARENA_ALLOC(&catalog->arena, copies, count));
    for (size_t i = 0; i < count; i++) {
        copies[i].part = feeds[i].part;
        if (feeds[i].shift && !(copies[i].shift = ckpt__arena_copy(&catalog->arena, feeds[i].shift,
                                                                   box.rank * sizeof(int64_t))))
            return CKPT_ERR_MEMORY;
        CKPT_TRY(retain((struct view *)to.source, feeds[i].part.source));
    }
    all[to.component] = (struct feeds){.items = copies, .count = count};
    if (((struct view *)to.source)->cache)
        all[to.component].turn_bytes = ckpt__column_turn_bytes(to, copies, count);
    return CKPT_OK;
}
