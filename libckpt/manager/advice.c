#include "libckpt/manager/advice.h"

#include "base/warning.h"

#include <inttypes.h>
#include <math.h>

enum {
    TOLERATED_MISSES = 2
};

static int64_t common_divisor(int64_t a, int64_t b)
{
    return b == 0 ? a : common_divisor(b, a % b);
}

/* The rule that keeps each step which the schedule can make due, or NULL. */
static const char *find_rule_keeping_all(const ckpt_manager_options *rules)
{
    if (rules->keep_every == 1 ||
        (rules->keep_every && rules->save_steps && rules->save_seconds == 0 &&
         rules->save_steps % rules->keep_every == 0))
        return "keep_every";
    if (rules->keep_hours > 0 && !rules->save_steps &&
        rules->save_seconds >= rules->keep_hours * 3600)
        return "keep_hours";
    return NULL;
}

void ckpt__advise_on_rules(const char *folder, const ckpt_manager_options *rules)
{
    const char *keeps_all = find_rule_keeping_all(rules);
    int64_t every = rules->keep_every, saves = rules->save_steps;
    if (rules->flags & CKPT_MANAGER_READ_ONLY)
        return;
    if (keeps_all && (rules->keep_last || rules->keep_best))
        ckpt__warn(CKPT_WARNING_SAVE,
                   "%s: `%s` keeps every step that is saved on this schedule, so the other rules "
                   "have no effect and nothing will be pruned; make it longer than the interval "
                   "between saves",
                   folder, keeps_all);
    if (every && saves && every % saves != 0 && saves % every != 0)
        ckpt__warn(CKPT_WARNING_SAVE,
                   "%s: `keep_every` is %" PRId64 ", but with `save_steps` %" PRId64
                   " only one in %" PRId64 " of its multiples is ever saved; make it a multiple of "
                   "`save_steps`",
                   folder, every, saves, saves / common_divisor(every, saves));
    if (rules->best_goal != CKPT_LOWEST && !rules->best_metric)
        ckpt__warn(CKPT_WARNING_SAVE,
                   "%s: `best_goal` has no effect without `best_metric` and `keep_best`", folder);
}

void ckpt__note_rules_met(const ckpt_steps *steps, const ckpt_manager_options *rules,
                          ckpt__pruning_facts *facts)
{
    for (size_t i = 0; i < steps->steps.count; i++) {
        const ckpt__listed *step = &steps->steps.items[i];
        if (ckpt__is_other_run(step) || !step->managed)
            continue;
        facts->has_metric |= !isnan(ckpt__listed_cost(step, rules->best_metric, rules->best_goal));
        facts->has_multiple |= rules->keep_every && step->info.number > 0 &&
                               step->info.number % rules->keep_every == 0;
    }
}

static void warn_of_metric(const char *folder, const ckpt_manager_options *rules)
{
    ckpt__warn(CKPT_WARNING_SAVE,
               "%s: `keep_best` has kept nothing, since no step so far has a number for the "
               "`best_metric` '%s'; give it among a save's metrics",
               folder, rules->best_metric);
}

/* At a steady pace, arithmetic tells whether a multiple will ever come. At another, it is chance.
 */
static bool keeps_missing(ckpt__advice *advice, int64_t every, int64_t step)
{
    int64_t stride = advice->saves > 0 ? step - advice->last_step : 0;
    bool steady = stride == advice->stride;
    advice->stride = stride;
    if (stride <= 0)
        return false;
    advice->misses += step / every > advice->last_step / every;
    if (steady)
        return advice->misses > 0 && step % common_divisor(stride, every) != 0;
    return advice->misses > TOLERATED_MISSES;
}

void ckpt__advise_after_save(ckpt__advice *advice, const char *folder,
                             const ckpt_manager_options *rules, int64_t step,
                             ckpt__pruning_facts facts)
{
    advice->met_metric |= facts.has_metric || !rules->keep_best;
    advice->met_multiple |= facts.has_multiple || !rules->keep_every;
    /* A metric may come only now and then, so this waits until its absence costs a step. */
    if (!advice->met_metric && facts.deleted) {
        warn_of_metric(folder, rules);
        advice->met_metric = true;
    }
    if (!advice->met_multiple && keeps_missing(advice, rules->keep_every, step)) {
        ckpt__warn(CKPT_WARNING_SAVE,
                   "%s: `keep_every` has kept nothing, since the saved steps, such as %" PRId64
                   " and %" PRId64 ", miss the multiples of %" PRId64
                   "; save at those, or use `keep_hours`",
                   folder, advice->last_step, step, rules->keep_every);
        advice->met_multiple = true;
    }
    advice->last_step = step;
    advice->saves++;
}

void ckpt__advise_at_close(const ckpt__advice *advice, const char *folder,
                           const ckpt_manager_options *rules)
{
    if (advice->saves > 0 && !advice->met_metric)
        warn_of_metric(folder, rules);
}
