#include "scenario.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

const char *trial_path(const struct trial *trial)
{
    static _Thread_local char path[PATH_MAX];
    snprintf(path, sizeof path, DISK "/%s", trial->scenario->path);
    return path;
}

void trial_store(struct trial *trial, int version, const char *path)
{
    sample_set(trial->state, version);
    CHECK_OK(ckpt_checkpoint_save(trial->state, path,
                                  &CKPT_SAVE_OPTIONS(.compression = trial->scenario->compression)));
}

int scenario_observe(const struct scenario *scenario, const char *root)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", root, scenario->path);
    return (scenario->observe ? scenario->observe : sample_stored_version)(scenario->sample, path);
}

static void scenario_prepare(const struct scenario *scenario)
{
    struct trial trial = {.scenario = scenario, .state = sample_new(scenario->sample, UNRESTORED)};
    disk_stop();
    test_remove_tree(DISK);
    CHECK_INT(mkdir(DISK, 0777), 0);
    if (scenario->prepare)
        scenario->prepare(&trial);
    ckpt_checkpoint_free(trial.state);
    CHECK_INT(scenario_observe(scenario, DISK), scenario->before);
    disk_capture();
}

void run_unharmed(const struct scenario *scenario)
{
    scenario_prepare(scenario);
    struct trial trial = {.scenario = scenario,
                          .state = sample_new(scenario->sample, scenario->after)};
    disk_rewind();
    CHECK_OK(scenario->act(&trial));
    disk_stop();
    CHECK_TEXT(trial.complaint ? trial.complaint : "", "");
    ckpt_checkpoint_free(trial.state);
    CHECK_INT(scenario_observe(scenario, DISK), scenario->after);
}
