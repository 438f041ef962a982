#include "libckpt/manager/steps.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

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

void ckpt_steps_free(ckpt_steps *steps)
{
    if (!steps)
        return;
    CKPT_CLEAR(&steps->steps);
    CKPT_CLEAR(&steps->unfinished);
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

int64_t ckpt_steps_best(const ckpt_steps *steps, const char *metric, ckpt_goal goal)
{
    int64_t best = CKPT_NO_STEP;
    double lowest = INFINITY;
    for (size_t i = 0; i < ckpt_steps_count(steps); i++) {
        const ckpt__listed *step = &steps->steps.items[i];
        double cost = ckpt__listed_cost(step, metric, goal);
        if (step->info.flags == 0 && cost <= lowest) {
            best = step->info.number;
            lowest = cost;
        }
    }
    return best;
}
