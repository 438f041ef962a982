#include "scenario.h"

#include <stdio.h>
#include <string.h>

enum {
    MOST_COMBINED = 7, /* with more unsafe changes than this, not every subset is tried */
    RANDOM_SUBSETS = 24
};

struct outage {
    const struct scenario *scenario;
    size_t point; /* how many events came before it */
    bool returned;
    size_t unsafe[DISK_MAX_EVENTS], count;
    bool lost[DISK_MAX_EVENTS];
    size_t tried;
};

static size_t subset_count(size_t count)
{
    return count <= MOST_COMBINED ? (size_t)1 << count : 2 + 2 * count + RANDOM_SUBSETS;
}

/* Of many changes: none and all, each alone, all but each, and then random ones. */
static bool is_in_subset(size_t change, size_t count, size_t subset)
{
    uint64_t seed = subset * DISK_MAX_EVENTS + change;
    if (count <= MOST_COMBINED)
        return subset >> change & 1;
    if (subset < 2 + 2 * count)
        return (subset / 2 == change + 1) != subset % 2;
    return test_random_below(&seed, 2);
}

static bool does_harm(struct outage *outage)
{
    for (size_t subset = 0; subset < subset_count(outage->count); subset++) {
        memset(outage->lost, 0, sizeof outage->lost);
        for (size_t i = 0; i < outage->count; i++)
            outage->lost[outage->unsafe[i]] = is_in_subset(i, outage->count, subset);
        disk_replay("crash", outage->point, outage->lost);
        outage->tried++;
        int found = scenario_observe(outage->scenario, "crash");
        if (found != outage->scenario->after &&
            (outage->returned || found != outage->scenario->before))
            return true;
    }
    return false;
}

/* Tries the points from `first` on. What an outage could do without the newest change, it could do
 * at the point before; so that change is always kept, until the call has returned. */
static bool find_harm(struct outage *outage, size_t first)
{
    size_t end = disk_event_count();
    for (size_t point = first; point <= end + 1; point++) {
        outage->returned = point > end;
        outage->point = point - outage->returned;
        if (!outage->returned && disk_is_sync(point - 1))
            continue;
        outage->count = disk_unsafe(outage->point, outage->unsafe) - !outage->returned;
        if (does_harm(outage))
            return true;
    }
    return false;
}

static void print_outage(const struct outage *outage)
{
    for (size_t i = 0; i < outage->point; i++)
        printf("\n%s %s", outage->lost[i] ? "lost:" : "     ", disk_describe(i));
    printf("\n%s\n", outage->returned ? "The call returned." : "The power failed.");
}

static size_t count_spare_syncs(struct outage *outage)
{
    size_t spare = 0;
    for (size_t event = 0; event < disk_event_count(); event++) {
        if (!disk_is_sync(event))
            continue;
        disk_omit_sync(event, true);
        if (!find_harm(outage, event + 1) && ++spare > outage->scenario->spare_syncs)
            printf("\nneedless: event %zu, %s\n", event, disk_describe(event));
        disk_omit_sync(event, false);
    }
    return spare;
}

void sweep_power_losses(const struct scenario *scenario)
{
    struct outage outage = {.scenario = scenario};
    run_unharmed(scenario);
    bool harmed = find_harm(&outage, 1);
    if (harmed)
        print_outage(&outage);
    CHECK(!harmed);
    printf("%zu outages, ", outage.tried);
    CHECK_INT(count_spare_syncs(&outage), scenario->spare_syncs);
}
