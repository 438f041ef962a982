#include "steps.h"

#include <stdlib.h>
#include <sys/stat.h>

#define PRUNING LATER_STEPS, .before = 2, .after = 3, .act = act_save_step, .gradual = true

/* The two syncs of the run's identity matter only once the folder is copied or moved, and the
 * second repeats the one that made the step's name durable. */
#define FIRST .after = 1, .gradual = true, .spare_syncs = 3

static const struct scenario first = {STEPS, FIRST, .act = act_save_step};
CUT_POWER(the_first_step, &first)

static int save_where_a_script_made_the_folder(struct trial *trial)
{
    mkdir(DISK "/run", 0777);
    disk_created(DISK "/run");
    return act_save_step(trial);
}

static const struct scenario scripted = {STEPS, FIRST, .act = save_where_a_script_made_the_folder};
CUT_POWER(the_first_step_in_a_folder_that_is_not_yet_synced, &scripted)

static const struct scenario nested = {.path = "run/steps",
                                       .observe = observe_steps,
                                       FIRST,
                                       .act = save_where_a_script_made_the_folder};
CUT_POWER(the_first_step_below_a_folder_that_is_not_yet_synced, &nested)

static const struct scenario pruning = {PRUNING};
TEST(a_save_that_prunes_meets_each_failed_system_call)
{
    sweep_system_calls(&pruning);
}
CUT_POWER(a_save_that_prunes, &pruning)

static void prepare_copy(struct trial *trial)
{
    prepare_steps(trial);
    CHECK_INT(system("mv " DISK "/run original && cp -r original " DISK "/run"), 0);
}

/* Without the syncs of its identity, a run would still resume, though it might not prune. */
static const struct scenario copied = {.path = "run",
                                       .prepare = prepare_copy,
                                       .observe = observe_steps,
                                       .before = 2,
                                       .after = 3,
                                       .act = act_save_step,
                                       .gradual = true,
                                       .spare_syncs = 3};
CUT_POWER(the_first_save_in_a_copy_of_a_folder, &copied)

static const struct scenario linking = {PRUNING, .sample = BACKBONE,
                                        .flags = CKPT_MANAGER_LINK_UNCHANGED};
SWEEP(a_save_that_links, &linking)
CUT_POWER(a_save_that_links, &linking)

TEST(the_scenarios_do_prune_and_link)
{
    run_unharmed(&linking);
    CHECK_INT(test_count_files(DISK "/run/step-*"), 2);
    CHECK(shares_a_file(3));
}

static const struct scenario background = {PRUNING, .flags = CKPT_MANAGER_BACKGROUND};
SWEEP(a_step_in_the_background, &background)
CUT_POWER(a_step_in_the_background, &background)

static const struct scenario rewound = {LATER_STEPS, .before = 3, .after = 1, .act = act_save_step,
                                        .gradual = true};
CUT_POWER(a_save_of_a_lower_step, &rewound)
