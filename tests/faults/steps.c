#include "steps.h"

#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>

int save_step(struct trial *trial, int step)
{
    ckpt_manager *manager;
    ckpt_manager_options options =
        CKPT_MANAGER_OPTIONS(.flags = trial->scenario->flags, .keep_last = 2, .group = trial->group,
                             .snapshot_bytes = trial->scenario->snapshot_bytes,
                             .full_every = trial->scenario->full_every,
                             .keep_base = trial->scenario->full_every ? CKPT_KEEP_BASE_ALWAYS
                                                                      : CKPT_KEEP_BASE_IF_REMOTE,
                             .save = &CKPT_SAVE_OPTIONS(.threads = 2));
    sample_set(trial->state, step);
    int status = ckpt_manager_new(trial_path(trial), &options, &manager);
    if (status != CKPT_OK)
        return status;
    status = ckpt_manager_save(manager, trial->state, step, &(ckpt_metric){"loss", 0.5}, 1);
    ckpt_manager_wait_taken(manager);
    sample_set(trial->state, UNRESTORED);
    int closed = ckpt_manager_close(manager);
    return status != CKPT_OK ? status : closed;
}

void prepare_steps(struct trial *trial)
{
    for (int step = 1; step <= trial->scenario->before; step++)
        CHECK_OK(save_step(trial, step));
}

int act_save_step(struct trial *trial)
{
    return save_step(trial, trial->scenario->after);
}

static int resume(struct trial *trial, ckpt_resumed *resumed)
{
    ckpt_manager *manager;
    int status =
        ckpt_manager_new(trial_path(trial), &CKPT_MANAGER_OPTIONS(.group = trial->group), &manager);
    if (status != CKPT_OK)
        return status;
    status = ckpt_manager_restore_latest(manager, trial->state, NULL, resumed, NULL);
    int closed = ckpt_manager_close(manager);
    return status != CKPT_OK ? status : closed;
}

int act_resume(struct trial *trial)
{
    ckpt_resumed resumed = CKPT_RESUMED();
    int latest = trial->scenario->after;
    sample_set(trial->state, UNRESTORED);
    int status = resume(trial, &resumed);
    if (status == CKPT_OK && (resumed.step != latest || sample_version(trial->state) != latest))
        trial->complaint = "the job was rolled back";
    return status;
}

int observe_steps(struct sample sample, const char *path)
{
    ckpt_steps *steps;
    bool whole = true;
    CHECK_OK(ckpt_steps_list(path, &steps));
    for (size_t i = 0; whole && i < ckpt_steps_count(steps); i++) {
        ckpt_step_info step = CKPT_STEP_INFO();
        CHECK_OK(ckpt_steps_at(steps, i, &step));
        whole = !step.problem && sample_stored_version(sample, step.path) == step.number;
    }
    int latest = (int)ckpt_steps_latest(steps);
    ckpt_steps_free(steps);
    return !whole ? BROKEN : latest == CKPT_NO_STEP ? ABSENT : latest;
}

bool shares_a_file(int step)
{
    char pattern[64];
    glob_t found;
    bool shares = false;
    snprintf(pattern, sizeof pattern, DISK "/run/step-%d/*.h5", step);
    CHECK_INT(glob(pattern, 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct stat about;
        shares |= stat(found.gl_pathv[i], &about) == 0 && about.st_nlink > 1;
    }
    globfree(&found);
    return shares;
}
