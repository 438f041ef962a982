#include "libckpt/manager/retention.h"

#include <math.h>

static bool is_whole(const ckpt__listed *step)
{
    return !step->info.problem;
}

/* A damaged step takes none of the N places. It stays, for whoever looks into the damage, until the
 * steps that have those places are all later than it. */
static void keep_last(const ckpt_steps *steps, size_t wanted, bool *kept)
{
    int64_t lowest = INT64_MAX;
    for (size_t i = steps->steps.count; wanted > 0 && i-- > 0;) {
        const ckpt__listed *step = &steps->steps.items[i];
        if (step->unplaced || ckpt__is_other_run(step))
            continue;
        kept[i] = true;
        wanted -= is_whole(step);
        lowest = CKPT_MIN(lowest, step->info.number);
    }
    for (size_t i = 0; i < steps->steps.count; i++)
        kept[i] |= steps->steps.items[i].unplaced &&
                   (wanted > 0 || steps->steps.items[i].info.number > lowest);
}

/* The steps that this keeps are chosen again whichever of the others have been pruned. */
static void keep_spaced(const ckpt_steps *steps, double hours, bool *kept)
{
    double next_ms = -INFINITY;
    for (size_t i = 0; i < steps->steps.count; i++) {
        const ckpt__listed *step = &steps->steps.items[i];
        if (step->unplaced || step->foreign || (double)step->info.time_ms < next_ms)
            continue;
        kept[i] = true;
        if (is_whole(step))
            next_ms = (double)step->info.time_ms + hours * 3600e3;
    }
}

struct score {
    double cost;
    size_t step;
};

static int compare_scores(const void *first, const void *second)
{
    const struct score *a = first, *b = second;
    return a->cost != b->cost ? CKPT_COMPARE(a->cost, b->cost) : CKPT_COMPARE(b->step, a->step);
}

/* An abandoned step stays while it is among the best, but takes no place from the present run. */
static int keep_best(const ckpt_steps *steps, const ckpt_manager_options *rules, bool *kept)
{
    struct score *scores;
    size_t count = 0, placed = 0;
    CKPT_TRY(CKPT_ALLOC(scores, steps->steps.count));
    for (size_t i = 0; i < steps->steps.count; i++) {
        const ckpt__listed *step = &steps->steps.items[i];
        double cost = ckpt__listed_cost(step, rules->best_metric, rules->best_goal);
        if (is_whole(step) && !ckpt__is_other_run(step) && !isnan(cost))
            scores[count++] = (struct score){cost, i};
    }
    ckpt__sort(scores, count, sizeof *scores, compare_scores);
    for (size_t i = 0; i < count && placed < rules->keep_best; i++) {
        bool abandoned = steps->steps.items[scores[i].step].info.flags & CKPT_STEP_ABANDONED;
        kept[scores[i].step] |= !abandoned || i < rules->keep_best;
        placed += !abandoned;
    }
    free(scores);
    return CKPT_OK;
}

int ckpt__choose_kept(const ckpt_steps *steps, const ckpt_manager_options *rules, bool *kept)
{
    bool all =
        !rules->keep_last && !rules->keep_every && !rules->keep_best && rules->keep_hours == 0;
    for (size_t i = 0; i < steps->steps.count; i++) {
        const ckpt__listed *step = &steps->steps.items[i];
        kept[i] |= all || step->foreign || step->info.flags & CKPT_STEP_UNREADABLE ||
                   (rules->keep_every && step->info.number % rules->keep_every == 0);
    }
    keep_last(steps, CKPT_MAX(rules->keep_last, 1), kept);
    if (rules->keep_hours > 0)
        keep_spaced(steps, rules->keep_hours, kept);
    return rules->keep_best ? keep_best(steps, rules, kept) : CKPT_OK;
}
