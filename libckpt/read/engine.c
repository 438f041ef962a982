#include "libckpt/read/engine.h"

#include "libckpt/read/base_check.h"
#include "libckpt/read/plan.h"
#include "variables/accelerator/writer.h"

/* A planned copy, with only as many numbers as it has axes. */
struct move {
    ckpt__target *target;
    ckpt__region box; /* within the stored part */
    const int64_t *to;
};

/* A chunk that a move needs. */
struct ckpt__touch {
    ckpt__part part;
    uint64_t offset, size;
    const struct move *move;
    uint32_t file;
};

struct adding {
    ckpt__engine *engine;
    ckpt__target *target;
    const int64_t *at;
    ckpt__chunking chunking;
    struct ckpt__touch touch;
};

static int add_touch(void *context, uint64_t chunk)
{
    struct adding *adding = context;
    ckpt__chunk_run(&adding->chunking, chunk, &adding->touch.offset, &adding->touch.size);
    return CKPT_PUSH(&adding->engine->touches, adding->touch);
}

static int add_copy(void *context, const ckpt__copy *copy)
{
    struct adding *adding = context;
    size_t rank = copy->box.rank;
    struct move *move;
    int64_t *numbers;
    CKPT_TRY(CKPT_ARENA_ALLOC(&adding->engine->arena, move, 1));
    CKPT_TRY(CKPT_ARENA_ALLOC(&adding->engine->arena, numbers, 3 * rank));
    for (size_t i = 0; i < rank; i++) {
        numbers[i] = copy->box.offset[i];
        numbers[rank + i] = copy->box.shape[i];
        numbers[2 * rank + i] = copy->to[i] + (adding->at ? adding->at[i] : 0);
    }
    *move = (struct move){adding->target, {rank, numbers, numbers + rank}, numbers + 2 * rank};
    adding->touch.move = move;
    adding->touch.part.component = copy->component;
    adding->touch.file = ckpt__part_file(adding->touch.part);
    CKPT_TRY(ckpt__part_prepare(adding->touch.part, &adding->chunking));
    return ckpt__chunks_touching(&adding->chunking, &copy->box, add_touch, adding);
}

int ckpt__engine_add(ckpt__engine *engine, ckpt__part from, const ckpt__box *box,
                     ckpt__target *target, const int64_t *at)
{
    struct adding adding = {.engine = engine, .target = target, .at = at, .touch.part = from};
    return ckpt__plan_copies(ckpt__part_entry(from), from.component, box, add_copy, &adding);
}

/* Near the order of the files, so that neighbouring chunks are read together. */
static int compare_touches(const void *left, const void *right)
{
    const struct ckpt__touch *a = left, *b = right;
    if (a->part.source != b->part.source)
        return CKPT_COMPARE((uintptr_t)a->part.source, (uintptr_t)b->part.source);
    if (a->file != b->file)
        return CKPT_COMPARE(a->file, b->file);
    if (a->part.entry != b->part.entry)
        return CKPT_COMPARE(a->part.entry, b->part.entry);
    if (a->part.component != b->part.component)
        return CKPT_COMPARE(a->part.component, b->part.component);
    return CKPT_COMPARE(a->offset, b->offset);
}

/* What a move takes from a chunk, and where in its target that goes. */
static void find_share(const struct move *move, const ckpt__box *chunk, ckpt__box *share,
                       int64_t *to)
{
    ckpt__box_set(share, move->box.rank, move->box.offset, move->box.shape);
    ckpt__box_intersect(share, chunk, share);
    for (size_t i = 0; i < share->rank; i++) {
        to[i] = move->to[i] + share->offset[i] - move->box.offset[i];
        share->offset[i] -= chunk->offset[i];
    }
}

/* The memory in the move's target that the whole chunk can go to as it is, or NULL. */
static void *direct_target(const struct move *move, const ckpt__chunk_ref *ref)
{
    const ckpt__target *target = move->target;
    if (target->write || target->port || target->array.dtype != ckpt__part_entry(ref->part)->dtype)
        return NULL;
    ckpt__box chunk, share;
    int64_t to[CKPT_MAX_RANK];
    ckpt__chunk_ref_box(ref, &chunk);
    find_share(move, &chunk, &share, to);
    if (!ckpt__shape_equal(share.rank, share.shape, chunk.rank, chunk.shape) ||
        !ckpt__array_is_dense(target->array, chunk.rank, chunk.shape))
        return NULL;
    return ckpt__array_at(target->array, chunk.rank, to).data;
}

/* Makes one reference for each distinct chunk, tagged with the first of its touches. A second
 * call makes the same ones, for the targets as they are then. */
static int make_runs(ckpt__engine *engine, uint64_t *bytes)
{
    struct ckpt__touch *touches = engine->touches.items;
    ckpt__sort(touches, engine->touches.count, sizeof *touches, compare_touches);
    size_t checked = engine->refs.count;
    *bytes = engine->refs.count = 0;
    for (size_t i = 0; i < engine->touches.count; i++) {
        if (i > 0 && compare_touches(&touches[i - 1], &touches[i]) == 0)
            continue;
        ckpt__chunk_ref ref = {touches[i].part, touches[i].offset, touches[i].size, .tag = i};
        ref.target = direct_target(touches[i].move, &ref);
        ref.holds_base =
            engine->refs.count < checked && engine->refs.items[engine->refs.count].holds_base;
        CKPT_TRY(CKPT_PUSH(&engine->refs, ref));
        *bytes += ref.size;
    }
    return CKPT_OK;
}

struct delivery {
    const ckpt__engine *engine;
    size_t delivered;
    ckpt__scratch host; /* for targets behind callbacks */
    ckpt__device_writer writer;
};

static int write_box(const ckpt__target *target, const int64_t *offset, const int64_t *shape,
                     const void *host)
{
    return CKPT_CALLBACK("the write callback", target->write(target->context, offset, shape, host));
}

static int write_through_host(struct delivery *delivery, const ckpt__target *target,
                              ckpt__array from, const ckpt__box *share, const int64_t *to)
{
    if (from.dtype == target->array.dtype && ckpt__array_is_dense(from, share->rank, share->shape))
        return write_box(target, to, share->shape, from.data);
    int64_t strides[CKPT_MAX_RANK];
    size_t size = ckpt_dtype_size(target->array.dtype);
    ckpt__dense_strides(share->rank, share->shape, size, strides);
    CKPT_TRY(ckpt__scratch_reserve(&delivery->host,
                                   ckpt__shape_elements(share->rank, share->shape) * size));
    ckpt__array host = {delivery->host.bytes, target->array.dtype, strides};
    CKPT_TRY(ckpt__array_copy(host, from, share->rank, share->shape));
    return write_box(target, to, share->shape, host.data);
}

static int deliver_share(struct delivery *delivery, const struct move *move, const ckpt__box *chunk,
                         ckpt__array bytes)
{
    ckpt__box share;
    int64_t to[CKPT_MAX_RANK];
    find_share(move, chunk, &share, to);
    ckpt__array from = ckpt__array_at(bytes, share.rank, share.offset);
    move->target->touched = true;
    if (move->target->port) {
        ckpt__box box;
        ckpt__box_set(&box, share.rank, to, share.shape);
        return ckpt__device_write(&delivery->writer,
                                  (ckpt__device_box){move->target->port, move->target->array, &box},
                                  from);
    }
    if (move->target->write)
        return write_through_host(delivery, move->target, from, &share, to);
    ckpt__array into = ckpt__array_at(move->target->array, share.rank, to);
    if (into.data == from.data)
        return CKPT_OK;
    return ckpt__array_copy(into, from, share.rank, share.shape);
}

/* Where the touches of a chunk end. */
static size_t end_of_touches(const ckpt__engine *engine, const ckpt__chunk_ref *ref)
{
    bool last = ref + 1 == engine->refs.items + engine->refs.count;
    return last ? engine->touches.count : ref[1].tag;
}

static uint64_t bytes_taken(void *context, const ckpt__chunk_ref *ref)
{
    const ckpt__engine *engine = ((const struct delivery *)context)->engine;
    ckpt__box chunk, share;
    int64_t to[CKPT_MAX_RANK];
    uint64_t elements = 0;
    ckpt__chunk_ref_box(ref, &chunk);
    for (size_t i = ref->tag, end = end_of_touches(engine, ref); i < end; i++) {
        find_share(engine->touches.items[i].move, &chunk, &share, to);
        elements += ckpt__shape_elements(share.rank, share.shape);
    }
    return elements * ckpt_dtype_size(ckpt__part_entry(ref->part)->dtype);
}

static int deliver(void *context, const ckpt__chunk_ref *ref, const void *bytes)
{
    struct delivery *delivery = context;
    const ckpt__engine *engine = delivery->engine;
    size_t end = end_of_touches(engine, ref);
    ckpt__box chunk;
    int64_t strides[CKPT_MAX_RANK];
    ckpt__array array = {(void *)bytes, ckpt__part_entry(ref->part)->dtype, strides};
    ckpt__chunk_ref_box(ref, &chunk);
    ckpt__dense_strides(chunk.rank, chunk.shape, ckpt_dtype_size(array.dtype), strides);
    for (size_t i = ref->tag; i < end; i++)
        CKPT_TRY(ckpt__part_prefix_error(
            deliver_share(delivery, engine->touches.items[i].move, &chunk, array), ref->part));
    delivery->delivered++;
    return CKPT_OK;
}

static int run_batch(void *context, ckpt__stream *stream, const ckpt__chunk_ref *refs, size_t count)
{
    struct delivery delivery = {.engine = context, .writer.worker = stream->worker};
    ckpt__chunk_cache *cache = delivery.engine->cache;
    int status =
        cache ? ckpt__chunk_cache_read(cache, stream, refs, count, bytes_taken, deliver, &delivery)
              : ckpt__stream_read(stream, refs, count, deliver, &delivery);
    /* The chunk that failed may have been read into its target already. So may later ones, where
     * a base or a view's sources are read first. */
    for (size_t i = delivery.delivered; status != CKPT_OK && i < count; i++) {
        const ckpt__source *source = refs[i].part.source;
        if (refs[i].target && (i == delivery.delivered || source->base || source->type->derived))
            delivery.engine->touches.items[refs[i].tag].move->target->touched = true;
    }
    ckpt__scratch_clear(&delivery.host);
    return ckpt__device_writer_finish(&delivery.writer, status);
}

int ckpt__engine_check_base(ckpt__engine *engine, ckpt__source *delta, ckpt__job *job)
{
    uint64_t bytes;
    CKPT_TRY(make_runs(engine, &bytes));
    return ckpt__base_check(delta, &engine->refs, job);
}

int ckpt__engine_run(ckpt__engine *engine, ckpt__job *job)
{
    CKPT_TRY(make_runs(engine, &job->total));
    return ckpt__scan(job, engine->refs.items, engine->refs.count, run_batch, engine);
}

int ckpt__engine_run_on(ckpt__engine *engine, ckpt__stream *stream)
{
    uint64_t bytes;
    CKPT_TRY(make_runs(engine, &bytes));
    return run_batch(engine, stream, engine->refs.items, engine->refs.count);
}

void ckpt__engine_clear(ckpt__engine *engine)
{
    CKPT_CLEAR(&engine->touches);
    CKPT_CLEAR(&engine->refs);
    ckpt__arena_clear(&engine->arena);
}

int ckpt__target_zero(ckpt__target *target, const ckpt__box *box)
{
    target->touched = true;
    if (target->port)
        return ckpt__device_zero((ckpt__device_box){target->port, target->array, box});
    if (!target->write) {
        ckpt__array_zero(target->array, box->rank, box->shape);
        return CKPT_OK;
    }
    ckpt__chunking chunking;
    unsigned char *zeros;
    ckpt__chunking_choose(&chunking, box, ckpt_dtype_size(target->array.dtype), CKPT__CHUNK_BYTES);
    int status = CKPT_ALLOC(zeros, CKPT__CHUNK_BYTES);
    for (uint64_t i = 0; status == CKPT_OK && i < chunking.count; i++) {
        ckpt__box chunk;
        ckpt__chunk_box(&chunking, i, &chunk);
        status = write_box(target, chunk.offset, chunk.shape, zeros);
    }
    free(zeros);
    return status;
}
