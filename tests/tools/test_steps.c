/* A manager's folder. */
#include "shell.h"

#include <stdio.h>

/* Saves steps 9, 100 and 700, whose `w` holds their number, then goes back and saves step 200. */
static void save_run(void)
{
    static const int32_t steps[] = {9, 100, 700, 200};
    ckpt_checkpoint *state;
    ckpt_manager *manager;
    ckpt_variable *w;
    ckpt_save_options plain = CKPT_SAVE_OPTIONS(.compression = CKPT_COMPRESS_NONE);
    CHECK_OK(ckpt_checkpoint_new(&state));
    CHECK_OK(ckpt_checkpoint_create(
        state, "w", &CKPT_VARIABLE_SPEC(.dtype = CKPT_INT32, .rank = 1, .shape = SHAPE(2)), &w));
    CHECK_OK(ckpt_manager_new("run", &CKPT_MANAGER_OPTIONS(.save = &plain), &manager));
    for (size_t i = 0; i < 4; i++) {
        int32_t *values = ckpt_variable_data(w, 0);
        values[0] = values[1] = steps[i];
        CHECK_OK(ckpt_manager_save(manager, state, steps[i],
                                   &(ckpt_metric){"loss", 50.0 / steps[i]}, i > 0));
    }
    CHECK_OK(ckpt_manager_close(manager));
    ckpt_checkpoint_free(state);
}

TEST(steps_are_listed_in_the_order_of_their_commits)
{
    save_run();
    CHECK_TEXT(RUN("ckpt-inspect run | awk '{print $1, $2, $NF}'")->out,
               "STEP STATUS loss\n9 kept -\n100 kept 0.5\n700 abandoned 0.0714286\n"
               "200 latest 0.25\n  \n4 steps run\n");
    json_t *report = run_json("ckpt-inspect run/ --json", 0);
    CHECK_TEXT(json_at(report, "latest"), "200");
    CHECK_TEXT(json_at(report, "steps/1/metrics"), "{\"loss\":0.5}");
    CHECK_TEXT(json_at(report, "steps/2/status"), "\"abandoned\"");
}

TEST(verify_checks_every_step)
{
    save_run();
    CHECK_HAS(RUN("ckpt-inspect run --verify")->out, "every checksum matches");
    DAMAGE("run/step-100", 100, 100);
    RUN("ckpt-inspect run; rm run/step-9/*.h5");
    REFUSES("ckpt-inspect run", 1, "1 step of run cannot be restored");
    CHECK_HAS(REFUSES("ckpt-inspect run --verify", 1, "2 steps")->out, "step-100");
    CHECK_TEXT(json_at(run_json("ckpt-inspect run --verify --json", 1), "steps/1/damaged/0/name"),
               "\"w\"");
}

TEST(elsewhere_the_folder_stands_for_its_latest_step)
{
    save_run();
    CHECK_RAW("run --raw w", 200, 200);
    CHECK_TEXT(json_at(run_json("ckpt-inspect run --show w --json", 0), "path"),
               "\"run/step-200\"");
    CHECK_HAS(RUN("ckpt-save run -o last.safetensors")->err, "run/step-200");
    RUN("ckpt-inspect last.safetensors --diff run");
    REFUSES("ckpt-save last.safetensors -o run --force", 1, "manager's folder");
}

TEST(a_step_that_is_converted_in_place_keeps_its_record)
{
    save_run();
    CHECK_TEXT(RUN("ckpt-save run/step-200 -o run/step-200/ -f --devices 2 --shard w=0")->err, "");
    json_t *report = run_json("ckpt-inspect run --json", 0);
    CHECK_TEXT(json_at(report, "latest"), "200");
    CHECK_TEXT(json_at(report, "steps/3/metrics/loss"), "0.25");
    CHECK_RAW("run --raw w@shard_1", 200);
    CHECK_TEXT(json_at(run_json("ckpt-inspect run/step-200 --json", 0), "variables/0/tiled"),
               "true");
    CHECK_TEXT(json_at(run_json("ckpt-inspect run/step-100 --json", 0), "variables/0/tiled"),
               "false");
}

TEST(a_damaged_newer_step_is_passed_over_with_a_warning)
{
    save_run();
    CHECK_LACKS(RUN("rm run/step-9/*.h5; ckpt-save run -o a.h5 --quiet")->err, "passed over");
    CHECK_HAS(RUN("rm run/step-200/*.h5; ckpt-save run -o b.h5 --quiet")->err,
              "step 200 is passed over");
    CHECK_HAS(RUN("echo > run/step-200/manifest.json; ckpt-inspect run --stats")->err,
              "step 200 is passed over");
}

TEST(leftovers_and_steps_of_other_runs_are_shown)
{
    save_run();
    RUN("mv run other");
    save_run();
    RUN("rm run/step-9/manifest.json other/step-9/manifest.json; mv other/step-9/* run/step-100;"
        "rm -r run/step-700; mv other/step-700 run");
    const char *text = RUN("ckpt-inspect run")->out;
    CHECK_HAS(text, "kept, other run");
    CHECK_HAS(text, "step-9: leftovers of an unfinished save");
    CHECK_HAS(text, "step-100: leftovers of an unfinished save");
    json_t *report = run_json("ckpt-inspect run --json", 0);
    CHECK_TEXT(json_at(report, "steps/0/other_run"), "true");
    CHECK_TEXT(json_at(report, "steps/1/other_run"), "false");
    CHECK_TEXT(json_at(report, "leftovers/1/files"), "1");
    char bytes[32];
    snprintf(bytes, sizeof bytes, "%s\n", json_at(report, "leftovers/1/bytes"));
    CHECK_TEXT(RUN("cat run/step-9/* | wc -c")->out, bytes);
    CHECK_HAS(REFUSES("rm run/*/manifest.json; ckpt-inspect run", 1, "only the leftovers")->out,
              "step-200: leftovers");
}
