#include "libckpt/manager/order.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static bool is_unknown_from_here(const ckpt__identity *identity, const ckpt__listed *step)
{
    return ckpt__is_from_here(identity, &step->run) && !ckpt__identity_find(identity, &step->run);
}

/* The steps that were saved in this very folder stand in for a file that is lost, or that another
 * run's was copied over. */
static int recover_identity(ckpt_steps *steps)
{
    ckpt__identity *identity = &steps->identity;
    if (identity->stored && ckpt__is_from_here(identity, &identity->spans.items->name))
        return CKPT_OK;
    for (size_t i = 0; i < steps->steps.count; i++) {
        const ckpt__listed *step = &steps->steps.items[i];
        if (!is_unknown_from_here(identity, step))
            continue;
        if (identity->stored)
            identity->spans.count = 0;
        identity->stored = false;
        CKPT_TRY(CKPT_PUSH(&identity->spans, (ckpt__run_span){step->run, INT64_MAX}));
    }
    return CKPT_OK;
}

bool ckpt__is_named_own(const ckpt_steps *steps, const ckpt__listed *step)
{
    const ckpt__run_span *span = ckpt__identity_find(&steps->identity, &step->run);
    return span && step->info.sequence <= span->last_sequence && !step->renamed;
}

static bool is_unnamed(const ckpt__listed *step)
{
    return step->managed && !step->unplaced && !*step->run.text;
}

static bool follows(const ckpt__listed *step, const ckpt__listed *earlier)
{
    return step->info.sequence > earlier->info.sequence &&
           step->info.time_ms >= earlier->info.time_ms;
}

/* The last commits that have a name of the run, and that have none. Either may be NULL. */
struct newest {
    const ckpt__listed *named, *unnamed;
};

static struct newest find_newest(const ckpt_steps *steps)
{
    struct newest newest = {0};
    for (size_t i = 0; i < steps->steps.count; i++) {
        const ckpt__listed *step = &steps->steps.items[i];
        const ckpt__listed **last = is_unnamed(step) ? &newest.unnamed : &newest.named;
        if ((is_unnamed(step) || ckpt__is_named_own(steps, step)) &&
            (!*last || step->info.sequence > (*last)->info.sequence))
            *last = step;
    }
    return newest;
}

/* Release 1.0 gives its steps no name. They are the run's own if it took them over, or if 1.0 has
 * continued it since. */
static bool is_unnamed_own(const ckpt__listed *step, const ckpt__listed *named)
{
    return !named || step->info.sequence <= named->inherited ||
           (!step->linked && follows(step, named));
}

/* A run that began under 1.0, and that has lost its file and moved, must not go back to the steps
 * of 1.0. Its later steps keep their rank, though nothing shows that they may be pruned. */
static bool continues_unnamed(const ckpt__listed *step, struct newest newest)
{
    return !newest.named && newest.unnamed && !step->renamed &&
           step->inherited >= newest.unnamed->info.sequence && follows(step, newest.unnamed);
}

static void mark_owners(ckpt_steps *steps)
{
    struct newest newest = find_newest(steps);
    for (size_t i = 0; i < steps->steps.count; i++) {
        ckpt__listed *step = &steps->steps.items[i];
        bool other = *step->run.text ? !ckpt__is_named_own(steps, step)
                                     : is_unnamed(step) && !is_unnamed_own(step, newest.named);
        step->foreign =
            other || step->linked || !step->managed ||
            (*step->claim.text && !ckpt__identity_resembles(&steps->identity, &step->claim));
        if (other && !continues_unnamed(step, newest))
            step->info.flags |= CKPT_STEP_OTHER_RUN;
    }
}

static bool is_same_other_run(const ckpt__listed *a, const ckpt__listed *b)
{
    return ckpt__is_other_run(a) && ckpt__is_other_run(b) && strcmp(a->run.text, b->run.text) == 0;
}

/* The sequence numbers of two runs cannot be compared, so runs go by when they last saved. */
static void date_other_runs(ckpt_steps *steps)
{
    for (size_t i = 0; i < steps->steps.count; i++) {
        ckpt__listed *step = &steps->steps.items[i];
        step->run_time_ms = 0;
        for (size_t k = 0; ckpt__is_other_run(step) && k < steps->steps.count; k++)
            if (is_same_other_run(step, &steps->steps.items[k]))
                step->run_time_ms = CKPT_MAX(step->run_time_ms, steps->steps.items[k].info.time_ms);
    }
}

enum standing {
    UNMANAGED,
    OTHER_RUN,
    OWN,
    UNPLACED
};

static enum standing standing_of(const ckpt__listed *step)
{
    if (step->unplaced)
        return UNPLACED;
    if (ckpt__is_other_run(step))
        return OTHER_RUN;
    return step->managed ? OWN : UNMANAGED;
}

static int compare_commits(const void *first, const void *second)
{
    const ckpt__listed *a = first, *b = second;
    if (standing_of(a) != standing_of(b))
        return CKPT_COMPARE(standing_of(a), standing_of(b));
    if (a->run_time_ms != b->run_time_ms)
        return CKPT_COMPARE(a->run_time_ms, b->run_time_ms);
    if (ckpt__is_other_run(a) && !is_same_other_run(a, b))
        return strcmp(a->run.text, b->run.text);
    if (a->info.sequence != b->info.sequence)
        return CKPT_COMPARE(a->info.sequence, b->info.sequence);
    if (a->info.time_ms != b->info.time_ms)
        return CKPT_COMPARE(a->info.time_ms, b->info.time_ms);
    return CKPT_COMPARE(a->info.number, b->info.number);
}

void ckpt__put_abandoned(ckpt__buffer *text, const ckpt__listed *step)
{
    ckpt__put_format(text, "%s%" PRId64 ":%" PRId64, text->count ? " " : "", step->info.number,
                     step->info.sequence);
}

bool ckpt__abandons(const ckpt__listed *later, const ckpt__listed *step)
{
    char word[48];
    int length =
        snprintf(word, sizeof word, "%" PRId64 ":%" PRId64, step->info.number, step->info.sequence);
    for (const char *at = later->abandons; at && (at = strstr(at, word)); at++)
        if ((at == later->abandons || at[-1] == ' ') && (at[length] == ' ' || at[length] == '\0'))
            return true;
    return false;
}

/* The commits of one run that are later than the step in hand. */
struct later {
    const ckpt__listed *newest;
    int64_t lowest;
};

static void mark_abandoned(ckpt_steps *steps)
{
    struct later own = {0}, other = {0};
    for (size_t i = steps->steps.count; i-- > 0;) {
        ckpt__listed *step = &steps->steps.items[i];
        struct later *later = ckpt__is_other_run(step) ? &other : &own;
        if (step->unplaced)
            continue;
        if (!later->newest || (later == &other && !is_same_other_run(step, other.newest)))
            *later = (struct later){step, step->info.number};
        else if (step->info.number > later->lowest || ckpt__abandons(later->newest, step))
            step->info.flags |= CKPT_STEP_ABANDONED;
        else
            later->lowest = step->info.number;
    }
}

int ckpt__steps_order(ckpt_steps *steps)
{
    CKPT_TRY(recover_identity(steps));
    mark_owners(steps);
    date_other_runs(steps);
    ckpt__sort(steps->steps.items, steps->steps.count, sizeof *steps->steps.items, compare_commits);
    mark_abandoned(steps);
    return CKPT_OK;
}
