#include "libckpt/manager/listing.h"

#include "format/storage/file.h"
#include "libckpt/manager/bases.h"
#include "libckpt/manager/examine.h"
#include "libckpt/manager/order.h"

#include <string.h>

enum {
    RELISTINGS = 8
};

struct lister {
    const char *folder;
    const ckpt_steps *earlier;
    ckpt__index known; /* from a path to its place in `earlier` */
    ckpt__listing names;
    CKPT_VECTOR(ckpt__candidate) candidates;
    ckpt_steps *steps;
};

static void clear_attempt(struct lister *lister)
{
    for (size_t i = 0; i < lister->candidates.count; i++)
        ckpt__arena_clear(&lister->candidates.items[i].arena);
    CKPT_CLEAR(&lister->candidates);
    ckpt__listing_clear(&lister->names);
}

static int add_candidate(struct lister *lister, const char *name)
{
    ckpt__candidate candidate = {.name = name, .step.info.number = ckpt__step_number(name)};
    if (candidate.step.info.number == CKPT_NO_STEP)
        return CKPT_OK;
    CKPT_TRY(ckpt__arena_format(&lister->steps->arena, &candidate.step.info.path, "%s/%s",
                                lister->folder[1] ? lister->folder : "", name));
    size_t at = ckpt__index_find(&lister->known, candidate.step.info.path);
    candidate.known = at == CKPT__NONE ? NULL : &lister->earlier->steps.items[at];
    return CKPT_PUSH(&lister->candidates, candidate);
}

/* The first task reads the identity, and each of the others a step. */
static int read_one(void *context, ckpt__worker *worker, size_t task)
{
    (void)worker;
    struct lister *lister = context;
    if (task > 0)
        return ckpt__examine_candidate(&lister->names, &lister->candidates.items[task - 1]);
    CKPT_TRY(ckpt__identity_locate(lister->folder, &lister->steps->identity));
    return ckpt__identity_load(lister->folder, &lister->steps->identity);
}

/* Threads pay only where each request is a long wait. */
static int read_all(struct lister *lister)
{
    size_t tasks = lister->candidates.count + 1;
    ckpt__job job = {.threads = ckpt__traits_of(lister->folder).in_flight};
    if (job.threads > CKPT__IO_WORKERS)
        return ckpt__parallel(&job, tasks, read_one, lister);
    for (size_t task = 0; task < tasks; task++)
        CKPT_TRY(read_one(lister, NULL, task));
    return CKPT_OK;
}

static int keep(ckpt_steps *steps, ckpt__candidate *candidate)
{
    ckpt__listed *step = &candidate->step;
    steps->orphaned += candidate->found == CKPT__FOUND_ORPHANS;
    switch (candidate->found) {
    case CKPT__FOUND_STEP:
        CKPT_TRY(ckpt__listed_copy_details(&steps->arena, step));
        return CKPT_PUSH(&steps->steps, *step);
    case CKPT__FOUND_EMPTY:
    case CKPT__FOUND_ORPHANS:
        return CKPT_PUSH(&steps->unfinished, step->info.path);
    case CKPT__FOUND_BROKEN_LINK:
        return CKPT_PUSH(&steps->broken_links, step->info.number);
    default:
        return CKPT_OK;
    }
}

/* Looks at the nearest name on the path that is there: a folder is ordinary, a link may lead to
 * nothing, and a file is in the way. */
static int explain_absence(ckpt_steps *steps, const char *folder)
{
    ckpt__error absence = {0};
    ckpt__facts facts;
    const char *path = folder;
    int status;
    ckpt__error_keep(&absence, CKPT_ERR_IO);
    while ((status = ckpt__examine_name(path, &facts)) == CKPT_ERR_NOT_FOUND && path[1])
        CKPT_TRY(ckpt__arena_format(&steps->arena, &path, "%.*s",
                                    (int)ckpt__path_parent_length(path, strlen(path)), folder));
    if (status == CKPT_OK && facts.kind == CKPT__IS_LINK)
        status = ckpt__examine(path, &facts);
    if (status == CKPT_ERR_NOT_FOUND)
        return ckpt__arena_text(&steps->arena, path, &steps->dangling);
    CKPT_TRY(status);
    return facts.kind == CKPT__IS_FOLDER ? CKPT_OK : ckpt__error_raise(&absence);
}

static int list_once(struct lister *lister)
{
    clear_attempt(lister);
    ckpt_steps_free(lister->steps);
    CKPT_TRY(CKPT_ALLOC(lister->steps, 1));
    int status = ckpt__folder_list(lister->folder, &lister->names);
    if (status == CKPT_ERR_NOT_FOUND) {
        lister->steps->absent = true;
        return ckpt__can_rename(lister->folder) ? explain_absence(lister->steps, lister->folder)
                                                : CKPT_OK;
    }
    CKPT_TRY(status);
    for (size_t i = 0; i < lister->names.names.count; i++)
        CKPT_TRY(add_candidate(lister, lister->names.names.items[i]));
    CKPT_TRY(read_all(lister));
    for (size_t i = 0; i < lister->candidates.count; i++)
        CKPT_TRY(keep(lister->steps, &lister->candidates.items[i]));
    CKPT_TRY(ckpt__steps_check_bases(lister->steps));
    return ckpt__steps_order(lister->steps);
}

/* A writer deletes a step only after committing a newer one, but a listing can miss both: the one
 * before its commit, and the other after its deletion. That must not look like a fresh start, or
 * leave the field to a foreign step. */
static bool may_be_stale(const struct lister *lister)
{
    const ckpt_steps *steps = lister->steps;
    for (size_t i = 0; i < steps->steps.count; i++)
        if (!steps->steps.items[i].foreign)
            return false;
    return lister->candidates.count > steps->steps.count + steps->broken_links.count;
}

static int list(struct lister *lister, int64_t afresh)
{
    for (size_t i = 0; lister->earlier && i < lister->earlier->steps.count; i++) {
        const ckpt__listed *step = &lister->earlier->steps.items[i];
        if (!step->info.problem && step->info.number != afresh)
            CKPT_TRY(ckpt__index_put(&lister->known, step->info.path, i));
    }
    CKPT_TRY(list_once(lister));
    for (int tries = 0; tries < RELISTINGS && may_be_stale(lister); tries++)
        CKPT_TRY(list_once(lister));
    for (size_t i = 0; i < lister->candidates.count; i++)
        lister->steps->has_afresh |= lister->candidates.items[i].step.info.number == afresh;
    return CKPT_OK;
}

int ckpt__steps_read(const char *folder, const ckpt_steps *earlier, int64_t afresh,
                     ckpt_steps **out)
{
    struct lister lister = {.folder = folder, .earlier = earlier};
    int status = list(&lister, afresh);
    ckpt__index_clear(&lister.known);
    clear_attempt(&lister);
    if (status != CKPT_OK)
        ckpt_steps_free(lister.steps);
    else
        *out = lister.steps;
    return status;
}

int ckpt_steps_list(const char *folder, ckpt_steps **out)
{
    CKPT_REQUIRE(out);
    if (!folder || !*folder)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the path is empty");
    char *absolute;
    CKPT_TRY(ckpt__path_absolute(folder, &absolute));
    int status = ckpt__steps_read(absolute, NULL, CKPT_NO_STEP, out);
    free(absolute);
    return status;
}
