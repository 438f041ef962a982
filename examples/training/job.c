#include "job.h"

#include "export.h"
#include "step.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    SAVE_STEPS = 10,
    KEPT_STEPS = 3,
    PRINT_STEPS = 50
};

struct job {
    const struct options *options;
    struct state state;
    ckpt_manager *manager;
    ckpt_restore *report; /* NULL in a new job */
};

CKPT_PRINTF(2, 3) static void say(const struct job *job, const char *format, ...)
{
    if (ckpt_group_rank(job->state.group) != 0)
        return;
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    fflush(stdout);
}

static int say_names(const struct job *job, ckpt_finding finding, const char *what)
{
    const char *const *names;
    size_t count;
    TRY(ckpt_restore_names(job->report, finding, &names, &count));
    for (size_t i = 0; i < count; i++)
        say(job, "  %s: %s\n", what, names[i]);
    return CKPT_OK;
}

/* A folder without steps leaves the variables as they are, so a new job starts the same way. */
static int resume(struct job *job)
{
    ckpt_resumed resumed = CKPT_RESUMED();
    size_t devices = ckpt_devices_count(job->state.devices);
    const char *plural = devices == 1 ? "" : "s";
    TRY(ckpt_manager_restore_latest(job->manager, job->state.checkpoint, NULL, &resumed,
                                    &job->report));
    if (resumed.step == CKPT_NO_STEP) {
        say(job, "starting on %zu device%s\n", devices, plural);
        return CKPT_OK;
    }
    say(job, "resuming from step %" PRId64 " on %zu device%s\n", resumed.step, devices, plural);
    if (resumed.warning)
        say(job, "  warning: %s\n", resumed.warning);
    /* A folder of another job would leave variables unfilled. */
    const char *const *unfilled;
    size_t count;
    TRY(ckpt_restore_names(job->report, CKPT_UNMATCHED, &unfilled, &count));
    if (count > 0)
        return ckpt_set_error(CKPT_ERR_UNMATCHED, "%s has no '%s'", resumed.path, *unfilled);
    TRY(say_names(job, CKPT_UNCONSUMED_COMPONENTS, "left out"));
    return say_names(job, CKPT_UNMATCHED_COMPONENTS, "new");
}

static int run_steps(struct job *job)
{
    uint32_t due = 0;
    while (state_step(&job->state) < job->options->steps && !(due & CKPT_DUE_REQUESTED)) {
        float loss;
        TRY(step_run(&job->state, &loss));
        int64_t step = state_step(&job->state);
        bool last = step == job->options->steps;
        if (step == 1 || step % PRINT_STEPS == 0 || last)
            say(job, "step %" PRId64 ": loss %.6f\n", step, loss);

        /* The save takes a snapshot and returns, and is written while the next steps run. */
        TRY(ckpt_manager_should_save(job->manager, step, &due));
        if (due || last)
            TRY(ckpt_manager_save(job->manager, job->state.checkpoint, step,
                                  &(ckpt_metric){"loss", loss}, 1));
    }
    return ckpt_manager_wait(job->manager);
}

static int say_outcome(struct job *job)
{
    int32_t visits[SAMPLE_COUNT];
    int64_t step = state_step(&job->state), samples = 0;
    TRY(ckpt_variable_read(job->state.visits, &CKPT_LIKE(job->state.visits, visits)));
    for (size_t i = 0; i < SAMPLE_COUNT; i++)
        samples += visits[i];
    say(job, "%s after %" PRId64 " samples, saved in %s/step-%" PRId64 "\n",
        step < job->options->steps ? "stopped" : "finished", samples, job->options->folder, step);
    return CKPT_OK;
}

/* Schedulers send SIGTERM a little before they kill a job. */
static ckpt_manager *signalled_manager;

static void request_save(int signal)
{
    (void)signal;
    ckpt_manager_request_save(signalled_manager); /* NOLINT(bugprone-signal-handler): it is safe */
}

static void on_sigterm(void (*handler)(int))
{
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART}, NULL);
}

static int run(struct job *job, ckpt_group *group)
{
    ckpt_manager_options options =
        CKPT_MANAGER_OPTIONS(.flags = CKPT_MANAGER_BACKGROUND, .save_steps = SAVE_STEPS,
                             .keep_last = KEPT_STEPS, .group = group);
    TRY(state_create(&job->state, group, (size_t)job->options->devices));
    TRY(ckpt_manager_new(job->options->folder, &options, &job->manager));
    signalled_manager = job->manager;
    on_sigterm(request_save);
    TRY(resume(job));
    TRY(run_steps(job));
    TRY(say_outcome(job));
    if (!job->options->model || state_step(&job->state) < job->options->steps)
        return CKPT_OK;
    TRY(export_model(&job->state, job->options->model));
    say(job, "exported to %s\n", job->options->model);
    return CKPT_OK;
}

int train(ckpt_group *group, const struct options *options)
{
    struct job job = {.options = options};
    int status = run(&job, group);
    on_sigterm(SIG_IGN);
    int closed = ckpt_manager_close(job.manager);
    ckpt_restore_free(job.report);
    state_clear(&job.state);
    return status != CKPT_OK ? status : closed;
}
