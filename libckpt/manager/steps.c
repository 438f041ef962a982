#include "libckpt/manager/steps.h"

#include "base/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#define PREFIX "step-"

int ckpt__step_path(const char *folder, int64_t number, char **out)
{
    char name[32];
    snprintf(name, sizeof name, PREFIX "%" PRId64, number);
    return ckpt__path_join(folder, name, out);
}

/* Only the one spelling counts, so that no two folders are the same step. */
int64_t ckpt__step_number(const char *name)
{
    if (!ckpt__starts_with(name, PREFIX))
        return CKPT_NO_STEP;
    char text[32];
    int64_t number = strtoll(name + strlen(PREFIX), NULL, 10);
    snprintf(text, sizeof text, PREFIX "%" PRId64, number);
    return number >= 0 && strcmp(text, name) == 0 ? number : CKPT_NO_STEP;
}

void ckpt_steps_free(ckpt_steps *steps)
{
    if (!steps)
        return;
    CKPT_CLEAR(&steps->steps);
    CKPT_CLEAR(&steps->unfinished);
    CKPT_CLEAR(&steps->broken_links);
    CKPT_CLEAR(&steps->identity.spans);
    ckpt__arena_clear(&steps->arena);
    free(steps);
}

size_t ckpt_steps_count(const ckpt_steps *steps)
{
    return steps ? steps->steps.count : 0;
}

int ckpt_steps_at(const ckpt_steps *steps, size_t index, ckpt_step_info *out)
{
    CKPT_REQUIRE(steps);
    CKPT_REQUIRE(out);
    if (index >= steps->steps.count)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "there are %zu steps, so none has the index %zu",
                          steps->steps.count, index);
    return CKPT_EXPORT(ckpt_step_info, out, &steps->steps.items[index].info);
}

const char *ckpt_steps_unfinished(const ckpt_steps *steps, size_t index)
{
    return steps && index < steps->unfinished.count ? steps->unfinished.items[index] : NULL;
}

ckpt__listed *ckpt__steps_find(const ckpt_steps *steps, int64_t number)
{
    for (size_t i = 0; i < steps->steps.count; i++)
        if (steps->steps.items[i].info.number == number)
            return &steps->steps.items[i];
    return NULL;
}

const ckpt__listed *ckpt__steps_latest(const ckpt_steps *steps)
{
    const ckpt__listed *abandoned = NULL;
    for (size_t i = ckpt_steps_count(steps); i-- > 0;) {
        const ckpt__listed *step = &steps->steps.items[i];
        if (step->unplaced || step->info.flags & CKPT_STEP_DAMAGED)
            continue;
        if (ckpt__is_other_run(step) && abandoned && !ckpt__is_other_run(abandoned))
            continue;
        if (!(step->info.flags & CKPT_STEP_ABANDONED))
            return step;
        abandoned = abandoned ? abandoned : step;
    }
    return abandoned;
}

int64_t ckpt_steps_latest(const ckpt_steps *steps)
{
    const ckpt__listed *latest = ckpt__steps_latest(steps);
    return latest ? latest->info.number : CKPT_NO_STEP;
}

int ckpt__listed_fail(const ckpt__listed *step)
{
    ckpt__error error = {.status = step->status, .system = step->system};
    snprintf(error.message, sizeof error.message, "%s", step->info.problem);
    return ckpt__error_raise(&error);
}

int ckpt__steps_require_order(const ckpt_steps *steps)
{
    for (size_t i = 0; i < steps->steps.count; i++) {
        const ckpt__listed *step = &steps->steps.items[i];
        if (step->unplaced && step->info.flags & CKPT_STEP_UNREADABLE)
            return ckpt__prefix_error(ckpt__listed_fail(step),
                                      "cannot tell whether step %" PRId64 " is the latest",
                                      step->info.number);
    }
    return CKPT_OK;
}

double ckpt__listed_cost(const ckpt__listed *step, const char *metric, ckpt_goal goal)
{
    for (size_t i = 0; metric && i < step->info.metric_count; i++)
        if (strcmp(step->info.metrics[i].name, metric) == 0)
            return step->info.metrics[i].value * (goal == CKPT_HIGHEST ? -1 : 1);
    return NAN;
}

static int64_t best_with(const ckpt_steps *steps, uint32_t flags, const char *metric,
                         ckpt_goal goal)
{
    int64_t best = CKPT_NO_STEP;
    double lowest = INFINITY;
    for (size_t i = 0; i < ckpt_steps_count(steps); i++) {
        const ckpt__listed *step = &steps->steps.items[i];
        double cost = ckpt__listed_cost(step, metric, goal);
        if (step->info.flags == flags && cost <= lowest) {
            best = step->info.number;
            lowest = cost;
        }
    }
    return best;
}

int64_t ckpt_steps_best(const ckpt_steps *steps, const char *metric, ckpt_goal goal)
{
    int64_t own = best_with(steps, 0, metric, goal);
    return own != CKPT_NO_STEP ? own : best_with(steps, CKPT_STEP_OTHER_RUN, metric, goal);
}
