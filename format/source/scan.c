#include "format/source/stream.h"

enum {
    /* A worker holds such a batch three times: as it was stored, put together, and for writing. */
    DERIVED_BATCH_BYTES = 2 << 20
};

/* Batches start in the order of these numbers. */
struct batch {
    size_t entry_start; /* the first chunk of the first batch that starts in the same entry */
    uint64_t position;  /* of its turn, or 0 */
    size_t start, count;
};

struct scan {
    const ckpt__chunk_ref *refs;
    ckpt__scan_rules rules;
    ckpt__batch_fn handle;
    void *context;
    CKPT_VECTOR(struct batch) batches;
    ckpt__stream streams[CKPT__MAX_WORKERS];
};

static void scan_clear(struct scan *scan)
{
    CKPT_CLEAR(&scan->batches);
    for (size_t i = 0; i < CKPT_COUNT(scan->streams); i++)
        if (scan->streams[i].worker)
            ckpt__stream_clear(&scan->streams[i]);
}

static uint64_t total_size(const ckpt__chunk_ref *refs, size_t count)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += refs[i].size;
    return bytes;
}

/* How many of the chunks fit in both limits; at least one. */
static size_t count_within(const ckpt__chunk_ref *refs, size_t count, uint64_t bytes, size_t most)
{
    size_t taken = 1;
    for (uint64_t sum = refs->size; taken < CKPT_MIN(count, most); taken++)
        if ((sum += refs[taken].size) > bytes)
            break;
    return taken;
}

static int run_batch(void *context, ckpt__worker *worker, size_t batch)
{
    struct scan *scan = context;
    const ckpt__chunk_ref *refs = scan->refs + scan->batches.items[batch].start;
    size_t count = scan->batches.items[batch].count;
    ckpt__stream *stream = &scan->streams[worker->index];
    stream->worker = worker;
    CKPT_TRY(scan->handle(scan->context, stream, refs, count));
    worker->job->done += total_size(refs, count);
    return CKPT_OK;
}

static int run_alone(ckpt__job *job, struct scan *scan)
{
    ckpt__worker worker = {.job = job};
    for (size_t batch = 0; batch < scan->batches.count; batch++) {
        CKPT_TRY(run_batch(scan, &worker, batch));
        CKPT_TRY(ckpt__job_report(job));
    }
    return CKPT_OK;
}

static bool find_chunk(const ckpt__chunk_ref *ref, uint64_t *start, uint64_t *end)
{
    const ckpt__source_type *type = ref->part.source->type;
    if (ref->part.component == CKPT__VALUE)
        return false;
    if (type->find_chunk)
        return type->find_chunk(ref, start, end);
    if (!type->locate || type->locate(ref->part, start) != CKPT_OK)
        return false;
    *start += ref->offset;
    *end = *start + ref->size;
    return true;
}

/* Over a network, each file in a batch would cost a round trip after the last one's, and so would
 * each stretch of a file. */
static size_t count_in_stretch(const ckpt__chunk_ref *refs, size_t count)
{
    const ckpt__source *source = refs->part.source;
    uint64_t gap = source->type->find_chunk ? ckpt__traits_of(source->catalog.folder).read_gap
                                            : CKPT__READ_AHEAD_GAP;
    uint64_t start = 0, end = 0;
    bool known = find_chunk(refs, &start, &end);
    size_t taken = 1;
    for (; taken < count && ckpt__part_file(refs[taken].part) == ckpt__part_file(refs->part);
         taken++) {
        uint64_t last_end = end;
        bool last_known = known;
        known = find_chunk(&refs[taken], &start, &end);
        if (known && last_known && start - last_end > gap)
            break;
    }
    return taken;
}

/* How many workers may wait for a network; 0 if the chunks are near. */
static size_t count_waiting(const ckpt__chunk_ref *refs, size_t count, uint64_t bytes)
{
    for (size_t i = 0; i < count; i++) {
        const ckpt__source *source = refs[i].part.source;
        const char *folder = source->origin ? source->origin : source->catalog.folder;
        if ((i == 0 || source != refs[i - 1].part.source) && ckpt__is_remote(folder))
            return (size_t)ckpt__traits_of(folder).in_flight *
                   (bytes <= CKPT__SMALL_TRANSFER ? CKPT__SMALL_FACTOR : 1);
    }
    return 0;
}

static bool takes_turns(const struct scan *scan, const ckpt__chunk_ref *ref, ckpt__turn *turn)
{
    const ckpt__source_type *type = ref->part.source->type;
    return scan->rules.in_turns && type->turn && type->turn(ref, turn);
}

static bool share_entry(const ckpt__chunk_ref *a, const ckpt__chunk_ref *b)
{
    return a->part.source == b->part.source && a->part.entry == b->part.entry;
}

/* Ends a batch where a turn ends or starts, and gives it its place in the order. */
static void fit_to_turns(const struct scan *scan, struct batch *batch)
{
    const ckpt__chunk_ref *refs = scan->refs + batch->start;
    ckpt__turn turn;
    bool is_turn = takes_turns(scan, refs, &turn);
    if (is_turn) {
        batch->position = turn.position;
        batch->count = count_within(refs, batch->count, turn.bytes, batch->count);
    }
    for (size_t i = 1; i < batch->count; i++)
        if (refs[i].offset == 0 && (is_turn || takes_turns(scan, &refs[i], &turn)))
            batch->count = i;
    const struct batch *last =
        scan->batches.count ? &scan->batches.items[scan->batches.count - 1] : NULL;
    batch->entry_start =
        last && share_entry(scan->refs + last->start, refs) ? last->entry_start : batch->start;
}

static int compare_batches(const void *left, const void *right)
{
    const struct batch *a = left, *b = right;
    if (a->entry_start != b->entry_start)
        return CKPT_COMPARE(a->entry_start, b->entry_start);
    if (a->position != b->position)
        return CKPT_COMPARE(a->position, b->position);
    return CKPT_COMPARE(a->start, b->start);
}

static int run_scan(ckpt__job *job, struct scan *scan, const ckpt__chunk_ref *refs, size_t count)
{
    /* A small job is cut finer, so that every core has a share of it. */
    uint64_t bytes = total_size(refs, count);
    size_t waiting = count_waiting(refs, count, bytes);
    uint64_t share = bytes / (2 * (ckpt__job_threads(job) + waiting));
    uint64_t limit = CKPT_MIN(CKPT_MAX(share, CKPT__CHUNK_BYTES), scan->rules.batch_bytes);
    bool sequential = false;
    for (size_t i = 0; i < count; i++) {
        sequential |= refs[i].part.source->type->sequential;
        if (refs[i].part.source->type->derived)
            limit = CKPT_MIN(limit, DERIVED_BATCH_BYTES);
    }
    scan->refs = refs;
    for (struct batch batch = {0}; batch.start < count;) {
        const ckpt__chunk_ref *first = refs + batch.start;
        batch.count = count_within(first, count - batch.start, limit, CKPT__BATCH_CHUNKS);
        batch.count = waiting ? count_in_stretch(first, batch.count) : batch.count;
        fit_to_turns(scan, &batch);
        CKPT_TRY(CKPT_PUSH(&scan->batches, batch));
        batch = (struct batch){.start = batch.start + batch.count};
    }
    ckpt__sort(scan->batches.items, scan->batches.count, sizeof(struct batch), compare_batches);
    if (sequential)
        return run_alone(job, scan);
    CKPT_TRY(ckpt__parallel_waiting(job, waiting, scan->batches.count, run_batch, scan));
    return ckpt__job_report(job);
}

int ckpt__scan_by(ckpt__job *job, ckpt__scan_rules rules, const ckpt__chunk_ref *refs, size_t count,
                  ckpt__batch_fn handle, void *context)
{
    struct scan scan = {.rules = rules, .handle = handle, .context = context};
    int status = run_scan(job, &scan, refs, count);
    scan_clear(&scan);
    return status;
}

int ckpt__scan(ckpt__job *job, const ckpt__chunk_ref *refs, size_t count, ckpt__batch_fn handle,
               void *context)
{
    ckpt__scan_rules rules = {.batch_bytes = CKPT__BATCH_BYTES};
    return ckpt__scan_by(job, rules, refs, count, handle, context);
}
