#include "libckpt/save/copy_checks.h"

#include "format/native/digest.h"
#include "format/source/stream.h"
#include "libckpt/save/cuts.h"
#include "libckpt/save/device_reads.h"

enum {
    LARGEST_SMALL = 64 << 10,
    MOST_FETCHED = 64 << 20
};

/* Whether the copies of a value are equal decides how it is stored. Copies of a shard must be equal
 * anyway, so they are hashed later, and only once rank 0 has found which shards have any. */
ckpt__copy_check ckpt__copy_check_of(const ckpt__inventory *inventory, size_t variable,
                                     size_t ranks)
{
    const ckpt__live *live = &inventory->variables.items[variable];
    ckpt_kind kind = ckpt_variable_kind(live->variable);
    uint64_t bytes = ckpt__shape_elements(live->shape.rank, live->shape.shape) *
                     ckpt_dtype_size(ckpt_variable_dtype(live->variable));
    bool is_large = bytes > LARGEST_SMALL && !live->resizable;
    if (kind == CKPT_PER_REPLICA || kind == CKPT_SYNC_ON_READ ||
        (ranks == 1 && live->component_count <= 1))
        return CKPT__CHECK_USUAL;
    if (is_large && inventory->trusts_copies)
        return CKPT__CHECK_NEVER;
    if (kind == CKPT_SHARDED)
        return CKPT__CHECK_USUAL;
    return is_large && inventory->checks_last && live->on_device ? CKPT__CHECK_LAST
                                                                 : CKPT__CHECK_FIRST;
}

static int fetch_batch(void *context, ckpt__stream *stream, const ckpt__chunk_ref *refs,
                       size_t count)
{
    return ckpt__stream_read(stream, refs, count, ckpt__sink_to_target, context);
}

static int fetch(ckpt__inventory *inventory, const ckpt__part *parts, size_t count, ckpt__job *job,
                 ckpt__chunk_refs *refs)
{
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t bytes = ckpt__entry_bytes(ckpt__part_entry(parts[i]), parts[i].component);
        unsigned char *copy;
        if (!ckpt__device_part_of(inventory, parts[i]) || bytes > LARGEST_SMALL ||
            (total += bytes) > MOST_FETCHED)
            continue;
        CKPT_TRY(CKPT_ARENA_ALLOC(&inventory->source.catalog.arena, copy, bytes));
        CKPT_TRY(CKPT_PUSH(refs, (ckpt__chunk_ref){parts[i], 0, bytes, .target = copy}));
    }
    if (refs->count > 0)
        CKPT_TRY(ckpt__scan(job, refs->items, refs->count, fetch_batch, NULL));
    for (size_t i = 0; i < refs->count; i++)
        CKPT_TRY(ckpt__inventory_detach(inventory, refs->items[i].part, refs->items[i].target));
    return CKPT_OK;
}

int ckpt__fetch_small_parts(ckpt__inventory *inventory, const ckpt__part *parts, size_t count,
                            const ckpt__job *job)
{
    ckpt__chunk_refs refs = {0};
    int status = inventory->bus
                     ? fetch(inventory, parts, count, &(ckpt__job){.threads = job->threads}, &refs)
                     : CKPT_OK;
    CKPT_CLEAR(&refs);
    return status;
}

static int add_refs(ckpt__writing *writing, ckpt__part part, const ckpt__layout *cuts)
{
    if (!cuts)
        return ckpt__chunk_refs_add(&writing->copy_refs, part, writing->copy_count);
    for (size_t i = 0; i < cuts->count; i++) {
        ckpt__box box;
        ckpt__layout_box(cuts, i, &box);
        CKPT_TRY(ckpt__cut_refs_add(&writing->copy_refs, part, &box, writing->copy_count));
    }
    return CKPT_OK;
}

int ckpt__copy_add(ckpt__inventory *inventory, ckpt__writing *writing, ckpt__part part,
                   const ckpt__layout *cuts)
{
    size_t first = writing->copy_refs.count;
    CKPT_TRY(add_refs(writing, part, cuts));
    writing->copy_count++;
    ckpt__device_part *device = ckpt__device_part_of(inventory, part);
    /* A tied variable comes once for each of its names. */
    if (!inventory->checks_last || !device || device->runs.count > 0)
        return CKPT_OK;
    for (size_t i = first; i < writing->copy_refs.count; i++)
        CKPT_TRY(ckpt__device_run_add(device, &writing->copy_refs.items[i], NULL));
    return CKPT_OK;
}

struct digesting {
    const ckpt__inventory *inventory;
    ckpt__chunk_refs unread; /* tagged with their positions in the writing's list */
    ckpt__hash *hashes;      /* for each of those positions */
};

/* The run that keeps a chunk's hash as it is read, if one does. */
static ckpt__device_run *keeper_of(const struct digesting *digesting, const ckpt__chunk_ref *ref)
{
    return digesting->inventory->checks_last ? ckpt__device_run_of(ref) : NULL;
}

static int hash_chunk(void *context, const ckpt__chunk_ref *ref, const void *bytes)
{
    struct digesting *digesting = context;
    if (!keeper_of(digesting, ref))
        digesting->hashes[ref->tag] = ckpt__hash_of(bytes, ref->size);
    return CKPT_OK;
}

static int hash_batch(void *context, ckpt__stream *stream, const ckpt__chunk_ref *refs,
                      size_t count)
{
    stream->reads_once = true;
    return ckpt__stream_read(stream, refs, count, hash_chunk, context);
}

static int ask_outer_job(void *job, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    return ckpt__job_report(job);
}

static int digest(struct digesting *digesting, ckpt__writing *writing, ckpt__job *outer)
{
    const ckpt__chunk_refs *refs = &writing->copy_refs;
    ckpt__job job = {
        .threads = outer->threads, .progress = ask_outer_job, .progress_context = outer};
    CKPT_TRY(CKPT_ALLOC(digesting->hashes, refs->count));
    for (size_t i = 0; i < refs->count; i++) {
        ckpt__chunk_ref ref = refs->items[i];
        ckpt__device_run *run = keeper_of(digesting, &ref);
        ref.tag = i;
        if (!run || !(run->is_hashed || run->is_listed))
            CKPT_TRY(CKPT_PUSH(&digesting->unread, ref));
        if (run)
            run->is_listed = true;
    }
    if (digesting->unread.count > 0)
        CKPT_TRY(ckpt__scan(&job, digesting->unread.items, digesting->unread.count, hash_batch,
                            digesting));
    for (size_t i = 0; i < refs->count; i++) {
        const ckpt__device_run *run = keeper_of(digesting, &refs->items[i]);
        ckpt__digest_add(&writing->copy_digests[refs->items[i].tag],
                         run ? run->hash : digesting->hashes[i]);
    }
    return CKPT_OK;
}

int ckpt__copies_digest(const ckpt__inventory *inventory, ckpt__writing *writing, ckpt__job *job)
{
    struct digesting digesting = {.inventory = inventory};
    CKPT_TRY(CKPT_ARENA_ALLOC(&writing->arena, writing->copy_digests, writing->copy_count));
    int status = writing->copy_refs.count ? digest(&digesting, writing, job) : CKPT_OK;
    CKPT_CLEAR(&digesting.unread);
    free(digesting.hashes);
    return status;
}
