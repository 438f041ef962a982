#include "golden/recipe.h"
#include "support/harness.h"

#include <glob.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static void check_step(const ckpt_steps *steps, size_t index, int64_t number, uint32_t flags,
                       double loss, double odd)
{
    ckpt_step_info step = CKPT_STEP_INFO();
    CHECK_OK(ckpt_steps_at(steps, index, &step));
    CHECK_INT(step.number, number);
    CHECK_INT(step.sequence, index + 1);
    CHECK_INT(step.flags, flags);
    CHECK_INT(step.time_ms / (24 * 3600 * 1000), 20812); /* the day that they were made */
    CHECK(step.variable_count == 4 && step.metric_count == 2);
    CHECK_TEXT(step.metrics[0].name, "loss");
    CHECK(step.metrics[0].value == loss);
    CHECK(isnan(odd) ? isnan(step.metrics[1].value) : step.metrics[1].value == odd);
}

TEST(the_steps_keep_their_order_metrics_and_flags)
{
    ckpt_steps *steps;
    CHECK_OK(ckpt_steps_list(GOLDEN "/run", &steps));
    CHECK_INT(ckpt_steps_count(steps), 4);
    check_step(steps, 0, 100, 0, 0.30000000000000004, NAN);
    check_step(steps, 1, 200, 0, 0.25, -INFINITY);
    check_step(steps, 2, 300, CKPT_STEP_ABANDONED, 1e-300, INFINITY);
    check_step(steps, 3, 250, 0, 0.5, -3);
    CHECK_INT(ckpt_steps_latest(steps), 250);
    CHECK_INT(ckpt_steps_best(steps, "loss", CKPT_LOWEST), 200);
    ckpt_steps_free(steps);
}

static void copy_the_run(void)
{
    glob_t found;
    CHECK(glob(GOLDEN "/run", GLOB_MARK, NULL, &found) == 0);
    CHECK(glob(GOLDEN "/run/*", GLOB_MARK | GLOB_APPEND, NULL, &found) == 0);
    CHECK(glob(GOLDEN "/run/*/*", GLOB_APPEND, NULL, &found) == 0);
    for (size_t i = 0, size; i < found.gl_pathc; i++) {
        const char *copy = found.gl_pathv[i] + strlen(GOLDEN "/");
        if (copy[strlen(copy) - 1] == '/') {
            CHECK(mkdir(copy, 0777) == 0);
            continue;
        }
        char *bytes = test_read_file(found.gl_pathv[i], &size);
        test_write_file(copy, bytes, size);
        free(bytes);
    }
    globfree(&found);
}

static void check_resumes(ckpt_manager *manager, golden_job *training, int64_t step)
{
    ckpt_resumed resumed = CKPT_RESUMED();
    CHECK_OK(golden_job_begin(training, 0));
    CHECK_OK(ckpt_manager_restore_latest(manager, training->state,
                                         &CKPT_RESTORE_OPTIONS(.flags = CKPT_RESTORE_STRICT),
                                         &resumed, NULL));
    CHECK(resumed.step == step && resumed.skipped == 0);
    CHECK_INT(*(int64_t *)ckpt_variable_data(training->weight, 0), 7 * 250);
    for (int32_t i = 0; i < GOLDEN_FROZEN_COUNT; i++)
        CHECK_INT(((int32_t *)ckpt_variable_data(training->frozen, 0))[i], i % 50);
}

TEST(a_job_resumes_goes_on_and_prunes)
{
    ckpt_manager *manager;
    golden_job training = {0}, next = {0};
    copy_the_run();
    CHECK_OK(ckpt_manager_new(
        "run", &CKPT_MANAGER_OPTIONS(.flags = CKPT_MANAGER_LINK_UNCHANGED, .keep_last = 1),
        &manager));
    check_resumes(manager, &training, 250);

    /* What the job that saved went on to draw. */
    CHECK_OK(golden_job_draw(&training));
    CHECK(memcmp(training.samples, (int64_t[]){106, 903, 571, 404}, sizeof training.samples) == 0);
    CHECK(memcmp(training.numbers, (uint32_t[]){899826309, 328405757}, sizeof training.numbers) ==
          0);

    CHECK_OK(ckpt_manager_save(manager, training.state, 300, NULL, 0));
    CHECK_INT(test_count_files("run/*"), 1);
    check_resumes(manager, &next, 300);
    CHECK_OK(ckpt_manager_close(manager));
    golden_job_end(&next);
    golden_job_end(&training);
}
