#include "support/state.h"

static size_t route(ckpt_remap remap, ckpt_kind kind, size_t stored, size_t count, size_t replica)
{
    size_t component;
    CHECK_OK(ckpt_restore_route(&CKPT_RESTORE_OPTIONS(.remap = remap), kind, stored, count, replica,
                                &component));
    return component;
}

TEST(a_route_is_that_of_a_variables_components)
{
    CHECK_INT(route(CKPT_REMAP_DEFAULT, CKPT_PER_REPLICA, 2, 4, 1), 1);
    CHECK_INT(route(CKPT_REMAP_DEFAULT, CKPT_PER_REPLICA, 2, 4, 3), 2);
    CHECK_INT(route(CKPT_REMAP_DEFAULT, CKPT_MIRRORED, 2, 4, 1), 0);
    CHECK_INT(route(CKPT_REMAP_CYCLE, CKPT_MIRRORED, 2, 4, 3), 1);
    CHECK_INT(route(CKPT_REMAP_FIRST, CKPT_PER_REPLICA, 2, 4, 1), 0);
    CHECK_INT(route(CKPT_REMAP_FIRST, CKPT_MIRRORED, 4, 4, 3), 3);
}

TEST(a_route_follows_a_list_that_fits)
{
    ckpt_restore_options options = CKPT_RESTORE_OPTIONS(.remap = CKPT_REMAP_LIST, .remap_count = 2,
                                                        .remap_list = (uint32_t[]){2, 0});
    size_t component;
    CHECK_OK(ckpt_restore_route(&options, CKPT_PER_REPLICA, 3, 2, 0, &component));
    CHECK_INT(component, 2);
    CHECK_FAILS(ckpt_restore_route(&options, CKPT_PER_REPLICA, 3, 4, 3, &component),
                CKPT_ERR_ARGUMENT, "2 entries for 4 replicas");
    CHECK_FAILS(ckpt_restore_route(NULL, CKPT_PER_REPLICA, 3, 2, 2, &component), CKPT_ERR_ARGUMENT,
                "replica 2 of 2");
    CHECK_FAILS(ckpt_restore_route(NULL, CKPT_SHARDED, 3, 2, 0, &component), CKPT_ERR_ARGUMENT,
                "only per-replica");
}
