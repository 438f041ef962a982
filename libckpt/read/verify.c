#include "format/native/native.h"
#include "format/source/attachment.h"
#include "format/source/stream.h"
#include "format/storage/folder.h"
#include "libckpt/read/base.h"
#include "libckpt/read/reader.h"

#include <pthread.h>
#include <stdio.h>

struct verification {
    ckpt__source *source;
    ckpt_verify_options options;
    ckpt__job job;
    ckpt__chunk_refs refs;     /* tagged with a number for each component */
    CKPT_VECTOR(bool) damaged; /* by that number */
    pthread_mutex_t lock;      /* for reporting */
    size_t count;
    ckpt__error first;
};

static void report_as(struct verification *verification, const char *name)
{
    const ckpt_verify_options *options = &verification->options;
    ckpt__error_keep(&verification->first, CKPT_ERR_DAMAGED);
    verification->count++;
    if (options->on_damage)
        options->on_damage(options->context, name, ckpt_last_error());
}

static void report(void *context, const ckpt__part *part)
{
    char name[CKPT_MAX_NAME_BYTES + sizeof(ckpt__suffix)];
    if (part) {
        const ckpt__entry *entry = ckpt__part_entry(*part);
        snprintf(name, sizeof name, "%s%s", entry->name,
                 ckpt__component_suffix(entry->layout.tiled, part->component).text);
    }
    report_as(context, part ? name : NULL);
}

static int count_run(void *checked, const ckpt__chunk_ref *ref, const void *bytes)
{
    (void)ref, (void)bytes;
    ++*(size_t *)checked;
    return CKPT_OK;
}

static void report_once(struct verification *verification, const ckpt__chunk_ref *ref)
{
    pthread_mutex_lock(&verification->lock);
    if (!verification->damaged.items[ref->tag])
        report(verification, &ref->part);
    verification->damaged.items[ref->tag] = true;
    pthread_mutex_unlock(&verification->lock);
}

/* After damage, the rest is read one chunk at a time, which tells exactly which ones have it. */
static int check_batch(void *context, ckpt__stream *stream, const ckpt__chunk_ref *refs,
                       size_t count)
{
    size_t checked = 0, ignored = 0;
    int status = ckpt__stream_read(stream, refs, count, count_run, &checked);
    if (status != CKPT_ERR_DAMAGED)
        return status;
    for (const ckpt__chunk_ref *ref = refs + checked; ref < refs + count; ref++) {
        status = ckpt__stream_read(stream, ref, 1, count_run, &ignored);
        if (status == CKPT_ERR_DAMAGED)
            report_once(context, ref);
        else
            CKPT_TRY(status);
    }
    return CKPT_OK;
}

static int add_component(struct verification *verification, ckpt__part part)
{
    int status = ckpt__chunk_refs_add(&verification->refs, part, verification->damaged.count);
    if (status == CKPT_ERR_DAMAGED) {
        report(verification, &part);
        return CKPT_OK;
    }
    CKPT_TRY(status);
    verification->job.total += ckpt__entry_bytes(ckpt__part_entry(part), part.component);
    return CKPT_PUSH(&verification->damaged, false);
}

static int check_attachment(struct verification *verification, const ckpt__attachment *attachment)
{
    ckpt__hash hash;
    uint64_t size;
    int status = ckpt__attachment_stream(attachment, NULL, NULL, &hash, &size);
    if (status != CKPT_ERR_DAMAGED)
        return status;
    report_as(verification, NULL);
    return CKPT_OK;
}

static int check_size(struct verification *verification, const char *path, uint64_t size)
{
    int status = ckpt__path_expect_size(path, size);
    if (status != CKPT_ERR_DAMAGED)
        return status;
    report_as(verification, NULL);
    return CKPT_OK;
}

static int check_base(struct verification *verification)
{
    bool same;
    int status = ckpt__base_open(verification->source, &same);
    if (status != CKPT_ERR_DAMAGED)
        return status;
    report_as(verification, NULL);
    return CKPT_OK;
}

static int check_sizes(struct verification *verification)
{
    const ckpt__catalog *catalog = &verification->source->catalog;
    if (!ckpt__native_manifest(verification->source))
        return CKPT_OK;
    for (size_t i = 0; i < catalog->files.count; i++)
        CKPT_TRY(
            check_size(verification, catalog->files.items[i].path, catalog->files.items[i].size));
    for (size_t i = 0; i < catalog->attachments.count; i++)
        CKPT_TRY(check_size(verification, catalog->attachments.items[i].path,
                            catalog->attachments.items[i].size));
    return CKPT_OK;
}

static int check_bytes(struct verification *verification)
{
    ckpt__source *source = verification->source;
    const ckpt__catalog *catalog = &source->catalog;
    for (size_t i = 0; i < catalog->entries.count; i++)
        for (size_t k = 0; k < catalog->entries.items[i].layout.count; k++)
            CKPT_TRY(add_component(verification, (ckpt__part){source, i, k}));
    CKPT_TRY(ckpt__scan(&verification->job, verification->refs.items, verification->refs.count,
                        check_batch, verification));
    if (source->type->verify_rest)
        CKPT_TRY(source->type->verify_rest(source, &verification->job, report, verification));
    for (size_t i = 0; i < catalog->attachments.count; i++)
        CKPT_TRY(check_attachment(verification, &catalog->attachments.items[i]));
    return CKPT_OK;
}

static int verify(struct verification *verification)
{
    bool sizes_only = verification->options.flags & CKPT_VERIFY_SIZES_ONLY;
    if (verification->source->base)
        CKPT_TRY(check_base(verification));
    /* Without the base, every variable would be reported for the same cause. */
    if (sizes_only || verification->count > 0)
        CKPT_TRY(check_sizes(verification));
    else
        CKPT_TRY(check_bytes(verification));
    int status = ckpt__error_raise(&verification->first);
    if (verification->count > 1)
        return ckpt__prefix_error(status, "damaged in %zu places; the first", verification->count);
    return status;
}

int ckpt_reader_verify(ckpt_reader *reader, const ckpt_verify_options *options)
{
    CKPT_REQUIRE(reader);
    struct verification verification = {.source = ckpt__reader_source(reader),
                                        .lock = PTHREAD_MUTEX_INITIALIZER};
    CKPT_TRY(CKPT_IMPORT(ckpt_verify_options, &verification.options, options));
    CKPT_TRY(ckpt__check_flags(verification.options.flags, CKPT_VERIFY_SIZES_ONLY,
                               "ckpt_verify_options"));
    verification.job = (ckpt__job){.threads = verification.options.threads,
                                   .thorough = true,
                                   .progress = verification.options.progress,
                                   .progress_context = verification.options.context};
    int status = verify(&verification);
    CKPT_CLEAR(&verification.refs);
    CKPT_CLEAR(&verification.damaged);
    return status;
}
