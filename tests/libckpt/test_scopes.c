#include "support/state.h"

#include <string.h>

/* Each replica asks for `*context` plus its number. */
static int make_weights(void *context, size_t replica)
{
    ckpt_variable *variable;
    int status = ckpt_variable_new(
        &CKPT_VARIABLE_SPEC(.kind = CKPT_PER_REPLICA, .dtype = CKPT_FLOAT32, .name = "w",
                            .initializer = &CKPT_CONSTANT(*(double *)context + (double)replica)),
        &variable);
    ckpt_variable_free(variable);
    return status;
}

static int make_in(ckpt_scope *scope, size_t replicas, double first)
{
    ckpt_devices *devices;
    CHECK_OK(ckpt_devices_cpu(replicas, &devices));
    CHECK_OK(ckpt_scope_enter(scope, "dense"));
    int status = ckpt_replicas_run(devices, make_weights, &first, NULL);
    CHECK_OK(ckpt_scope_leave());
    ckpt_devices_free(devices);
    return status;
}

TEST(variables_made_later_in_a_followed_scope_are_saved_and_restored)
{
    ckpt_scope *scope;
    ckpt_checkpoint *state = new_state();
    CHECK_OK(ckpt_scope_new(NULL, &scope));
    CHECK_OK(make_in(scope, 2, 1));
    CHECK_OK(ckpt_checkpoint_follow_scope(state, scope));
    CHECK_OK(make_in(scope, 2, 5));
    CHECK_OK(ckpt_checkpoint_save(state, "saved", NULL));
    ckpt_checkpoint_free(state);
    CHECK_OK(make_in(scope, 2, 0));
    ckpt_scope_free(scope);

    state = new_state();
    CHECK_OK(ckpt_scope_new(NULL, &scope));
    CHECK_OK(ckpt_checkpoint_follow_scope(state, scope));
    CHECK_OK(ckpt_checkpoint_restore(state, "saved", NULL, NULL));
    CHECK_OK(make_in(scope, 2, 100));
    CHECK_OK(make_in(scope, 3, 100));
    ckpt_scope_free(scope);
    CHECK(holds(ckpt_checkpoint_find(state, "dense/w"), FLOATS(1, 2)));
    CHECK(holds(ckpt_checkpoint_find(state, "dense/w_1"), FLOATS(5, 6, 102)));
    ckpt_checkpoint_free(state);
}

TEST(a_variable_that_cannot_be_tracked_is_not_made)
{
    ckpt_scope *scope;
    ckpt_checkpoint *state = new_state();
    add_scalars(state, "dense/w", CKPT_PLAIN, CKPT_AGGREGATE_NONE, FLOATS(1));
    CHECK_OK(ckpt_scope_new(NULL, &scope));
    CHECK_OK(ckpt_checkpoint_follow_scope(state, scope));
    CHECK_FAILS(make_in(scope, 2, 0), CKPT_ERR_EXISTS, "dense/w");
    CHECK_INT(ckpt_scope_count(scope, CKPT_LIST_ALL), 0);
    ckpt_scope_free(scope);
    ckpt_checkpoint_free(state);
}

TEST(tracking_an_empty_scope_points_to_following_it)
{
    char text[256];
    ckpt_scope *scope;
    ckpt_checkpoint *state = new_state();
    while (ckpt_take_warning(text, sizeof text))
        continue;
    CHECK_OK(ckpt_scope_new(NULL, &scope));
    CHECK_OK(ckpt_checkpoint_track_scope(state, scope));
    CHECK_INT(ckpt_take_warning(text, sizeof text), CKPT_WARNING_SAVE);
    CHECK(strstr(text, "ckpt_checkpoint_follow_scope"));
    ckpt_scope_free(scope);
    ckpt_checkpoint_free(state);
}
