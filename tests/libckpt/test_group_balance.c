/* Equal copies are written once, and the ranks share the work. */
#include "support/job.h"
#include "support/state.h"

#include <stdio.h>

struct model {
    size_t count;
    uint32_t rank;
    const int64_t *shapes; /* one after another */
    uint32_t shards;       /* if set, each rank holds one of so many, and not all */
    bool restores;
    uint64_t written[TEST_MAX_RANKS];
};

static int64_t elements_of(const ckpt_component *component)
{
    int64_t count = 1;
    for (size_t i = 0; i < component->rank; i++)
        count *= component->shape[i];
    return count;
}

static int add_weight(job *self, const struct model *model, size_t index)
{
    char name[32];
    snprintf(name, sizeof name, "layer/%zu", index);
    ckpt_variable_spec spec =
        CKPT_VARIABLE_SPEC(.kind = CKPT_MIRRORED, .dtype = CKPT_INT32, .rank = model->rank,
                           .shape = model->shapes + index * model->rank);
    int64_t length = model->shards ? *spec.shape / model->shards : 0;
    int64_t start = model->shards ? self->rank % model->shards * length : 0;
    ckpt_component shard = CKPT_COMPONENT(.rank = 1, .offset = &start, .shape = &length);
    if (model->shards) {
        spec.kind = CKPT_SHARDED;
        spec.components = &shard;
        spec.component_count = 1;
    }
    return ckpt_checkpoint_create(self->state, name, &spec, NULL);
}

/* Numbers the elements, or else checks that they are numbered. */
static int number(job *self, size_t index, bool checks)
{
    ckpt_component part = CKPT_COMPONENT();
    const char *name = ckpt_checkpoint_name(self->state, index);
    TRY(ckpt_variable_component(ckpt_checkpoint_find(self->state, name), 0, &part));
    int32_t *values = part.data, first = (int32_t)(*part.offset + (int64_t)index);
    for (int64_t i = 0, count = elements_of(&part); i < count; i++) {
        EXPECT(!checks || values[i] == first + i);
        values[i] = first + (int32_t)i;
    }
    return CKPT_OK;
}

static int save_or_restore(job *self, void *context)
{
    struct model *model = context;
    for (size_t i = 0; i < model->count; i++)
        TRY(add_weight(self, model, i));
    if (model->restores)
        TRY(ckpt_checkpoint_restore(self->state, "saved", NULL, NULL));
    for (size_t i = 0; i < model->count; i++)
        TRY(number(self, i, model->restores));
    ckpt_save_stats stats = CKPT_SAVE_STATS();
    if (!model->restores)
        TRY(ckpt_checkpoint_save(
            self->state, "saved",
            &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE, .stats = &stats)));
    model->written[self->rank] = stats.bytes;
    return CKPT_OK;
}

static void check_shares(struct model model, uint32_t ranks)
{
    uint64_t total = 0, written = 0;
    for (size_t i = 0; i < model.count; i++)
        total += 4 * (uint64_t)elements_of(&(ckpt_component){
                         .rank = model.rank, .shape = model.shapes + i * model.rank});
    CHECK_OK(on_ranks(ranks, save_or_restore, &model));
    for (uint32_t i = 0; i < ranks; i++) {
        CHECK(5 * model.written[i] * ranks <= 6 * total);
        written += model.written[i];
    }
    CHECK_INT(written, total);
    model.restores = true;
    CHECK_OK(on_ranks(2, save_or_restore, &model));
}

TEST(many_variables_are_dealt_out_whole)
{
    int64_t lengths[60];
    for (int i = 0; i < 60; i++)
        lengths[i] = 2000 + 500 * (i * 7 % 23);
    for (uint32_t ranks = 2; ranks <= 8; ranks += 3) {
        check_shares((struct model){.count = 60, .rank = 1, .shapes = lengths}, ranks);
        CHECK(!stored_variable("saved", "layer/3").tiled);
    }
}

TEST(one_huge_variable_is_cut_between_the_ranks)
{
    for (uint32_t ranks = 2; ranks <= 7; ranks++) {
        check_shares((struct model){.count = 1, .rank = 2, .shapes = SHAPE(1001, 777)}, ranks);
        ckpt_stored_variable stored = stored_variable("saved", "layer/0");
        CHECK(stored.kind == CKPT_MIRRORED && stored.tiled && stored.replica_count == ranks);
    }
}

TEST(a_variable_is_cut_finely_however_short_its_axes)
{
    check_shares((struct model){.count = 1, .rank = 2, .shapes = SHAPE(3, 250000)}, 4);
    check_shares((struct model){.count = 1, .rank = 8, .shapes = SHAPE(5, 5, 1, 5, 5, 5, 5, 50)},
                 4);
    check_shares((struct model){.count = 1, .rank = 8, .shapes = SHAPE(5, 5, 5, 5, 5, 5, 5, 5)}, 4);
}

TEST(an_embedding_among_small_variables_does_not_burden_one_rank)
{
    check_shares((struct model){.count = 5, .rank = 1, .shapes = SHAPE(9, 700000, 0, 30000, 90000)},
                 5);
}

TEST(the_holders_of_a_shard_take_turns)
{
    int64_t lengths[24];
    for (int i = 0; i < 24; i++)
        lengths[i] = 4000 + 1000 * (i % 5);
    check_shares((struct model){.count = 24, .rank = 1, .shapes = lengths, .shards = 2}, 6);
}

static int carry_forward(job *self, void *unused)
{
    (void)unused;
    TRY(ckpt_checkpoint_restore(self->state, "cut", NULL, NULL));
    return ckpt_checkpoint_save(self->state, "saved", NULL);
}

TEST(a_variable_that_was_cut_can_be_carried_forward)
{
    struct model model = {.count = 1, .rank = 2, .shapes = SHAPE(512, 512)};
    CHECK_OK(on_ranks(4, save_or_restore, &model));
    CHECK(rename("saved", "cut") == 0);
    CHECK_OK(on_ranks(3, carry_forward, NULL));
    CHECK_INT(test_count_files("saved/*.h5"), 3);
    model.restores = true;
    CHECK_OK(on_ranks(2, save_or_restore, &model));
}

struct traffic {
    bool restores;
    _Atomic uint64_t bytes;
};

static int move_small_tables(job *self, void *context)
{
    struct traffic *traffic = context;
    ckpt_restore *report;
    for (const char *const *name = (const char *[]){"a", "b", "c", NULL}; *name; name++)
        TRY(ckpt_checkpoint_create(self->state, *name,
                                   &CKPT_VARIABLE_SPEC(.kind = CKPT_SHARDED, .dtype = CKPT_FLOAT32,
                                                       .rank = 2, .shape = SHAPE(1000, 1024),
                                                       .devices = self->devices),
                                   NULL));
    if (!traffic->restores)
        return ckpt_checkpoint_save(self->state, "saved",
                                    &CKPT_SAVE_OPTIONS(.compression = CKPT_COMPRESS_NONE));
    TRY(ckpt_checkpoint_restore(self->state, "saved", NULL, &report));
    traffic->bytes += ckpt_restore_bytes_read(report);
    ckpt_restore_free(report);
    return CKPT_OK;
}

TEST(ranks_read_little_more_than_their_rows_even_of_small_tensors)
{
    struct traffic traffic = {.restores = true};
    uint64_t size = 3 * 1000 * 1024 * sizeof(float);
    CHECK_OK(on_ranks(4, move_small_tables, &(struct traffic){0}));
    CHECK_OK(on_ranks(3, move_small_tables, &traffic));
    CHECK(traffic.bytes >= size && 10 * traffic.bytes <= 11 * size);
}
