#include "launch.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define EXAMPLE "'" PROGRAMS "/train-example-mpi'"
#define INSPECT "'" PROGRAMS "/ckpt-inspect'"

static int count_in_output(const char *words)
{
    int count = 0;
    for (const char *at = launch_output(); (at = strstr(at, words)); at++)
        count++;
    return count;
}

static double last_loss(void)
{
    const char *line = strstr(launch_output(), "step 40: loss ");
    CHECK(line);
    return strtod(line + strlen("step 40: loss "), NULL);
}

TEST(a_job_moved_between_ranks_ends_as_one_process_would)
{
    CHECK_LAUNCH(1, "'" PROGRAMS "/train-example' --dir alone --devices 2 --steps 40");
    double expected = last_loss();
    CHECK_LAUNCH(3, EXAMPLE " --dir run --devices 2 --steps 20");
    CHECK_INT(count_in_output("starting on 6 devices"), 1);
    CHECK_LAUNCH(2, EXAMPLE " --dir run --devices 1 --steps 40");
    CHECK_INT(count_in_output("resuming from step 20 on 2 devices"), 1);
    CHECK_INT(count_in_output("finished after 2560 samples"), 1);
    CHECK(fabs(last_loss() / expected - 1) < 1e-3);
    CHECK_INT(latest_step("run"), 40);
}

TEST(the_ranks_export_the_model_that_they_trained)
{
    CHECK_LAUNCH(3, EXAMPLE " --dir run --devices 2 --steps 10 --export model");
    CHECK_INT(count_in_output("exported to model"), 1);
    CHECK_LAUNCH(1, INSPECT " model --diff run --only 'model/*'");
    CHECK_INT(count_in_output("No differences in 4 tensors"), 1);
    CHECK_LAUNCH(1, INSPECT " model --verify --components");
    CHECK_INT(count_in_output("6 shards on axis 0"), 1);
    CHECK_INT(count_in_output("predict"), 1);
    CHECK_INT(count_in_output("\nexamples.csv "), 1);
}

TEST(errors_are_printed_once)
{
    CHECK_INT(launch(2, EXAMPLE " --devices 0"), 2);
    CHECK_INT(count_in_output("--devices needs a number"), 1);
    test_write_file("file", "", 0);
    CHECK_INT(launch(2, EXAMPLE " --dir file --steps 10"), 1);
    CHECK_INT(count_in_output("train-example-mpi: "), 1);
}
