#include "managed.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum {
    BACKBONE = 950000,
    HEAD = 50000,
    BACKBONE_BYTES = BACKBONE * sizeof(float)
};

struct tuning {
    ckpt_manager *manager;
    ckpt_checkpoint *state;
    float *backbone, *head;
};

static struct tuning begin(uint32_t flags, uint32_t keep, int32_t compression)
{
    struct tuning self = {
        .manager = NEW_MANAGER(.flags = flags | CKPT_MANAGER_LINK_UNCHANGED, .keep_last = keep,
                               .save = &CKPT_SAVE_OPTIONS(.compression = compression)),
        .state = new_counter()};
    self.backbone = add_vector(self.state, "backbone", BACKBONE);
    self.head = add_vector(self.state, "head", HEAD);
    fill_vector(self.backbone, BACKBONE, 7);
    return self;
}

static void end(struct tuning *self)
{
    CHECK_OK(ckpt_manager_close(self->manager));
    ckpt_checkpoint_free(self->state);
}

static void verify(const char *path)
{
    ckpt_reader *reader;
    CHECK_OK(ckpt_reader_open(path, 0, &reader));
    CHECK_OK(ckpt_reader_verify(reader, NULL));
    ckpt_reader_free(reader);
}

/* Changes the head, saves, and checks all that was stored. */
static ckpt_save_stats tune(struct tuning *self, int64_t step)
{
    ckpt_save_stats stats = CKPT_SAVE_STATS();
    char path[32];
    fill_vector(self->head, HEAD, (float)step);
    save_counter(self->manager, self->state, step);
    ckpt_manager_wait_taken(self->manager);
    memset(self->head, 0, HEAD * sizeof(float));
    CHECK_OK(ckpt_manager_wait(self->manager));
    CHECK_OK(ckpt_manager_stats(self->manager, &stats));
    snprintf(path, sizeof path, "run/step-%d", (int)step);
    verify(path);
    CHECK(stored_vector_is(path, "head", HEAD, (float)step));
    CHECK(stored_vector_is(path, "backbone", BACKBONE, *self->backbone));
    return stats;
}

TEST(from_the_third_save_a_frozen_backbone_is_not_written_even_after_a_restart)
{
    for (uint32_t flags = 0; flags <= CKPT_MANAGER_LIVE; flags++) {
        test_remove_tree("run");
        struct tuning self = begin(flags, 1, CKPT_COMPRESS_NONE);
        uint64_t first = tune(&self, 1).stored_bytes;
        CHECK_INT(tune(&self, 2).linked_bytes, 0);
        for (int64_t step = 3; step <= 5; step++) {
            ckpt_save_stats stats = tune(&self, step);
            CHECK(stats.stored_bytes <= first * 7 / 100 && stats.linked_bytes >= BACKBONE_BYTES);
            end(&self);
            self = begin(flags, 1, CKPT_COMPRESS_NONE);
        }
        CHECK_TEXT(steps_in(NULL).text, "5");
        end(&self);
    }
}

TEST(a_step_with_shared_files_is_whole_when_copied_away)
{
    struct tuning self = begin(0, 0, CKPT_COMPRESS_FAST);
    struct stat about;
    for (int64_t step = 1; step <= 4; step++)
        tune(&self, step);
    end(&self);
    CHECK(stat(test_find_file("run/step-3/data-*-00000.h5"), &about) == 0 && about.st_nlink == 3);
    CHECK(system("cp -r run/step-3 copy") == 0);
    test_remove_tree("run");
    verify("copy");
    CHECK(stored_vector_is("copy", "backbone", BACKBONE, 7));
}

TEST(a_scalar_that_changes_now_and_then_does_not_cost_the_backbone)
{
    struct tuning self = begin(0, 2, CKPT_COMPRESS_NONE);
    float *epoch = add_vector(self.state, "epoch", 1);
    add_vector(self.state, "bias", 20000);
    for (int step = 1; step <= 9; step++) {
        *epoch += step % 4 == 0 ? 1 : 0;
        CHECK(tune(&self, step).linked_bytes >= BACKBONE_BYTES + 80000 || step < 3);
    }
    CHECK(stored_vector_is("run/step-8", "epoch", 1, 2));
    end(&self);
}

TEST(one_changed_value_is_written)
{
    struct tuning self = begin(0, 0, CKPT_COMPRESS_FAST);
    for (int64_t step = 1; step <= 3; step++)
        tune(&self, step);
    self.backbone[BACKBONE - 1] = -1;
    save_counter(self.manager, self.state, 4);
    self.backbone[BACKBONE - 1] = 0;
    read_stored("run/step-4", "backbone", self.backbone, BACKBONE_BYTES);
    CHECK(self.backbone[BACKBONE - 1] == -1);
    end(&self);
}

static uint64_t linked_after_adding(struct tuning *self, int64_t step, const char *name,
                                    ckpt_variable_spec spec)
{
    add_variable(self->state, name, 1, spec);
    return tune(self, step).linked_bytes;
}

TEST(equal_bytes_under_another_dtype_shape_or_path_are_written)
{
    const ckpt_variable_spec specs[] = {{.dtype = CKPT_INT32, .rank = 2, .shape = SHAPE(2, 3)},
                                        {.dtype = CKPT_UINT32, .rank = 2, .shape = SHAPE(2, 3)},
                                        {.dtype = CKPT_UINT32, .rank = 2, .shape = SHAPE(3, 2)}};
    struct tuning self = begin(0, 1, CKPT_COMPRESS_FAST);
    tune(&self, 1);
    tune(&self, 2);
    uint64_t backbone = tune(&self, 3).linked_bytes;
    int64_t step = 4;
    for (size_t i = 0; i < 3; i++) {
        if (i > 0)
            CHECK_OK(ckpt_checkpoint_untrack(self.state, "zeros"));
        CHECK_INT(linked_after_adding(&self, step++, "zeros", specs[i]), backbone);
        tune(&self, step++);
        CHECK(tune(&self, step++).linked_bytes > backbone);
    }
    /* With this beside it, the name can no longer be the path of a dataset. */
    CHECK_INT(linked_after_adding(&self, step, "zeros/child", *specs), backbone);
    end(&self);
}

TEST(a_file_is_not_shared_if_it_holds_a_variable_that_is_gone)
{
    struct tuning self = begin(0, 1, CKPT_COMPRESS_FAST);
    add_vector(self.state, "secret", BACKBONE);
    tune(&self, 1);
    tune(&self, 2);
    CHECK_OK(ckpt_checkpoint_untrack(self.state, "secret"));
    CHECK_INT(tune(&self, 3).linked_bytes, 0);
    CHECK(tune(&self, 4).linked_bytes > 0);
    end(&self);
}

TEST(variables_that_freeze_one_by_one_do_not_each_keep_a_file)
{
    struct tuning self = begin(0, 1, CKPT_COMPRESS_NONE);
    for (int step = 1; step <= 30; step++) {
        char name[16];
        snprintf(name, sizeof name, "%d", step);
        add_vector(self.state, name, 1);
        tune(&self, step);
        CHECK(test_count_files("run/*/data-*") <= 20);
    }
    end(&self);
}

TEST(a_save_without_compression_shares_no_compressed_file)
{
    struct tuning self = begin(0, 1, CKPT_COMPRESS_FAST);
    tune(&self, 1);
    tune(&self, 2);
    end(&self);
    self = begin(0, 1, CKPT_COMPRESS_NONE);
    CHECK_INT(tune(&self, 3).linked_bytes, 0);
    end(&self);
}

TEST(after_damage_nothing_is_shared_until_all_has_been_written_again)
{
    struct tuning self = begin(0, 0, CKPT_COMPRESS_NONE);
    ckpt_resumed resumed = CKPT_RESUMED();
    for (int64_t step = 1; step <= 3; step++)
        tune(&self, step);
    CHECK_OK(damage_data("run/step-3", "backbone"));
    CHECK_FAILS(ckpt_manager_restore(self.manager, self.state, 3, NULL, NULL), CKPT_ERR_DAMAGED,
                "backbone");
    fill_vector(self.backbone, BACKBONE, 7);
    CHECK_INT(tune(&self, 4).linked_bytes, 0);

    CHECK_OK(ckpt_manager_delete(self.manager, 4));
    CHECK_OK(ckpt_manager_restore_latest(self.manager, self.state, NULL, &resumed, NULL));
    CHECK(resumed.step == 1 && resumed.skipped == 2);
    CHECK_INT(tune(&self, 2).linked_bytes, 0);
    tune(&self, 3);
    CHECK(tune(&self, 4).linked_bytes > 0);

    CHECK(remove(test_find_file("run/step-4/data-*-00000.h5")) == 0);
    CHECK_INT(tune(&self, 5).linked_bytes, 0);
    end(&self);
}

static int remove_backbone(void *removed, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    if (!*(bool *)removed)
        *(bool *)removed = system("rm -f run/step-3/data-*-00000.h5") == 0;
    return 0;
}

TEST(where_a_link_fails_the_values_are_written)
{
    struct tuning self = begin(0, 0, CKPT_COMPRESS_FAST);
    bool removed = false;
    for (int64_t step = 1; step <= 3; step++)
        tune(&self, step);
    CHECK_OK(ckpt_manager_close(self.manager));
    self.manager = NEW_MANAGER(.flags = CKPT_MANAGER_LINK_UNCHANGED | CKPT_MANAGER_LIVE,
                               .save = &CKPT_SAVE_OPTIONS(.progress = remove_backbone,
                                                          .progress_context = &removed));
    CHECK(tune(&self, 4).linked_bytes == 0 && removed);
    end(&self);
}
