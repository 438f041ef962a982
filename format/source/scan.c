#include "format/source/stream.h"

enum {
    /* A worker holds such a batch three times: as it was stored, put together, and for writing. */
    DERIVED_BATCH_BYTES = 2 << 20
};

struct scan {
    const ckpt__chunk_ref *refs;
    uint64_t batch_bytes;
    ckpt__batch_fn handle;
    void *context;
    CKPT_VECTOR(size_t) starts; /* of each batch, and then the end of the last */
    ckpt__stream streams[CKPT__MAX_WORKERS];
};

static void scan_clear(struct scan *scan)
{
    CKPT_CLEAR(&scan->starts);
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
    const ckpt__chunk_ref *refs = scan->refs + scan->starts.items[batch];
    size_t count = scan->starts.items[batch + 1] - scan->starts.items[batch];
    ckpt__stream *stream = &scan->streams[worker->index];
    stream->worker = worker;
    CKPT_TRY(scan->handle(scan->context, stream, refs, count));
    worker->job->done += total_size(refs, count);
    return CKPT_OK;
}

static int run_alone(ckpt__job *job, struct scan *scan)
{
    ckpt__worker worker = {.job = job};
    for (size_t batch = 0; batch + 1 < scan->starts.count; batch++) {
        CKPT_TRY(run_batch(scan, &worker, batch));
        CKPT_TRY(ckpt__job_report(job));
    }
    return CKPT_OK;
}

/* Over a network, each file in a batch would cost a round trip after the last one's. */
static size_t count_in_file(const ckpt__chunk_ref *refs, size_t count)
{
    size_t taken = 1;
    while (taken < count && ckpt__part_file(refs[taken].part) == ckpt__part_file(refs->part))
        taken++;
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

static int run_scan(ckpt__job *job, struct scan *scan, const ckpt__chunk_ref *refs, size_t count)
{
    /* A small job is cut finer, so that every core has a share of it. */
    uint64_t bytes = total_size(refs, count);
    size_t waiting = count_waiting(refs, count, bytes);
    uint64_t share = bytes / (2 * (ckpt__job_threads(job) + waiting));
    uint64_t limit = CKPT_MIN(CKPT_MAX(share, CKPT__CHUNK_BYTES), scan->batch_bytes);
    bool sequential = false;
    for (size_t i = 0; i < count; i++) {
        sequential |= refs[i].part.source->type->sequential;
        if (refs[i].part.source->type->derived)
            limit = CKPT_MIN(limit, DERIVED_BATCH_BYTES);
    }
    scan->refs = refs;
    for (size_t at = 0, taken; at < count; at += taken) {
        taken = count_within(refs + at, count - at, limit, CKPT__BATCH_CHUNKS);
        taken = waiting ? count_in_file(refs + at, taken) : taken;
        CKPT_TRY(CKPT_PUSH(&scan->starts, at));
    }
    CKPT_TRY(CKPT_PUSH(&scan->starts, count));
    if (sequential)
        return run_alone(job, scan);
    CKPT_TRY(ckpt__parallel_waiting(job, waiting, scan->starts.count - 1, run_batch, scan));
    return ckpt__job_report(job);
}

int ckpt__scan_by(ckpt__job *job, uint64_t batch_bytes, const ckpt__chunk_ref *refs, size_t count,
                  ckpt__batch_fn handle, void *context)
{
    struct scan scan = {.batch_bytes = batch_bytes, .handle = handle, .context = context};
    int status = run_scan(job, &scan, refs, count);
    scan_clear(&scan);
    return status;
}

int ckpt__scan(ckpt__job *job, const ckpt__chunk_ref *refs, size_t count, ckpt__batch_fn handle,
               void *context)
{
    return ckpt__scan_by(job, CKPT__BATCH_BYTES, refs, count, handle, context);
}
