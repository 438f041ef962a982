#include "base/error.h"
#include "managed.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Runs the commands in a new folder "run". `put` makes files, and ../other has steps 1 to 3. */
static void lay_out(const char *commands)
{
    char script[1024];
    if (test_count_files("other") == 0) {
        save_steps(0, 1, 3);
        CHECK(rename("run", "other") == 0);
    }
    snprintf(script, sizeof script,
             "put() { for f; do mkdir -p \"$(dirname \"$f\")\" && echo x >\"$f\"; done; }; "
             "rm -rf run && mkdir run && cd run && %s",
             commands);
    CHECK_INT(system(script), 0);
    forget_warnings();
}

TEST(a_fresh_start_is_not_silent_where_a_run_was)
{
    const char *const cases[][2] = {
        {"ln -s /nowhere/step-9 step-9", "step 9 is a link"},
        {"ln -s /nowhere latest", "latest is a link"},
        {"cd .. && rmdir run && ln -s nowhere run", "run is a link"},
        {"cp ../other/step-1/* .", "is itself a checkpoint"},
        {"cp -r ../other/step-1 step-0001", "step-0001 looks like a step"},
        {"cp -r ../other/step-1 final", "final is a checkpoint"},
        {"cp -r ../other checkpoints", "checkpoints has steps"},
        {"cp -r ../other/* . && rm */manifest.json", "3 steps without a manifest"},
        {"cp -r ../other/step-3 ../other/.libckpt-run . && rm */manifest.json", "1 step without"},
        {"put checkpoint-500/model.safetensors", "checkpoint-500"},
        {"put step_100/.metadata", "step_100"},
        {"put step-100/__0_0.distcp", "step-100"},
        {"put global_step100/mp_rank_00_model_states.pt", "global_step100"},
        {"put iter_0001000/x", "iter_0001000"},
        {"put 1000/default/manifest.ocdbt", "1000 looks like"},
        {"put epoch=3-step=40.ckpt", "epoch=3"},
        {"put lightning_logs/version_0/checkpoints/last.ckpt", "last.ckpt"},
        {"put model.pt", "model.pt"},
        {"put weights/best.PT", "best.PT"},
        {"put step-100.tar.gz", "step-100.tar.gz"},
        {"put checkpoint ckpt-7.index", "checkpoint looks like"}};
    for (size_t i = 0; i < CKPT_COUNT(cases); i++) {
        lay_out(cases[i][0]);
        CHECK_INT(resumed_step(), CKPT_NO_STEP);
        CHECK_TEXT(was_warned(CKPT_WARNING_RESTORE, cases[i][1]) ? "" : cases[i][0], "");
    }
}

TEST(an_ordinary_new_folder_is_silent)
{
    const char *const cases[] = {
        "true",
        "cd .. && rmdir run",
        "put config.yaml train.log manifest.json events.out.tfevents.1 checkpoint.yaml",
        "put logs/version_0/hparams.yaml wandb/run-20240101_1/files/a .hydra/config.yaml",
        "put 0/stdout.log 1/stderr.log 2024-01-01/notes.md samples/step_0.png step1.py",
        "put data/train.pt base/model.safetensors tokenizer.json && mkdir checkpoints",
        "ln -s /nowhere latest.log",
        "cp ../other/.libckpt-run .",
        "cp -r ../other/step-1 . && rm */manifest.json && mkdir step-2"};
    for (size_t i = 0; i < CKPT_COUNT(cases); i++) {
        lay_out(cases[i]);
        CHECK_INT(resumed_step(), CKPT_NO_STEP);
        CHECK_TEXT(was_silent() ? "" : cases[i], "");
    }
}

TEST(a_program_that_logs_only_the_resumed_warning_hears_of_a_dangling_link_above)
{
    ckpt_manager *manager;
    ckpt_checkpoint *state = new_counter();
    ckpt_resumed resumed = CKPT_RESUMED();
    lay_out("ln -s /nowhere scratch");
    CHECK_OK(ckpt_manager_new("run/scratch/job/steps", NULL, &manager));
    CHECK_OK(ckpt_manager_restore_latest(manager, state, NULL, &resumed, NULL));
    CHECK(resumed.warning && strstr(resumed.warning, "/run/scratch is a link"));
    CHECK_OK(ckpt_manager_close(manager));
    ckpt_checkpoint_free(state);
}

TEST(a_resume_below_a_broken_link_says_so)
{
    lay_out("cp -r ../other/. . && ln -s /nowhere step-0");
    CHECK(resumed_step() == 3 && was_silent());
    lay_out("cp -r ../other/. . && ln -s /nowhere step-4");
    CHECK(resumed_step() == 3 && was_warned(CKPT_WARNING_RESTORE, "step 4 is a link"));
}

/* Saves the steps up to a 0, with the metric "loss" in each `with_loss`th if that is not 0. */
static void follow_rules(ckpt_manager_options rules, const int64_t *steps, int with_loss)
{
    rules.struct_size = sizeof rules;
    test_remove_tree("run");
    forget_warnings();
    ckpt_manager *manager = new_manager(&rules);
    ckpt_checkpoint *state = new_counter();
    for (int i = 0; steps[i]; i++) {
        ckpt_metric loss = {"loss", with_loss && (i + 1) % with_loss == 0 ? 1 : NAN};
        CHECK_OK(ckpt_manager_save(manager, state, steps[i], &loss, 1));
    }
    CHECK_OK(ckpt_manager_close(manager));
    ckpt_checkpoint_free(state);
}

TEST(a_rule_that_cannot_apply_gives_a_warning_and_one_that_can_gives_none)
{
    const struct {
        ckpt_manager_options rules;
        int64_t steps[7];
        int with_loss;
        const char *words;
    } cases[] = {
        {{.keep_best = 1, .best_metric = "val_loss"}, {1, 2, 3}, 1, "'val_loss'"},
        {{.keep_best = 1, .best_metric = "loss"}, {1, 2, 3}, 0, "'loss'"},
        {{.keep_best = 1, .best_metric = "val_loss", .keep_last = 9}, {1}, 1, "'val_loss'"},
        {{.keep_best = 1, .best_metric = "loss", .keep_last = 2}, {1, 2, 3, 4}, 3, NULL},
        {{.best_metric = "loss"}, {1, 2}, 1, NULL},
        {{.best_goal = CKPT_HIGHEST}, {0}, 0, "best_goal"},
        {{.keep_every = 200}, {99, 199, 299, 399}, 0, "miss the multiples of 200"},
        {{.keep_every = 10}, {7, 13, 22, 34, 41}, 0, "miss the multiples of 10"},
        {{.keep_every = 200}, {100, 150, 200, 301, 401, 501}, 0, NULL},
        {{.keep_every = 1000, .save_steps = 100}, {100, 200, 300}, 0, NULL},
        {{.keep_every = 1000, .save_steps = 300}, {0}, 0, "only one in 3"},
        {{.keep_every = 5, .save_steps = 100, .keep_last = 2}, {0}, 0, "`keep_every` keeps every"},
        {{.keep_hours = 1, .save_seconds = 7200, .keep_last = 2}, {0}, 0, "`keep_hours` keeps"},
        {{.keep_hours = 2, .save_seconds = 600, .keep_last = 2}, {1}, 0, NULL}};
    for (size_t i = 0; i < CKPT_COUNT(cases); i++) {
        follow_rules(cases[i].rules, cases[i].steps, cases[i].with_loss);
        bool right = cases[i].words ? was_warned(CKPT_WARNING_SAVE, cases[i].words) : was_silent();
        CHECK_INT(right ? -1 : (int64_t)i, -1);
    }
}
