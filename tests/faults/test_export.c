#include "checkpoints.h"

#include <stdio.h>

#define MODEL .sample = {.plain = true}, .path = "model.safetensors", .observe = observe

/* An index must be whole even while a single file hides it, since other programs may prefer it. */
static int observe(struct sample sample, const char *path)
{
    char index[256];
    snprintf(index, sizeof index, "%s.index.json", path);
    return sample_stored_version(sample, index) == BROKEN ? BROKEN
                                                          : sample_stored_version(sample, path);
}

static int export_from(const char *source, const char *path, uint64_t max_shard_bytes)
{
    ckpt_reader *reader = NULL;
    ckpt_conversion *conversion = NULL;
    ckpt_convert_options options =
        CKPT_CONVERT_OPTIONS(.save = &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE),
                             .max_shard_bytes = max_shard_bytes);
    int status = ckpt_reader_open(source, 0, &reader);
    if (status == CKPT_OK)
        status = ckpt_conversion_new(&reader, NULL, 1, &conversion);
    if (status == CKPT_OK)
        status = ckpt_conversion_write(conversion, path, &options);
    ckpt_conversion_free(conversion);
    ckpt_reader_free(reader);
    return status;
}

static int export_whole(struct trial *trial)
{
    return export_from("source", trial_path(trial), 0);
}

static int export_shards(struct trial *trial)
{
    return export_from("source", trial_path(trial), 100);
}

static void prepare_source(struct trial *trial)
{
    trial_store(trial, trial->scenario->after, "source");
}

static void prepare_old(struct trial *trial, int (*export)(struct trial *trial))
{
    trial_store(trial, trial->scenario->before, "source");
    CHECK_OK(export(trial));
    CHECK_OK(ckpt_delete("source"));
    prepare_source(trial);
}

static void prepare_whole(struct trial *trial)
{
    prepare_old(trial, export_whole);
}

static void prepare_shards(struct trial *trial)
{
    prepare_old(trial, export_shards);
}

static const struct scenario fresh = {MODEL, .after = 1, .prepare = prepare_source,
                                      .act = export_whole};
SWEEP(an_export, &fresh)
CUT_POWER(an_export, &fresh)

static const struct scenario shards = {MODEL, .before = 1, .after = 2, .prepare = prepare_shards,
                                       .act = export_shards};
SWEEP(an_export_of_shards_over_shards, &shards)
CUT_POWER(an_export_of_shards_over_shards, &shards)

static const struct scenario split = {MODEL, .before = 1, .after = 2, .prepare = prepare_whole,
                                      .act = export_shards};
SWEEP(an_export_of_shards_over_one_file, &split)
CUT_POWER(an_export_of_shards_over_one_file, &split)

static const struct scenario joined = {MODEL, .before = 1, .after = 2, .prepare = prepare_shards,
                                       .act = export_whole};
SWEEP(an_export_of_one_file_over_shards, &joined)
CUT_POWER(an_export_of_one_file_over_shards, &joined)

static const struct scenario restore = {MODEL, .before = 1, .after = 1, .prepare = prepare_shards,
                                        .act = act_restore};
SWEEP(a_restore_from_shards, &restore)
