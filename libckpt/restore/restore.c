#include "libckpt/restore/restore.h"

#include "libckpt/checkpoint/checkpoint.h"
#include "libckpt/read/base.h"
#include "libckpt/read/reader.h"
#include "libckpt/restore/fill.h"
#include "libckpt/restore/pending.h"
#include "libckpt/restore/tie.h"

struct attempt {
    ckpt_checkpoint *checkpoint;
    ckpt_restore_options options;
    ckpt_restore *restore;
    ckpt__filling filling;
    bool began_writing;
};

static int claim_tracked(struct attempt *attempt)
{
    ckpt_checkpoint *checkpoint = attempt->checkpoint;
    CKPT_TRY(ckpt__index_reserve(&attempt->restore->local_claims, checkpoint->tracked.count));
    CKPT_TRY(ckpt__index_reserve(&attempt->restore->filled, checkpoint->tracked.count));
    CKPT_TRY(CKPT_RESERVE(&attempt->restore->claims, checkpoint->tracked.count));
    for (size_t i = 0; i < checkpoint->tracked.count; i++) {
        const ckpt__tracked *tracked = &checkpoint->tracked.items[i];
        ckpt__claim claim = ckpt__restore_judge(attempt->restore, tracked->name, tracked->variable);
        CKPT_TRY(ckpt__match_equal_value(attempt->restore, &claim));
        CKPT_TRY(ckpt__restore_stage(attempt->restore, claim));
        ckpt__restore_settle(attempt->restore);
    }
    return CKPT_RESERVE(&checkpoint->restores, 1);
}

static int check_and_plan(struct attempt *attempt)
{
    ckpt_restore *restore = attempt->restore;
    if (restore->flags & CKPT_RESTORE_STRICT)
        CKPT_TRY(ckpt__restore_check_strict(restore));
    for (size_t i = 0; i < restore->claims.count; i++) {
        ckpt__claim *claim = &restore->claims.items[i];
        if (claim->fills)
            CKPT_TRY(ckpt__filling_add(
                &attempt->filling, restore, claim,
                (ckpt__part){restore->source, claim->entry, claim->component}, NULL));
    }
    CKPT_TRY(ckpt__filling_check_base(&attempt->filling, restore));
    return ckpt__restore_warn_of_no_match(restore);
}

static int begin(struct attempt *attempt, ckpt__source *source, const ckpt_restore_options *options)
{
    CKPT_TRY(CKPT_IMPORT(ckpt_restore_options, &attempt->options, options));
    return ckpt__restore_new(source, attempt->checkpoint->group, &attempt->options,
                             &attempt->restore);
}

static int run(struct attempt *attempt)
{
    ckpt_restore *restore = attempt->restore;
    CKPT_TRY(ckpt__restore_share_names(restore, claim_tracked(attempt), true));
    CKPT_TRY(ckpt_group_agree(restore->group, check_and_plan(attempt)));
    attempt->began_writing = true;
    CKPT_TRY(ckpt_group_agree(restore->group,
                              ckpt__filling_run(&attempt->filling, restore, &attempt->options)));
    for (size_t i = 0; i < restore->claims.count; i++)
        restore->claims.items[i].overwritten = false;
    restore->finished = true;
    ckpt__pending_adopt(attempt->checkpoint, restore);
    return CKPT_OK;
}

/* `status` is that of opening the source, which the other ranks have yet to hear. */
static int restore_source(ckpt_checkpoint *checkpoint, int status, ckpt__source *source,
                          const ckpt_restore_options *options, ckpt_restore **out)
{
    struct attempt attempt = {.checkpoint = checkpoint};
    status = ckpt_group_agree(checkpoint->group,
                              status == CKPT_OK ? begin(&attempt, source, options) : status);
    if (status == CKPT_OK && attempt.restore)
        status = run(&attempt);
    ckpt__filling_clear(&attempt.filling);
    if (out)
        *out = attempt.began_writing ? attempt.restore : NULL;
    if (!out || !attempt.began_writing)
        ckpt_restore_free(attempt.restore);
    return status;
}

int ckpt_checkpoint_restore_from(ckpt_checkpoint *checkpoint, ckpt_reader *reader,
                                 const ckpt_restore_options *options, ckpt_restore **out)
{
    CKPT_REQUIRE(checkpoint);
    int status = reader ? CKPT_OK : ckpt__fail(CKPT_ERR_ARGUMENT, "the reader is NULL");
    return restore_source(checkpoint, status, ckpt__reader_source(reader), options, out);
}

/* Pending values may be read after the program has changed its folder. */
static int open_absolute(const char *path, ckpt__source **out)
{
    char *absolute;
    if (!path || !*path)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the path is empty");
    CKPT_TRY(ckpt__path_absolute(path, &absolute));
    int status = ckpt__open_for_reading(absolute, false, out);
    free(absolute);
    return status;
}

int ckpt_checkpoint_restore(ckpt_checkpoint *checkpoint, const char *path,
                            const ckpt_restore_options *options, ckpt_restore **out)
{
    CKPT_REQUIRE(checkpoint);
    ckpt__source *source = NULL;
    int status = open_absolute(path, &source);
    status = restore_source(checkpoint, status, source, options, out);
    ckpt__source_release(source);
    return status;
}
