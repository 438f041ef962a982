#include "libckpt/save/linking.h"

#include "format/codec/codec.h"
#include "format/native/digest.h"
#include "format/native/manifest/dataset_paths.h"
#include "format/native/stored.h"

/* Variables that stop changing one by one would each get a file. Past this many small files, they
 * are written again together. */
enum {
    MOST_SMALL_FILES = 16,
    SMALL_FILE_BYTES = 1 << 20
};

/* An order whose dataset the previous checkpoint has, at the same path and of the same form. */
struct candidate {
    ckpt__order *order;
    uint32_t file;
    ckpt__hash digest;
};

struct old_file {
    size_t datasets, unchanged;
    size_t position; /* among the writing's files, once it is linked */
    bool linked;
};

struct linking {
    ckpt__writing *writing;
    ckpt__source *previous;
    CKPT_VECTOR(struct candidate) candidates;
    CKPT_VECTOR(ckpt__part) parts; /* the new values of each */
    ckpt__hash *digests;           /* and their digests */
    struct old_file *files;
};

static bool find_counterpart(ckpt__source *previous, const ckpt__order *order, ckpt__part *out)
{
    *out = (ckpt__part){previous, ckpt__index_find(&previous->catalog.names, order->name),
                        order->component};
    if (out->entry == CKPT__NONE || out->component >= ckpt__part_entry(*out)->layout.count)
        return false;
    const ckpt__entry *before = ckpt__part_entry(*out), *now = ckpt__part_entry(order->part);
    char path[CKPT__DATASET_PATH_BYTES];
    ckpt__box a, b;
    ckpt__dataset_path(before, out->component, path);
    ckpt__entry_box(before, out->component, &a);
    ckpt__entry_box(now, order->part.component, &b);
    return before->dtype == now->dtype && strcmp(path, order->dataset) == 0 &&
           ckpt__shape_equal(a.rank, a.shape, b.rank, b.shape);
}

static int add_candidate(struct linking *linking, ckpt__order *order, ckpt__part before)
{
    struct candidate candidate = {.order = order, .file = ckpt__part_file(before)};
    ckpt__stored stored;
    CKPT_TRY(ckpt__native_find(before, &stored));
    /* A save without compression promises files that can be mapped. */
    if (stored.dataset->filtered && linking->writing->compression == CKPT__COMPRESS_NONE)
        return CKPT_OK;
    CKPT_TRY(
        ckpt__native_digest(before, &candidate.digest, &linking->files[candidate.file].datasets));
    CKPT_TRY(CKPT_PUSH(&linking->parts, order->part));
    return CKPT_PUSH(&linking->candidates, candidate);
}

static int find_candidates(struct linking *linking)
{
    ckpt__writing *writing = linking->writing;
    ckpt__part before;
    CKPT_TRY(ckpt__native_open(writing->previous, &linking->previous));
    if (ckpt__native_manifest(linking->previous)->base.path)
        return CKPT_OK; /* its files mean nothing without its base */
    CKPT_TRY(CKPT_ALLOC(linking->files, linking->previous->catalog.files.count));
    for (size_t i = 0; i < writing->orders.count; i++)
        if (find_counterpart(linking->previous, &writing->orders.items[i], &before))
            CKPT_TRY(add_candidate(linking, &writing->orders.items[i], before));
    return CKPT_OK;
}

static int compare_values(struct linking *linking, ckpt__job *job)
{
    CKPT_TRY(CKPT_ALLOC(linking->digests, linking->parts.count));
    CKPT_TRY(ckpt__digest_parts(linking->parts.items, linking->parts.count, job, linking->digests));
    for (size_t i = 0; i < linking->candidates.count; i++) {
        const struct candidate *candidate = &linking->candidates.items[i];
        candidate->order->unchanged = ckpt__hash_equal(candidate->digest, linking->digests[i]);
        linking->files[candidate->file].unchanged += candidate->order->unchanged;
    }
    return CKPT_OK;
}

static int link_file(struct linking *linking, size_t index)
{
    ckpt__writing *writing = linking->writing;
    const ckpt__catalog_file *old = &linking->previous->catalog.files.items[index];
    ckpt__written written = {.size = old->size,
                             .seal = ckpt__native_manifest(linking->previous)->seals.items[index]};
    const char *path;
    CKPT_TRY(ckpt__writing_next_file(writing, &written.name, &path));
    if (!ckpt__clone(old->path, path))
        return CKPT_OK;
    linking->files[index].linked = true;
    linking->files[index].position = writing->files.count;
    writing->linked_bytes += old->size;
    return CKPT_PUSH(&writing->files, written);
}

static bool is_unchanged(const struct old_file *file)
{
    return file->unchanged > 0 && file->unchanged == file->datasets;
}

static int link_files(struct linking *linking)
{
    const ckpt__catalog *catalog = &linking->previous->catalog;
    size_t small = 0;
    for (size_t i = 0; i < catalog->files.count; i++)
        small +=
            is_unchanged(&linking->files[i]) && catalog->files.items[i].size < SMALL_FILE_BYTES;
    uint64_t least = small > MOST_SMALL_FILES ? SMALL_FILE_BYTES : 0;
    for (size_t i = 0; i < catalog->files.count; i++)
        if (is_unchanged(&linking->files[i]) && catalog->files.items[i].size >= least)
            CKPT_TRY(link_file(linking, i));
    return CKPT_OK;
}

static int link_unchanged(struct linking *linking, ckpt__job *job)
{
    int status = find_candidates(linking);
    if (status != CKPT_OK)
        return status == CKPT_ERR_MEMORY ? status : CKPT_OK;
    CKPT_TRY(compare_values(linking, job));
    CKPT_TRY(link_files(linking));
    for (size_t i = 0; i < linking->candidates.count; i++) {
        const struct candidate *candidate = &linking->candidates.items[i];
        if (!linking->files[candidate->file].linked)
            continue;
        candidate->order->file = linking->files[candidate->file].position;
        job->done += ckpt__order_bytes(candidate->order);
    }
    return ckpt__job_report(job);
}

int ckpt__link_unchanged(ckpt__writing *writing, ckpt__job *job)
{
    struct linking linking = {.writing = writing};
    int status = link_unchanged(&linking, job);
    ckpt__source_release(linking.previous);
    CKPT_CLEAR(&linking.candidates);
    CKPT_CLEAR(&linking.parts);
    free(linking.digests);
    free(linking.files);
    return status;
}
