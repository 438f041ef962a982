#include "libckpt/manager/retention.h"
#include "managed.h"

#include <fcntl.h>
#include <float.h>
#include <locale.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Saves the steps from `first` to `last` with a manager of their own. */
static void run_steps(ckpt_manager_options options, int64_t first, int64_t last, int64_t stride)
{
    options.struct_size = sizeof options;
    ckpt_manager *manager = new_manager(&options);
    ckpt_checkpoint *state = new_counter();
    for (int64_t step = first; step <= last; step += stride)
        save_counter(manager, state, step);
    CHECK_OK(ckpt_manager_close(manager));
    ckpt_checkpoint_free(state);
}

static void set_age(const char *path, time_t seconds)
{
    struct timespec times[] = {{time(NULL) - seconds, 0}, {time(NULL) - seconds, 0}};
    CHECK(utimensat(AT_FDCWD, path, times, 0) == 0);
}

/* A layer makes its variables when it is first used. */
static float *layer_variable(ckpt_checkpoint *state, const char *name, double initial)
{
    ckpt_variable *variable = ckpt_checkpoint_find(state, name);
    if (!variable)
        CHECK_OK(ckpt_checkpoint_create(
            state, name,
            &CKPT_VARIABLE_SPEC(.dtype = CKPT_FLOAT32, .initializer = &CKPT_CONSTANT(initial)),
            &variable));
    return ckpt_variable_data(variable, 0);
}

static void descend(float *weight, float *momentum)
{
    *momentum = 0.9F * *momentum + (*weight - 3);
    *weight -= 0.01F * *momentum;
}

TEST(five_runs_of_ten_steps_end_where_one_of_fifty_does)
{
    const uint32_t modes[] = {0, CKPT_MANAGER_BACKGROUND, CKPT_MANAGER_LIVE};
    float weight = 1, momentum = 0;
    for (int run = 0; run < 5; run++) {
        ckpt_checkpoint *state = new_state();
        ckpt_manager *manager = NEW_MANAGER(.flags = modes[run % 3], .keep_last = 5);
        ckpt_resumed resumed = CKPT_RESUMED();
        CHECK_OK(ckpt_manager_restore_latest(manager, state, NULL, &resumed, NULL));
        CHECK_INT(resumed.step, run * 10 - 1);
        for (int64_t step = resumed.step + 1; step <= resumed.step + 10; step++) {
            ckpt_manager_wait_taken(manager);
            descend(layer_variable(state, "w", 1), layer_variable(state, "w/momentum", 0));
            descend(&weight, &momentum);
            CHECK_OK(ckpt_manager_save(manager, state, step, NULL, 0));
        }
        CHECK(*layer_variable(state, "w", 1) == weight);
        ckpt_checkpoint_free(state);
        CHECK_OK(ckpt_manager_close(manager));
    }
    CHECK_TEXT(steps_in(NULL).text, "45 46 47 48 49");
    CHECK_INT(test_count_files("run/*"), 5);
}

TEST(a_folder_without_steps_is_a_fresh_start_and_is_not_made)
{
    ckpt_manager *manager = new_manager(NULL);
    ckpt_checkpoint *state = new_counter();
    ckpt_resumed resumed = CKPT_RESUMED();
    ckpt_restore *report;
    CHECK_OK(ckpt_manager_restore_latest(manager, state, NULL, &resumed, &report));
    CHECK(resumed.step == CKPT_NO_STEP && !resumed.path && !resumed.warning && !report);
    CHECK_FAILS(ckpt_manager_restore(manager, state, 3, NULL, NULL), CKPT_ERR_NOT_FOUND, "step 3");
    CHECK_INT(test_count_files("*"), 0);
    test_write_file("run", "", 0);
    CHECK_FAILS(ckpt_manager_restore_latest(manager, state, NULL, NULL, NULL), CKPT_ERR_IO, "run");
    CHECK_OK(ckpt_manager_close(manager));
    ckpt_checkpoint_free(state);
}

TEST(order_goes_by_commit_and_never_by_name_or_file_time)
{
    run_steps((ckpt_manager_options){0}, 998, 1000, 1);
    set_age("run/step-1000/manifest.json", 5000);
    set_age("run/step-1000", 5000);
    CHECK_TEXT(steps_in(NULL).text, "998 999 1000");
    CHECK_INT(resumed_step(), 1000);
    run_steps((ckpt_manager_options){.keep_last = 2}, 1001, 1001, 1);
    CHECK_TEXT(steps_in(NULL).text, "1000 1001");
}

TEST(a_rewound_run_is_the_latest_and_may_replace_what_it_abandoned)
{
    ckpt_manager_options three = {.keep_last = 3};
    run_steps(three, 500, 700, 100);
    run_steps(three, 100, 100, 1);
    CHECK_TEXT(steps_in(NULL).text, "600a 700a 100");
    CHECK_INT(resumed_step(), 100);
    run_steps(three, 600, 600, 1);
    CHECK_TEXT(steps_in(NULL).text, "700a 100 600");
}

TEST(a_step_stays_abandoned_when_the_step_that_followed_it_is_pruned)
{
    ckpt_manager_options rules = {.keep_last = 1, .keep_every = 700};
    run_steps(rules, 700, 700, 1);
    run_steps(rules, 100, 900, 400);
    CHECK_TEXT(steps_in(NULL).text, "700a 900");
}

TEST(a_step_is_replaced_only_after_going_back_or_on_request)
{
    run_steps((ckpt_manager_options){0}, 1, 3, 1);
    ckpt_manager *manager = new_manager(NULL);
    ckpt_checkpoint *state = new_counter();
    CHECK_FAILS(ckpt_manager_save(manager, state, 2, NULL, 0), CKPT_ERR_EXISTS, "step-2");
    CHECK_OK(ckpt_manager_restore(manager, state, 1, NULL, NULL));
    CHECK_INT(*counter_of(state), 1);
    CHECK_FAILS(ckpt_manager_save(manager, state, 1, NULL, 0), CKPT_ERR_EXISTS, "step-1");
    save_counter(manager, state, 2);
    CHECK_TEXT(steps_in(NULL).text, "1 3a 2");
    CHECK_INT(test_count_files("run/step-2/*"), 2);
    CHECK_OK(ckpt_manager_close(manager));
    ckpt_checkpoint_free(state);
    run_steps((ckpt_manager_options){.save = &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE)}, 1,
              1, 1);
    CHECK_TEXT(steps_in(NULL).text, "3a 2a 1");
}

TEST(the_rules_for_keeping_add_up)
{
    run_steps((ckpt_manager_options){.keep_last = 2, .keep_every = 4, .keep_hours = 1}, 1, 11, 1);
    CHECK_TEXT(steps_in(NULL).text, "1 4 8 10 11");
    run_steps((ckpt_manager_options){.keep_every = 8}, 12, 13, 1);
    CHECK_TEXT(steps_in(NULL).text, "8 13");
}

TEST(one_step_is_kept_for_each_span_of_hours)
{
    ckpt__listed listed[20];
    ckpt_steps steps = {.steps = {.items = listed}};
    for (int64_t number = 0; number < 20; number++) {
        bool kept[20] = {false};
        listed[steps.steps.count++] =
            (ckpt__listed){.info = {.number = number, .time_ms = number * 25 * 60000}};
        CHECK_OK(ckpt__choose_kept(&steps, &CKPT_MANAGER_OPTIONS(.keep_hours = 2), kept));
        size_t count = 0;
        for (size_t i = 0; i < steps.steps.count; i++)
            if (kept[i])
                listed[count++] = listed[i];
        steps.steps.count = count;
    }
    const int64_t expected[] = {0, 5, 10, 15, 19};
    CHECK_INT(steps.steps.count, 5);
    for (size_t i = 0; i < 5; i++)
        CHECK_INT(listed[i].info.number, expected[i]);
}

static void save_losses(ckpt_goal goal, int64_t first, const double *losses, size_t count)
{
    ckpt_manager *manager = NEW_MANAGER(.keep_best = 2, .best_metric = "loss", .best_goal = goal);
    ckpt_checkpoint *state = new_counter();
    for (size_t i = 0; i < count; i++)
        CHECK_OK(ckpt_manager_save(manager, state, first + (int64_t)i,
                                   (ckpt_metric[]){{"other", 0}, {"loss", losses[i]}}, 2));
    CHECK_OK(ckpt_manager_close(manager));
    ckpt_checkpoint_free(state);
}

static int64_t best_step(const char *metric, ckpt_goal goal)
{
    ckpt_steps *steps;
    CHECK_OK(ckpt_steps_list("run", &steps));
    int64_t best = ckpt_steps_best(steps, metric, goal);
    ckpt_steps_free(steps);
    return best;
}

TEST(the_best_steps_stay_across_restarts_and_nan_is_never_best)
{
    save_losses(CKPT_LOWEST, 1, (double[]){NAN, 0.5, 0.25}, 3);
    save_losses(CKPT_LOWEST, 4, (double[]){NAN, 0.5, INFINITY, NAN}, 4);
    CHECK_TEXT(steps_in(NULL).text, "3 5 7");
    CHECK_INT(best_step("loss", CKPT_LOWEST), 3);
    CHECK_INT(best_step("loss", CKPT_HIGHEST), 5);
    CHECK_INT(best_step("accuracy", CKPT_HIGHEST), CKPT_NO_STEP);
    test_remove_tree("run");
    save_losses(CKPT_HIGHEST, 1, (double[]){3, NAN, 1, 2, -INFINITY}, 5);
    CHECK_TEXT(steps_in(NULL).text, "1 4 5");
}

TEST(an_abandoned_step_takes_no_place_among_the_best)
{
    save_losses(CKPT_LOWEST, 10, (double[]){0.1, 0.9}, 2);
    save_losses(CKPT_LOWEST, 1, (double[]){0.5, 0.4, 0.6, 0.7}, 4);
    CHECK_TEXT(steps_in(NULL).text, "10a 1 2 4");
    CHECK_INT(best_step("loss", CKPT_LOWEST), 2);
}

static void use_decimal_comma(void)
{
    const char definition[] = "LC_NUMERIC\ndecimal_point \"<U002C>\"\nthousands_sep \"\"\n"
                              "grouping -1\nEND LC_NUMERIC\n";
    const char map[] = "<code_set_name> ANSI_X3.4-1968\n<escape_char> /\nCHARMAP\n"
                       "<U0000>..<U007F> /x00\nEND CHARMAP\n";
    char folder[512];
    test_write_file("definition", definition, strlen(definition));
    test_write_file("map", map, strlen(map));
    CHECK(system("localedef -c -i ./definition -f ./map ./comma 2>/dev/null") != -1);
    CHECK(getcwd(folder, sizeof folder) && setenv("LOCPATH", folder, 1) == 0);
    CHECK(setlocale(LC_NUMERIC, "comma") && *localeconv()->decimal_point == ',');
    unsetenv("LOCPATH");
}

TEST(metrics_come_back_exactly_where_the_locale_has_a_decimal_comma)
{
    const ckpt_metric metrics[] = {{"tenth", 0.1}, {"third", 1.0 / 3},   {"tiny", DBL_TRUE_MIN},
                                   {"zero", -0.0}, {"\"é\"", -INFINITY}, {"huge", DBL_MAX}};
    ckpt_manager *manager = new_manager(NULL);
    ckpt_checkpoint *state = new_counter();
    ckpt_step_info step = CKPT_STEP_INFO();
    ckpt_steps *steps;
    use_decimal_comma();
    CHECK_OK(ckpt_manager_save(manager, state, 7, metrics, 6));
    CHECK_OK(ckpt_manager_steps(manager, &steps));
    setlocale(LC_NUMERIC, "C");
    CHECK_OK(ckpt_steps_at(steps, 0, &step));
    CHECK(step.number == 7 && step.sequence == 1 && step.variable_count == 1 && !step.problem);
    CHECK(llabs(step.time_ms / 1000 - time(NULL)) < 600);
    CHECK_INT(step.metric_count, 6);
    for (size_t i = 0; i < 6; i++) {
        CHECK_TEXT(step.metrics[i].name, metrics[i].name);
        CHECK(step.metrics[i].value == metrics[i].value);
        CHECK(!signbit(step.metrics[i].value) == !signbit(metrics[i].value));
    }
    ckpt_save_stats stats = CKPT_SAVE_STATS();
    CHECK_OK(ckpt_manager_stats(manager, &stats));
    CHECK_INT(step.stored_bytes, stats.stored_bytes);
    char *manifest = test_read_file("run/step-7/manifest.json", NULL);
    CHECK(strstr(manifest, "\"0.1\""));
    free(manifest);
    CHECK_FAILS(ckpt_steps_at(steps, 1, &step), CKPT_ERR_ARGUMENT, "index 1");
    ckpt_steps_free(steps);
    CHECK_OK(ckpt_manager_close(manager));
    ckpt_checkpoint_free(state);
}

static uint32_t due(ckpt_manager *manager, int64_t step)
{
    uint32_t reasons;
    CHECK_OK(ckpt_manager_should_save(manager, step, &reasons));
    return reasons;
}

TEST(a_save_is_due_at_each_multiple_or_the_first_step_past_it)
{
    ckpt_manager *manager = NEW_MANAGER(.save_steps = 10);
    ckpt_checkpoint *state = new_counter();
    for (int64_t step = 3; step <= 30; step += 3)
        if (due(manager, step))
            save_counter(manager, state, step);
    CHECK_TEXT(steps_in(NULL).text, "12 21 30");
    CHECK_OK(ckpt_manager_close(manager));

    manager = new_manager(NULL);
    CHECK_OK(ckpt_manager_restore_latest(manager, state, NULL, NULL, NULL));
    CHECK_INT(due(manager, 30), 0);
    CHECK_INT(due(manager, 31), CKPT_DUE_STEPS);
    CHECK_OK(ckpt_manager_close(manager));
    ckpt_checkpoint_free(state);
}

TEST(a_save_is_due_once_the_seconds_have_passed)
{
    ckpt_manager *patient = NEW_MANAGER(.save_seconds = 3600);
    ckpt_manager *eager = NEW_MANAGER(.save_seconds = 0.01);
    nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
    CHECK_INT(due(patient, 1), 0);
    CHECK_INT(due(eager, 1), CKPT_DUE_SECONDS);
    CHECK_OK(ckpt_manager_close(patient));
    CHECK_OK(ckpt_manager_close(eager));
}

static ckpt_manager *signalled;

static void on_signal(int number)
{
    (void)number;
    ckpt_manager_request_save(signalled); /* NOLINT(bugprone-signal-handler) */
}

TEST(a_signal_asks_for_a_save_that_is_durable_on_return)
{
    ckpt_manager *manager = signalled = NEW_MANAGER(.flags = CKPT_MANAGER_LIVE, .save_steps = 100);
    ckpt_checkpoint *state = new_counter();
    CHECK_INT(due(manager, 1), 0);
    CHECK(signal(SIGUSR1, on_signal) != SIG_ERR && raise(SIGUSR1) == 0);
    CHECK_INT(due(manager, 2), CKPT_DUE_REQUESTED);
    test_write_file("run", "", 0);
    CHECK_FAILS(ckpt_manager_save(manager, state, 2, NULL, 0), CKPT_ERR_IO, "run");
    CHECK(remove("run") == 0);
    CHECK_INT(due(manager, 3), CKPT_DUE_REQUESTED);
    save_counter(manager, state, 3);
    CHECK(ckpt_manager_done(manager));
    CHECK_TEXT(steps_in(NULL).text, "3");
    CHECK_INT(due(manager, 4), 0);
    signal(SIGUSR1, SIG_DFL);
    CHECK_OK(ckpt_manager_close(manager));
    ckpt_checkpoint_free(state);
}

static void leave_file(const char *folder, time_t age)
{
    char path[128];
    mkdir(folder, 0777);
    snprintf(path, sizeof path, "%s/data-0123456789abcdef-00000.h5", folder);
    test_write_file(path, "half", 4);
    set_age(path, age);
    set_age(folder, age);
}

TEST(old_leftovers_go_at_a_save_and_never_at_a_resume)
{
    ckpt_manager_options patient = {.save = &CKPT_SAVE_OPTIONS(.leftover_seconds = 9000)};
    run_steps(patient, 1, 1, 1);
    leave_file("run/step-1", 7200);
    set_age("run/step-1/manifest.json", 7200);
    leave_file("run/step-5", 7200);
    leave_file("run/step-6", 60);
    leave_file("run/notes", 7200);
    CHECK(mkdir("run/step-7", 0777) == 0);
    CHECK_INT(resumed_step(), 1);
    run_steps(patient, 2, 2, 1);
    CHECK_INT(test_count_files("run/*/data-0123456789abcdef-*"), 4);
    run_steps((ckpt_manager_options){0}, 3, 3, 1);
    CHECK_INT(test_count_files("run/*/data-0123456789abcdef-*"), 2);
    CHECK_INT(test_count_files("run/step-[567]"), 2);
    CHECK_TEXT(steps_in(NULL).text, "1 2 3");
    run_steps((ckpt_manager_options){0}, 6, 6, 1);
    CHECK_INT(resumed_step(), 6);
}

TEST(what_no_manager_saved_in_the_folder_is_resumed_but_never_pruned)
{
    ckpt_checkpoint *state = new_counter();
    run_steps((ckpt_manager_options){0}, 5, 5, 1);
    CHECK(rename("run", "other") == 0);
    *counter_of(state) = 4;
    const char *const paths[] = {"run/step-4", "run/step-04", "run/step-4.old", "run/step--4"};
    for (size_t i = 0; i < 4; i++)
        CHECK_OK(ckpt_checkpoint_save(state, paths[i], NULL));
    CHECK_INT(resumed_step(), 4);
    CHECK(symlink("../other/step-5", "run/step-5") == 0);
    CHECK_INT(resumed_step(), 5);
    run_steps((ckpt_manager_options){.keep_last = 1}, 6, 8, 1);
    CHECK_TEXT(steps_in(NULL).text, "4 5o 8");
    CHECK_INT(test_count_files("run/*/manifest.json"), 6);
    ckpt_checkpoint_free(state);
}

static void save_with_slot(void)
{
    ckpt_manager *manager = new_manager(NULL);
    ckpt_checkpoint *state = new_counter();
    *add_vector(state, "slot", 1) = 42;
    save_counter(manager, state, 1);
    CHECK_OK(ckpt_manager_close(manager));
    ckpt_checkpoint_free(state);
}

TEST(pending_values_move_on_with_each_save_and_let_their_step_go)
{
    for (uint32_t flags = 0; flags <= CKPT_MANAGER_LIVE; flags++) {
        test_remove_tree("run");
        save_with_slot();
        ckpt_manager *manager = NEW_MANAGER(.flags = flags, .keep_last = 1);
        ckpt_checkpoint *state = new_counter();
        CHECK_OK(ckpt_manager_restore_latest(manager, state, NULL, NULL, NULL));
        save_counter(manager, state, 2);
        save_counter(manager, state, 3);
        while (!ckpt_manager_done(manager))
            sched_yield();
        CHECK(*add_vector(state, "slot", 1) == 42);
        CHECK_OK(ckpt_manager_close(manager));
        CHECK_TEXT(steps_in(NULL).text, "3");
        CHECK(stored_vector_is("run/step-3", "slot", 1, 42));
        ckpt_checkpoint_free(state);
    }
}

TEST(a_step_that_pending_values_need_is_neither_pruned_nor_deleted)
{
    save_with_slot();
    ckpt_manager *manager = NEW_MANAGER(.keep_last = 1);
    ckpt_checkpoint *state = new_counter();
    CHECK(symlink("run", "alias") == 0);
    CHECK_OK(ckpt_checkpoint_restore(state, "alias/step-1",
                                     &CKPT_RESTORE_OPTIONS(.flags = CKPT_RESTORE_PARTIAL), NULL));
    save_counter(manager, state, 2);
    save_counter(manager, state, 3);
    CHECK_TEXT(steps_in(NULL).text, "1 3");
    CHECK_FAILS(ckpt_manager_delete(manager, 1), CKPT_ERR_STATE, "pending");
    CHECK(*add_vector(state, "slot", 1) == 42);
    save_counter(manager, state, 4);
    CHECK_TEXT(steps_in(NULL).text, "4");
    CHECK_OK(ckpt_manager_delete(manager, 4));
    CHECK_FAILS(ckpt_manager_delete(manager, 4), CKPT_ERR_NOT_FOUND, "step 4");
    CHECK_INT(test_count_files("run/*"), 0);
    CHECK_OK(ckpt_manager_close(manager));
    ckpt_checkpoint_free(state);
}

TEST(wrong_options_and_arguments_are_refused_by_name)
{
    const struct {
        ckpt_manager_options options;
        const char *words;
    } cases[] = {{CKPT_MANAGER_OPTIONS(.flags = 1 << 20), "flag"},
                 {CKPT_MANAGER_OPTIONS(.keep_every = -1), "keep_every"},
                 {CKPT_MANAGER_OPTIONS(.keep_hours = NAN), "keep_hours"},
                 {CKPT_MANAGER_OPTIONS(.save_steps = -1), "save_steps"},
                 {CKPT_MANAGER_OPTIONS(.save_seconds = -1), "save_seconds"},
                 {CKPT_MANAGER_OPTIONS(.keep_best = 1), "best_metric"},
                 {CKPT_MANAGER_OPTIONS(.best_goal = (ckpt_goal)2), "goal"},
                 {CKPT_MANAGER_OPTIONS(.save = &CKPT_SAVE_OPTIONS(.compression = 99)), "99"}};
    ckpt_manager *manager;
    for (size_t i = 0; i < CKPT_COUNT(cases); i++)
        CHECK_FAILS(ckpt_manager_new("run", &cases[i].options, &manager), CKPT_ERR_ARGUMENT,
                    cases[i].words);
    CHECK_FAILS(ckpt_manager_new("", NULL, &manager), CKPT_ERR_ARGUMENT, "empty");

    ckpt_checkpoint *state = new_counter();
    manager = NEW_MANAGER(.flags = CKPT_MANAGER_BACKGROUND);
    CHECK_FAILS(ckpt_manager_save(manager, state, -1, NULL, 0), CKPT_ERR_ARGUMENT, "negative");
    CHECK_FAILS(ckpt_manager_save(manager, NULL, 1, NULL, 0), CKPT_ERR_ARGUMENT, "NULL");
    CHECK_FAILS(ckpt_manager_save(manager, state, 1, (ckpt_metric[]){{"a", 1}, {"a", 2}}, 2),
                CKPT_ERR_ARGUMENT, "twice");
    CHECK_FAILS(ckpt_manager_save(manager, state, 1, &(ckpt_metric){"\xff", 1}, 1),
                CKPT_ERR_ARGUMENT, "UTF-8");
    CHECK_OK(ckpt_manager_close(manager));
    manager = NEW_MANAGER(.flags = CKPT_MANAGER_READ_ONLY);
    CHECK_FAILS(ckpt_manager_save(manager, state, 1, NULL, 0), CKPT_ERR_STATE, "read-only");
    CHECK_FAILS(ckpt_manager_delete(manager, 1), CKPT_ERR_STATE, "read-only");
    CHECK_OK(ckpt_manager_close(manager));
    CHECK_INT(test_count_files("*"), 0);
    ckpt_checkpoint_free(state);
}
