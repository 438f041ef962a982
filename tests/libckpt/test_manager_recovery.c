#include "format/native/manifest/manifest.h"
#include "managed.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    COUNT = 100000
};

static const ckpt_save_options plain = {sizeof plain, .compression = CKPT_COMPRESS_NONE};

struct trainer {
    ckpt_manager *manager;
    ckpt_checkpoint *state;
    float *weights;
    ckpt_resumed resumed;
};

static struct trainer begin(uint32_t flags, uint32_t keep)
{
    struct trainer self = {NEW_MANAGER(.flags = flags, .keep_last = keep, .save = &plain),
                           new_counter(), NULL, CKPT_RESUMED()};
    self.weights = add_vector(self.state, "weights", COUNT);
    return self;
}

static void train(struct trainer *self, int64_t first, int64_t last)
{
    for (int64_t step = first; step <= last; step++) {
        fill_vector(self->weights, COUNT, (float)step);
        save_counter(self->manager, self->state, step);
    }
}

static int resume(struct trainer *self)
{
    return ckpt_manager_restore_latest(self->manager, self->state, NULL, &self->resumed, NULL);
}

static void end(struct trainer *self)
{
    CHECK_OK(ckpt_manager_close(self->manager));
    ckpt_checkpoint_free(self->state);
}

static void make_steps(int64_t first, int64_t last)
{
    struct trainer self = begin(0, 0);
    train(&self, first, last);
    end(&self);
}

TEST(each_kind_of_damage_falls_back_to_an_older_step_and_says_so)
{
    make_steps(1, 6);
    CHECK_OK(damage_data("run/step-2", "weights"));
    CHECK(remove(test_find_file("run/step-3/data-*")) == 0);
    CHECK(truncate(test_find_file("run/step-4/data-*"), 1000) == 0);
    test_flip_bit("run/step-5/manifest.json", 200, 0);
    test_write_file("run/step-6/manifest.json", "", 0);
    CHECK_TEXT(steps_in(NULL).text, "1 2 3d 4d 5d 6d");

    struct trainer self = begin(0, 0);
    CHECK_OK(resume(&self));
    CHECK(self.resumed.step == 1 && self.resumed.skipped == 5);
    CHECK(vector_is(self.weights, COUNT, 1) && *counter_of(self.state) == 1);
    CHECK(strstr(self.resumed.path, "/run/step-1"));
    const char *const words[] = {
        "step 2 is damaged: weights", "missing", "1000 bytes", "step 5", "step 6",
        "fell back to step 1"};
    for (size_t i = 0; i < 6; i++)
        CHECK(strstr(self.resumed.warning, words[i]));
    CHECK_TEXT(steps_in(self.manager).text, "1 2d 3d 4d 5d 6d");
    train(&self, 2, 6);
    CHECK_TEXT(steps_in(self.manager).text, "1 2 3 4 5 6");
    end(&self);
}

TEST(if_all_steps_are_damaged_that_is_an_error_and_nothing_is_deleted)
{
    make_steps(1, 2);
    CHECK_OK(damage_data("run/step-1", "weights"));
    test_write_file("run/step-2/manifest.json", "{}", 2);
    struct trainer self = begin(0, 1);
    ckpt_restore *report;
    CHECK_FAILS(ckpt_manager_restore_latest(self.manager, self.state, NULL, NULL, &report),
                CKPT_ERR_DAMAGED, "no step in");
    CHECK(strstr(finding(report, CKPT_OVERWRITTEN), "step"));
    ckpt_restore_free(report);
    CHECK_FAILS(resume(&self), CKPT_ERR_DAMAGED, "step 1 is damaged");
    end(&self);
    CHECK_INT(test_count_files("run/*/*"), 4);
}

TEST(a_damaged_step_takes_no_place_from_the_last_good_one)
{
    make_steps(1, 3);
    CHECK_OK(damage_data("run/step-3", "weights"));
    struct trainer self = begin(0, 2);
    CHECK_OK(resume(&self));
    train(&self, 4, 4);
    CHECK_TEXT(steps_in(self.manager).text, "2 3ad 4");
    test_write_file("run/step-4/manifest.json", "", 0);
    train(&self, 5, 5);
    CHECK_TEXT(steps_in(self.manager).text, "2 3d 5 4d");
    train(&self, 6, 6);
    CHECK_TEXT(steps_in(self.manager).text, "5 6");
    end(&self);
}

TEST(a_fallback_takes_an_abandoned_step_only_as_a_last_resort)
{
    make_steps(1, 1);
    make_steps(7, 7);
    make_steps(2, 2);
    CHECK(remove(test_find_file("run/step-2/data-*")) == 0);
    CHECK_INT(resumed_step(), 1);
    CHECK_OK(damage_data("run/step-1", "weights"));
    struct trainer self = begin(0, 0);
    CHECK_OK(resume(&self));
    CHECK(self.resumed.skipped == 2 && strstr(self.resumed.warning, "the abandoned step 7"));
    end(&self);
}

static void raise_version(const char *path)
{
    size_t size;
    ckpt__hash before, after;
    char *text = test_read_file(path, &size);
    CHECK_OK(ckpt__manifest_checksum(text, size, &before));
    *strchr(strstr(text, "\"version\""), '1') = '9';
    CHECK_OK(ckpt__manifest_checksum(text, size, &after));
    memcpy(strstr(text, ckpt__hash_text(before).text), ckpt__hash_text(after).text, 32);
    test_write_file(path, text, size);
    free(text);
}

TEST(plain_errors_never_roll_a_job_back)
{
    make_steps(1, 1);
    struct trainer self = begin(0, 1), other = begin(0, 0);
    CHECK_OK(ckpt_checkpoint_untrack(other.state, "weights"));
    add_vector(other.state, "weights", 3);
    save_counter(other.manager, other.state, 2);
    end(&other);
    CHECK_FAILS(resume(&self), CKPT_ERR_SHAPE, "weights");

    raise_version("run/step-2/manifest.json");
    CHECK_FAILS(resume(&self), CKPT_ERR_UNSUPPORTED, "version 9");
    CHECK_FAILS(ckpt_manager_save(self.manager, self.state, 3, NULL, 0), CKPT_ERR_UNSUPPORTED,
                "whether step 2 is the latest");

    CHECK(remove("run/step-2/manifest.json") == 0);
    CHECK(symlink("manifest.json", "run/step-2/manifest.json") == 0);
    CHECK_FAILS(resume(&self), CKPT_ERR_IO, "step-2");
    CHECK_TEXT(steps_in(NULL).text, "1 2u");
    CHECK(*counter_of(self.state) == -1);
    CHECK_OK(ckpt_manager_restore(self.manager, self.state, 1, NULL, NULL));
    end(&self);
}

/* Step 2 is damaged in "weights", which is read after "a", and is the only one with "late". */
static void make_uneven_steps(size_t replicas_in_first)
{
    struct trainer self = begin(0, 0);
    const float values[] = {1, 2};
    if (replicas_in_first) {
        add_scalars(self.state, "a", CKPT_PER_REPLICA, 0, values, replicas_in_first);
        train(&self, 1, 1);
        CHECK_OK(ckpt_checkpoint_untrack(self.state, "a"));
    } else {
        train(&self, 1, 1);
    }
    CHECK_OK(ckpt_checkpoint_untrack(self.state, "weights"));
    add_scalars(self.state, "a", CKPT_PER_REPLICA, 0, FLOATS(7, 8));
    self.weights = add_vector(self.state, "weights", COUNT);
    *add_vector(self.state, "late", 1) = 9;
    train(&self, 2, 2);
    end(&self);
    CHECK_OK(damage_data("run/step-2", "weights"));
}

TEST(a_fallback_must_rewrite_all_that_the_failed_attempt_touched)
{
    for (size_t replicas = 0; replicas <= 2; replicas++) {
        test_remove_tree("run");
        make_uneven_steps(replicas);
        ckpt_manager *manager = new_manager(NULL);
        ckpt_checkpoint *state = new_state();
        ckpt_variable *a = add_scalars(state, "a", CKPT_PER_REPLICA, 0, FLOATS(0, 0));
        add_vector(state, "weights", COUNT);
        int status = ckpt_manager_restore_latest(manager, state,
                                                 &CKPT_RESTORE_OPTIONS(.threads = 1), NULL, NULL);
        if (replicas < 2)
            CHECK_FAILS(status, CKPT_ERR_DAMAGED, "step 1 does not replace all of a,");
        else
            CHECK(status == CKPT_OK && holds(a, FLOATS(1, 2)) &&
                  *add_vector(state, "late", 1) == 0);
        CHECK_OK(ckpt_manager_close(manager));
        ckpt_checkpoint_free(state);
    }
}

TEST(damage_to_a_value_that_stays_pending_is_found_in_time_to_fall_back)
{
    make_steps(1, 2);
    CHECK_OK(damage_data("run/step-2", "weights"));
    const struct {
        uint32_t manager_flags, restore_flags;
        int64_t step;
        int creation;
    } cases[] = {{0, 0, 1, CKPT_OK},
                 {CKPT_MANAGER_TRUST_PENDING, 0, 2, CKPT_ERR_DAMAGED},
                 {0, CKPT_RESTORE_PARTIAL, 2, CKPT_ERR_DAMAGED}};
    for (size_t i = 0; i < CKPT_COUNT(cases); i++) {
        struct trainer self = {NEW_MANAGER(.flags = cases[i].manager_flags), new_counter(), NULL,
                               CKPT_RESUMED()};
        ckpt_variable_spec spec =
            CKPT_VARIABLE_SPEC(.dtype = CKPT_FLOAT32, .rank = 1, .shape = SHAPE(COUNT));
        CHECK_OK(ckpt_manager_restore_latest(self.manager, self.state,
                                             &CKPT_RESTORE_OPTIONS(.flags = cases[i].restore_flags),
                                             &self.resumed, NULL));
        CHECK_INT(self.resumed.step, cases[i].step);
        CHECK_INT(ckpt_checkpoint_create(self.state, "weights", &spec, NULL), cases[i].creation);
        end(&self);
    }
}

/* Meets the damage only after the restore, on making a variable. */
static int restore_and_create(void *state, int64_t step, const char *path, ckpt_reader *reader,
                              ckpt_restore **report)
{
    CHECK_INT(path[strlen(path) - 1] - '0', step);
    CKPT_TRY(ckpt_checkpoint_restore_from(state, reader, NULL, report));
    return ckpt_checkpoint_create(
        state, "weights",
        &CKPT_VARIABLE_SPEC(.dtype = CKPT_FLOAT32, .rank = 1, .shape = SHAPE(COUNT)), NULL);
}

TEST(a_callback_drives_the_fallback_and_the_damaged_step_leaves_nothing_pending)
{
    make_uneven_steps(2);
    ckpt_manager *manager = new_manager(NULL);
    ckpt_checkpoint *state = new_counter();
    ckpt_resumed resumed = CKPT_RESUMED();
    ckpt_restore *report;
    CHECK_FAILS(ckpt_manager_restore_with(manager, 3, restore_and_create, state, NULL, NULL),
                CKPT_ERR_NOT_FOUND, "step 3");
    CHECK_OK(ckpt_manager_restore_with(manager, CKPT_NO_STEP, restore_and_create, state, &resumed,
                                       &report));
    CHECK(resumed.step == 1 && resumed.skipped == 1 && *counter_of(state) == 1);
    CHECK_TEXT(finding(report, CKPT_UNCONSUMED), "a");
    CHECK(*add_vector(state, "late", 1) == 0);
    ckpt_restore_free(report);
    CHECK_OK(ckpt_manager_close(manager));
    ckpt_checkpoint_free(state);
}

static int die_at_end(void *context, uint64_t done, uint64_t total)
{
    (void)context;
    return done > 0 && done == total ? raise(SIGKILL) : 0;
}

TEST(after_a_kill_during_a_save_the_newest_committed_step_is_resumed)
{
    make_steps(1, 1);
    struct trainer self = begin(0, 1);
    ckpt_manager *doomed =
        NEW_MANAGER(.keep_last = 1, .save = &CKPT_SAVE_OPTIONS(.progress = die_at_end));
    pid_t child = fork();
    if (child == 0)
        _exit(ckpt_manager_save(doomed, self.state, 2, NULL, 0));
    int how;
    CHECK(waitpid(child, &how, 0) == child && WIFSIGNALED(how));
    CHECK_INT(test_count_files("run/step-2/data-*"), 1);
    CHECK_OK(resume(&self));
    CHECK(self.resumed.step == 1 && !self.resumed.warning && vector_is(self.weights, COUNT, 1));
    train(&self, 2, 3);
    CHECK_INT(test_count_files("run/*"), 1);
    CHECK_OK(ckpt_manager_close(doomed));
    end(&self);
}

struct evaluation {
    struct trainer evaluator;
    atomic_bool stop;
    size_t rounds;
    ckpt__error error;
};

static void *evaluate(void *context)
{
    struct evaluation *evaluation = context;
    struct trainer *self = &evaluation->evaluator;
    do {
        int status = resume(self);
        if (status == CKPT_OK &&
            (self->resumed.skipped || !vector_is(self->weights, COUNT, (float)self->resumed.step)))
            status = ckpt_set_error(CKPT_ERR_STATE, "step %d is wrong", (int)self->resumed.step);
        ckpt__error_keep(&evaluation->error, status);
        evaluation->rounds++;
    } while (!evaluation->stop);
    return NULL;
}

TEST(an_evaluator_always_gets_a_whole_step_while_the_trainer_saves_and_prunes)
{
    struct trainer trainer = begin(CKPT_MANAGER_BACKGROUND, 1);
    struct evaluation evaluation = {.evaluator = begin(CKPT_MANAGER_READ_ONLY, 0)};
    pthread_t thread;
    make_steps(1, 1);
    CHECK(pthread_create(&thread, NULL, evaluate, &evaluation) == 0);
    train(&trainer, 2, 60);
    end(&trainer);
    evaluation.stop = true;
    pthread_join(thread, NULL);
    CHECK_OK(ckpt__error_raise(&evaluation.error));
    end(&evaluation.evaluator);
    CHECK_TEXT(steps_in(NULL).text, "60");
}

/* The trainer commits a step and prunes the one that has just been opened. */
static int restore_too_slowly(void *context, int64_t step, const char *path, ckpt_reader *reader,
                              ckpt_restore **report)
{
    (void)path;
    struct trainer *pair = context;
    if (step == 1)
        train(&pair[0], 2, 2);
    return ckpt_checkpoint_restore_from(pair[1].state, reader, NULL, report);
}

TEST(a_step_that_is_pruned_under_a_reader_is_not_damage)
{
    struct trainer pair[] = {begin(0, 1), begin(CKPT_MANAGER_READ_ONLY, 0)}, *reader = &pair[1];
    train(&pair[0], 1, 1);
    CHECK_OK(ckpt_manager_restore_with(reader->manager, CKPT_NO_STEP, restore_too_slowly, pair,
                                       &reader->resumed, NULL));
    CHECK(reader->resumed.step == 2 && reader->resumed.skipped == 0);
    CHECK(vector_is(reader->weights, COUNT, 2));
    end(&pair[0]);
    end(&pair[1]);
}
