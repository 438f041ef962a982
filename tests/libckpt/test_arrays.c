#include "support/state.h"

#include <string.h>

TEST(arrays_come_back_into_the_callers_memory)
{
    float weights[2][3] = {{1, 2, 3}, {4, 5, 6}};
    int64_t step = 7;
    ckpt_checkpoint *state = new_state();
    CHECK_OK(ckpt_checkpoint_track_array(state, "weights", CKPT_FLOAT32, 2, SHAPE(2, 3), weights,
                                         sizeof weights));
    CHECK_OK(ckpt_checkpoint_track_array(state, "step", CKPT_INT64, 0, NULL, &step, sizeof step));
    CHECK_OK(ckpt_checkpoint_track_array(state, "empty", CKPT_INT8, 1, SHAPE(0), NULL, 0));
    step = 8;
    CHECK_OK(ckpt_checkpoint_save(state, "saved", NULL));
    memset(weights, 0, sizeof weights);
    step = 0;
    CHECK_OK(ckpt_checkpoint_restore(state, "saved",
                                     &CKPT_RESTORE_OPTIONS(.flags = CKPT_RESTORE_STRICT), NULL));
    ckpt_checkpoint_free(state);
    CHECK(weights[0][0] == 1 && weights[1][2] == 6);
    CHECK_INT(step, 8);

    step = 0;
    state = new_state();
    CHECK_OK(ckpt_checkpoint_restore(state, "saved", NULL, NULL));
    CHECK_OK(ckpt_checkpoint_track_array(state, "step", CKPT_INT64, 0, NULL, &step, sizeof step));
    CHECK_INT(step, 8);
    ckpt_checkpoint_free(state);
}

TEST(an_array_of_another_size_than_its_shape_is_refused)
{
    float w[6] = {0};
    ckpt_checkpoint *state = new_state();
    CHECK_FAILS(ckpt_checkpoint_track_array(state, "w", CKPT_FLOAT32, 0, SHAPE(6), w, sizeof w),
                CKPT_ERR_SHAPE, "w: float32 [] takes 4 bytes, but the array has 24");
    CHECK_FAILS(ckpt_checkpoint_track_array(state, "w", CKPT_FLOAT64, 1, SHAPE(6), w, sizeof w),
                CKPT_ERR_SHAPE, "takes 48 bytes");
    CHECK_FAILS(ckpt_checkpoint_track_array(state, "w", CKPT_FLOAT32, 1, SHAPE(6), w, 6),
                CKPT_ERR_SHAPE, "the array has 6");
    CHECK_FAILS(ckpt_checkpoint_track_array(state, "w", CKPT_FLOAT32, 1, SHAPE(6), NULL, sizeof w),
                CKPT_ERR_ARGUMENT, "w: the array's `data` is NULL");
    CHECK_FAILS(ckpt_checkpoint_track_array(state, "w", CKPT_FLOAT32, 1, NULL, w, sizeof w),
                CKPT_ERR_ARGUMENT, "w: ");
    CHECK_INT(ckpt_checkpoint_count(state), 0);
    ckpt_checkpoint_free(state);
}

TEST(a_restore_or_a_read_into_overlapping_strides_changes_nothing)
{
    int32_t saved[6] = {1, 2, 3, 4, 5, 6}, memory[6] = {0};
    const int64_t shape[] = {2, 3}, strides[] = {3, 1};
    ckpt_checkpoint *state = new_state();
    CHECK_OK(ckpt_checkpoint_track_array(state, "w", CKPT_INT32, 2, shape, saved, sizeof saved));
    CHECK_OK(ckpt_checkpoint_save(state, "saved", NULL));
    CHECK_OK(ckpt_checkpoint_untrack(state, "w"));

    ckpt_variable_spec spec =
        CKPT_VARIABLE_SPEC(.dtype = CKPT_INT32, .rank = 2, .shape = shape, .component_count = 1,
                           .components = &CKPT_COMPONENT(.data = memory, .strides = strides));
    const char *words =
        "w: int32 [2, 3] cannot be written: its strides [3, 1] make elements overlap";
    CHECK_OK(ckpt_checkpoint_create(state, "w", &spec, NULL));
    CHECK_FAILS(ckpt_checkpoint_restore(state, "saved", NULL, NULL), CKPT_ERR_ARGUMENT, words);
    CHECK_OK(ckpt_checkpoint_untrack(state, "w"));
    CHECK_OK(ckpt_checkpoint_restore(state, "saved", NULL, NULL));
    CHECK_FAILS(ckpt_checkpoint_create(state, "w", &spec, NULL), CKPT_ERR_ARGUMENT, words);
    ckpt_checkpoint_free(state);

    ckpt_reader *reader;
    CHECK_OK(ckpt_reader_open("saved", 0, &reader));
    CHECK_FAILS(ckpt_reader_read(reader, 0, CKPT_VALUE, &CKPT_READ_OPTIONS(.strides = strides),
                                 memory, sizeof memory),
                CKPT_ERR_ARGUMENT, words);
    ckpt_reader_free(reader);
    CHECK(memcmp(memory, (int32_t[6]){0}, sizeof memory) == 0);
}

static int bare_read(void *context, const int64_t *offset, const int64_t *shape, void *host)
{
    (void)context, (void)offset, (void)shape, (void)host;
    return -1;
}

static int bare_write(void *context, const int64_t *offset, const int64_t *shape, const void *host)
{
    return bare_read(context, offset, shape, (void *)host);
}

TEST(saves_and_restores_keep_the_last_error_and_never_reuse_it)
{
    ckpt_checkpoint *state = new_state();
    add_scalars(state, "w", CKPT_PLAIN, CKPT_AGGREGATE_NONE, FLOATS(1));
    CHECK_FAILS(ckpt_checkpoint_restore(state, "absent", NULL, NULL), CKPT_ERR_NOT_FOUND, "absent");
    int system = ckpt_last_errno();
    CHECK_OK(ckpt_checkpoint_save(state, "saved", NULL));
    CHECK_OK(ckpt_checkpoint_restore(state, "saved", NULL, NULL));
    CHECK_OK(ckpt_checkpoint_untrack(state, "w"));
    CHECK(test_error_has("absent"));
    CHECK_INT(ckpt_last_errno(), system);
    ckpt_checkpoint_free(state);

    state = new_state();
    add_variable(state, "w", 1,
                 (ckpt_variable_spec){.dtype = CKPT_FLOAT32,
                                      .component_count = 1,
                                      .components =
                                          &CKPT_COMPONENT(.read = bare_read, .write = bare_write)});
    CHECK_FAILS(ckpt_checkpoint_save(state, "other", NULL), -1, "w: the read callback returned -1");
    CHECK_FAILS(ckpt_checkpoint_restore(state, "saved", NULL, NULL), -1,
                "w: the write callback returned -1");
    CHECK_INT(ckpt_last_errno(), 0);
    ckpt_checkpoint_free(state);
}
