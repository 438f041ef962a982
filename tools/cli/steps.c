#include "cli/steps.h"

#include "cli/messages.h"
#include "cli/text.h"

#include <ckpt/save.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

step_leftovers leftovers_in(const char *path)
{
    step_leftovers found = {.path = path};
    /* What cannot be read is reported as a step's problem, or has just been deleted. */
    if (ckpt_leftovers_measure(path, &found.files, &found.bytes) != CKPT_OK)
        found.files = 0;
    return found;
}

static bool has_leftovers(const ckpt_steps *steps)
{
    for (size_t i = 0; ckpt_steps_unfinished(steps, i); i++)
        if (leftovers_in(ckpt_steps_unfinished(steps, i)).files > 0)
            return true;
    return false;
}

ckpt_steps *steps_in(const char *path)
{
    ckpt_steps *steps = NULL;
    char *manifest = formatted("%s/manifest.json", path);
    /* Whatever cannot be listed is left for a reader to explain. */
    if (*path && access(manifest, F_OK) != 0 && ckpt_steps_list(path, &steps) == CKPT_OK &&
        ckpt_steps_count(steps) == 0 && !has_leftovers(steps)) {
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

/* Those after the latest were committed later, or cannot be placed. */
static void warn_of_steps_passed_over(const ckpt_steps *steps, size_t latest)
{
    for (size_t i = latest + 1; i < ckpt_steps_count(steps); i++) {
        ckpt_step_info step = step_at(steps, i);
        if (step.problem)
            warning("step %" PRId64 " is passed over: %s", step.number, step.problem);
    }
}

/* The library remembers the password and the signed query of a web address that it has been given,
 * so from then on the address can be used, and shown, without them. */
static char *without_secrets(const char *path)
{
    if (strncasecmp(path, "http://", 7) != 0 && strncasecmp(path, "https://", 8) != 0)
        return formatted("%s", path);
    const char *start = strstr(path, "//") + 2;
    const char *at = memrchr(start, '@', strcspn(start, "/?#")), *host = at ? at + 1 : start;
    return formatted("%.*s%.*s", (int)(start - path), path, (int)strcspn(host, "?#"), host);
}

char *checkpoint_path(const char *path, bool quiet)
{
    ckpt_steps *steps = steps_in(path);
    if (!steps)
        return without_secrets(path);
    int64_t latest = ckpt_steps_latest(steps);
    if (latest == CKPT_NO_STEP)
        fail("%s has no step that a job could resume from; `ckpt-inspect` on it says why", path);
    size_t at = 0;
    while (step_at(steps, at).number != latest)
        at++;
    warn_of_steps_passed_over(steps, at);
    const char *name = strrchr(step_at(steps, at).path, '/') + 1;
    char *step = formatted("%s%s%s", path, path[strlen(path) - 1] == '/' ? "" : "/", name);
    ckpt_steps_free(steps);
    if (!quiet)
        note("taking the latest step, %s", step);
    return step;
}
