#include "cli/steps.h"

#include "cli/messages.h"
#include "cli/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

ckpt_steps *steps_in(const char *path)
{
    ckpt_steps *steps = NULL;
    char *manifest = formatted("%s/manifest.json", path);
    /* Whatever cannot be listed is left for a reader to explain. */
    if (*path && access(manifest, F_OK) != 0 && ckpt_steps_list(path, &steps) == CKPT_OK &&
        ckpt_steps_count(steps) == 0) {
        ckpt_steps_free(steps);
        steps = NULL;
    }
    free(manifest);
    return steps;
}

ckpt_step_info step_at(const ckpt_steps *steps, size_t index)
{
    ckpt_step_info step = CKPT_STEP_INFO();
    must(ckpt_steps_at(steps, index, &step));
    return step;
}

/* Those after `latest` were committed later, or cannot be placed. */
static void warn_of_steps_passed_over(const ckpt_steps *steps, int64_t latest)
{
    bool later = false;
    for (size_t i = 0; i < ckpt_steps_count(steps); i++) {
        ckpt_step_info step = step_at(steps, i);
        if (later && step.problem)
            warning("step %" PRId64 " is passed over: %s", step.number, step.problem);
        later |= step.number == latest;
    }
}

char *checkpoint_path(const char *path, bool quiet)
{
    ckpt_steps *steps = steps_in(path);
    if (!steps)
        return formatted("%s", path);
    int64_t latest = ckpt_steps_latest(steps);
    if (latest == CKPT_NO_STEP)
        fail("%s has no step that a job could resume from; `ckpt-inspect` on it says why", path);
    warn_of_steps_passed_over(steps, latest);
    ckpt_steps_free(steps);
    char *step =
        formatted("%s%sstep-%" PRId64, path, path[strlen(path) - 1] == '/' ? "" : "/", latest);
    if (!quiet)
        note("taking the latest step, %s", step);
    return step;
}
