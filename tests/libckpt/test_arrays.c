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
