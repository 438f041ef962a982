/* Whatever goes wrong on one rank, all ranks get one error, and nothing is half done. */
#include "support/job.h"
#include "support/state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* One rank of three does something that the others do not. */
struct oddity {
    uint32_t rank;
    ckpt_variable_spec usual, odd;
    const char *path; /* the odd rank's */
    bool restores;
};

static int act(job *self, void *context)
{
    const struct oddity *oddity = context;
    bool odd = self->rank == oddity->rank;
    ckpt_variable_spec spec = odd && oddity->odd.dtype ? oddity->odd : oddity->usual;
    const char *path = odd && oddity->path ? oddity->path : "saved";
    spec.struct_size = sizeof spec;
    spec.devices = spec.kind == CKPT_SHARDED ? self->devices : NULL;
    TRY(ckpt_checkpoint_create(self->state, "w", &spec, NULL));
    if (oddity->restores)
        return ckpt_checkpoint_restore(self->state, path, NULL, NULL);
    return ckpt_checkpoint_save(self->state, path, NULL);
}

struct trial {
    job_fn function;
    void *context;
};

/* A failure must leave the group in step. */
static int try_then_agree(ckpt_group *group, void *context)
{
    const struct trial *trial = context;
    int status = with_job(group, trial->function, trial->context);
    TRY(ckpt_group_agree(group, CKPT_OK));
    return status;
}

static void check_all_fail(job_fn function, void *context, int status, const char *words)
{
    test_ranks ranks = {.size = 3};
    size_t before = test_count_files("*") + test_count_files("*/*");
    CHECK_FAILS(test_run_ranks(&ranks, try_then_agree, &(struct trial){function, context}), status,
                words);
    for (uint32_t i = 1; i < ranks.size; i++) {
        CHECK_INT(ranks.statuses[i], status);
        CHECK_TEXT(ranks.messages[i], ranks.messages[0]);
    }
    CHECK_INT(test_count_files("*") + test_count_files("*/*"), before);
}

#define SPEC(of, type, ...)                                                                        \
    {                                                                                              \
        .kind = CKPT_##of, .dtype = CKPT_##type, .rank = 2, .shape = SHAPE(__VA_ARGS__)            \
    }

TEST(ranks_that_disagree_on_a_save_are_told_how)
{
    struct oddity oddity = {2, SPEC(SHARDED, INT32, 6, 4), .odd = SPEC(SHARDED, FLOAT32, 6, 4)};
    check_all_fail(act, &oddity, CKPT_ERR_CONFLICT,
                   "w: the ranks disagree on its dtype: int32 on rank 0, but float32 on rank 2");
    oddity.odd = (ckpt_variable_spec)SPEC(SHARDED, INT32, 6, 5);
    check_all_fail(act, &oddity, CKPT_ERR_CONFLICT,
                   "shape: [6, 4] on rank 0, but [6, 5] on rank 2");
    oddity.odd = (ckpt_variable_spec)SPEC(MIRRORED, INT32, 6, 4);
    check_all_fail(act, &oddity, CKPT_ERR_CONFLICT, "sharded on rank 0, but mirrored on rank 2");
    oddity.usual = (ckpt_variable_spec)SPEC(MIRRORED, INT32, 4, 6);
    check_all_fail(act, &oddity, CKPT_ERR_CONFLICT,
                   "shape: [4, 6] on rank 0, but [6, 4] on rank 2");
    oddity = (struct oddity){1, oddity.usual, .path = "elsewhere"};
    check_all_fail(act, &oddity, CKPT_ERR_CONFLICT, "/elsewhere on rank 1");
    oddity.path = "";
    check_all_fail(act, &oddity, CKPT_ERR_ARGUMENT, "rank 1: the path is empty");
}

TEST(ranks_that_disagree_on_a_restore_are_told_how)
{
    struct oddity oddity = {0, .usual = SPEC(MIRRORED, INT32, 6, 4)};
    CHECK_OK(on_ranks(2, act, &oddity));
    CHECK(rename("saved", "other") == 0);
    CHECK_OK(on_ranks(2, act, &oddity));
    oddity = (struct oddity){1, oddity.usual, .path = "other", .restores = true};
    check_all_fail(act, &oddity, CKPT_ERR_CONFLICT, "the ranks opened different checkpoints");
    oddity.path = "absent";
    check_all_fail(act, &oddity, CKPT_ERR_NOT_FOUND, "rank 1: ");
    oddity.path = NULL;
    oddity.odd = (ckpt_variable_spec)SPEC(MIRRORED, FLOAT32, 6, 4);
    check_all_fail(act, &oddity, CKPT_ERR_DTYPE, "rank 1: w: stored as int32");
    oddity.odd = (ckpt_variable_spec)SPEC(MIRRORED, INT32, 6, 5);
    check_all_fail(act, &oddity, CKPT_ERR_SHAPE, "rank 1: w: stored with shape [6, 4]");
    oddity.odd = (ckpt_variable_spec)SPEC(PER_REPLICA, INT32, 6, 4);
    check_all_fail(act, &oddity, CKPT_ERR_CONFLICT, "but per_replica with none on rank 1");
}

static int restore_own_file(job *self, void *unused)
{
    (void)unused;
    return ckpt_checkpoint_restore(self->state, self->rank ? "b/model.npy" : "a/model.npy", NULL,
                                   NULL);
}

TEST(files_of_one_name_in_two_folders_are_different_checkpoints)
{
    size_t size;
    char *bytes = test_read_file(TEST_DATA "/interchange/npy/v1.npy", &size);
    CHECK(mkdir("a", 0777) == 0 && mkdir("b", 0777) == 0);
    test_write_file("a/model.npy", bytes, size);
    test_write_file("b/model.npy", bytes, size);
    free(bytes);
    check_all_fail(restore_own_file, NULL, CKPT_ERR_CONFLICT, "b/model.npy");
}

/* Each rank's start, length and value, of a variable of six elements. */
typedef int64_t shards[3][3];

static int save_shards(job *self, void *context)
{
    const int64_t *mine = (*(shards *)context)[self->rank];
    ckpt_component shard = CKPT_COMPONENT(.rank = 1, .offset = &mine[0], .shape = &mine[1]);
    TRY(ckpt_checkpoint_create(self->state, "w",
                               &CKPT_VARIABLE_SPEC(.kind = CKPT_SHARDED, .dtype = CKPT_INT8,
                                                   .rank = 1, .shape = SHAPE(6),
                                                   .components = &shard, .component_count = 1,
                                                   .initializer = &CKPT_CONSTANT((double)mine[2])),
                               NULL));
    return ckpt_checkpoint_save(self->state, "saved", NULL);
}

TEST(shards_must_tile_and_their_copies_must_be_equal)
{
    check_all_fail(save_shards, &(shards){{0, 2}, {2, 1}, {4, 2}}, CKPT_ERR_SHAPE,
                   "w: the shards leave a gap: none holds element [3]");
    check_all_fail(save_shards, &(shards){{0, 2}, {2, 3}, {4, 2}}, CKPT_ERR_SHAPE,
                   "w: the shards overlap: 2 of them hold element [4]");
    check_all_fail(
        save_shards, &(shards){{3, 3, 1}, {0, 3, 1}, {3, 3, 2}}, CKPT_ERR_CONFLICT,
        "w: the copies of the shard at [3] differ between rank 0 (replica 0) and rank 2");
    int8_t values[6];
    CHECK_OK(on_ranks(3, save_shards, &(shards){{3, 3, 2}, {0, 3, 1}, {3, 3, 2}}));
    CHECK_INT(stored_variable("saved", "w").component_count, 2);
    read_stored("saved", "w", values, sizeof values);
    CHECK(memcmp(values, (int8_t[]){1, 1, 1, 2, 2, 2}, sizeof values) == 0);
}

/* Each rank takes itself for the only replica. */
static int use_own_lists(job *self, void *restoring)
{
    ckpt_devices *own;
    TRY(ckpt_devices_select(self->devices, &(size_t){self->rank}, 1, &own));
    int status = job_add_number(self, "w", CKPT_PER_REPLICA, own, (int32_t)self->rank);
    ckpt_devices_free(own);
    TRY(status);
    if (restoring)
        return ckpt_checkpoint_restore(self->state, "saved", NULL, NULL);
    return ckpt_checkpoint_save(self->state, "saved", NULL);
}

static int leave_one_out(job *self, void *unused)
{
    (void)unused;
    if (self->rank != 1)
        TRY(job_add_number(self, "w", CKPT_PER_REPLICA, self->devices, 0));
    return ckpt_checkpoint_save(self->state, "saved", NULL);
}

static int mix_lists(job *self, void *unused)
{
    (void)unused;
    TRY(job_add_number(self, "w", CKPT_PER_REPLICA, self->rank ? self->devices : self->local, 0));
    return ckpt_checkpoint_save(self->state, "saved", NULL);
}

TEST(no_replica_is_lost_to_device_lists_that_do_not_fit)
{
    check_all_fail(use_own_lists, NULL, CKPT_ERR_CONFLICT, "ranks 0 and 1 both have replica 0");
    check_all_fail(leave_one_out, NULL, CKPT_ERR_CONFLICT, "w: replica 1 is not saved");
    check_all_fail(mix_lists, NULL, CKPT_ERR_CONFLICT, "a local one on rank 0, but the group's");
    CHECK_OK(on_ranks(1, use_own_lists, NULL));
    check_all_fail(use_own_lists, "restoring", CKPT_ERR_CONFLICT, "different device lists");
}

static int save_while_others_restore(job *self, void *unused)
{
    (void)unused;
    if (self->rank == 2)
        return ckpt_checkpoint_save(self->state, "next", NULL);
    return ckpt_checkpoint_restore(self->state, "saved", NULL, NULL);
}

TEST(ranks_that_make_different_calls_find_out)
{
    CHECK_OK(on_ranks(1, use_own_lists, NULL));
    check_all_fail(save_while_others_restore, NULL, CKPT_ERR_CONFLICT,
                   "ranks 0 and 2 are not making the same calls");
}

static int read_device(void *lost, const int64_t *offset, const int64_t *shape, void *host)
{
    (void)offset;
    memset(host, 1, (size_t)*shape);
    return lost ? ckpt_set_error(CKPT_ERR_IO, "the device is lost") : CKPT_OK;
}

static int write_device(void *lost, const int64_t *offset, const int64_t *shape, const void *host)
{
    (void)offset, (void)shape, (void)host;
    return lost ? ckpt_set_error(CKPT_ERR_IO, "the device is lost") : CKPT_OK;
}

static int add_on_device(job *self, ckpt_kind kind, bool lost)
{
    ckpt_component component =
        CKPT_COMPONENT(.read = read_device, .write = write_device, .context = lost ? self : NULL);
    return ckpt_checkpoint_create(self->state, "w",
                                  &CKPT_VARIABLE_SPEC(.kind = kind, .dtype = CKPT_UINT8, .rank = 1,
                                                      .shape = SHAPE(8), .components = &component,
                                                      .component_count = 1),
                                  NULL);
}

/* The kind decides when the device is first read: to declare it, to compare it, or to write it. */
static int lose_a_device(job *self, void *context)
{
    const struct oddity *oddity = context;
    TRY(add_on_device(self, oddity->usual.kind, self->rank == oddity->rank));
    if (oddity->restores)
        return ckpt_checkpoint_restore(self->state, "saved", NULL, NULL);
    return ckpt_checkpoint_save(self->state, "saved",
                                &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE));
}

static int attach_nothing(job *self, void *unused)
{
    (void)unused;
    TRY(job_add_number(self, "w", CKPT_PER_REPLICA, NULL, 0));
    if (self->rank == 0) {
        FILE *file = fopen("vocabulary", "w");
        EXPECT(file && fclose(file) == 0);
        TRY(ckpt_checkpoint_attach_file(self->state, CKPT_ASSET, "words", "vocabulary"));
        EXPECT(unlink("vocabulary") == 0);
    }
    return ckpt_checkpoint_save(self->state, "next", NULL);
}

TEST(a_failure_at_any_stage_on_any_rank_leaves_the_path_as_it_was)
{
    static const ckpt_kind kinds[] = {CKPT_MIRRORED, CKPT_SHARDED, CKPT_PER_REPLICA};
    for (int exists = 0; exists < 2; exists++) {
        for (uint32_t i = 0; i < 9; i++)
            check_all_fail(lose_a_device, &(struct oddity){i % 3, .usual.kind = kinds[i / 3]},
                           CKPT_ERR_IO, "the device is lost");
        CHECK_OK(on_ranks(3, lose_a_device, &(struct oddity){3, .usual.kind = CKPT_PER_REPLICA}));
    }
    check_all_fail(act, &(struct oddity){0, .usual = SPEC(MIRRORED, INT8, 1, 1)}, CKPT_ERR_EXISTS,
                   "already exists");
    check_all_fail(attach_nothing, NULL, CKPT_ERR_NOT_FOUND, "vocabulary");
    for (uint32_t rank = 0; rank < 3; rank++)
        check_all_fail(lose_a_device,
                       &(struct oddity){rank, .usual.kind = CKPT_PER_REPLICA, .restores = true},
                       CKPT_ERR_IO, "the device is lost");
}
