#include "format/native/digest.h"

#include "format/source/stream.h"

void ckpt__digest_add(ckpt__hash *digest, ckpt__hash chunk)
{
    ckpt__hash pair[] = {*digest, chunk};
    *digest = ckpt__hash_of(pair, sizeof pair);
}

struct digesting {
    ckpt__chunk_refs refs;
    ckpt__hash *hashes; /* one for each chunk */
};

static int hash_run(void *context, const ckpt__chunk_ref *ref, const void *bytes)
{
    struct digesting *digesting = context;
    digesting->hashes[ref - digesting->refs.items] = ckpt__hash_of(bytes, ref->size);
    return CKPT_OK;
}

static int hash_batch(void *context, ckpt__stream *stream, const ckpt__chunk_ref *refs,
                      size_t count)
{
    stream->reads_once = true;
    return ckpt__stream_read(stream, refs, count, hash_run, context);
}

static int ask_outer_job(void *job, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    return ckpt__job_report(job);
}

static int digest(struct digesting *digesting, const ckpt__part *parts, size_t count,
                  ckpt__job *outer, ckpt__hash *digests)
{
    ckpt__chunk_refs *refs = &digesting->refs;
    ckpt__job job = {
        .threads = outer->threads, .progress = ask_outer_job, .progress_context = outer};
    for (size_t i = 0; i < count; i++) {
        digests[i] = (ckpt__hash){0};
        CKPT_TRY(ckpt__chunk_refs_add(refs, parts[i], i));
    }
    CKPT_TRY(CKPT_ALLOC(digesting->hashes, refs->count));
    CKPT_TRY(ckpt__scan(&job, refs->items, refs->count, hash_batch, digesting));
    for (size_t i = 0; i < refs->count; i++)
        ckpt__digest_add(&digests[refs->items[i].tag], digesting->hashes[i]);
    return CKPT_OK;
}

int ckpt__digest_parts(const ckpt__part *parts, size_t count, ckpt__job *job, ckpt__hash *digests)
{
    struct digesting digesting = {0};
    int status = count ? digest(&digesting, parts, count, job, digests) : CKPT_OK;
    CKPT_CLEAR(&digesting.refs);
    free(digesting.hashes);
    return status;
}
