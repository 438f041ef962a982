#include "libckpt/restore/restore.h"

int ckpt_restore_route(const ckpt_restore_options *options, ckpt_kind kind, size_t stored_count,
                       size_t replica_count, size_t replica, size_t *component)
{
    ckpt_restore_options given;
    CKPT_REQUIRE(component);
    CKPT_TRY(CKPT_IMPORT(ckpt_restore_options, &given, options));
    CKPT_TRY(ckpt__check_remap(&given));
    if (kind != CKPT_PER_REPLICA && kind != CKPT_MIRRORED)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "only per-replica and mirrored variables are routed");
    if (stored_count == 0 || replica >= replica_count)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "no route from %zu components to replica %zu of %zu",
                          stored_count, replica, replica_count);
    ckpt__entry stored = {
        .kind = kind, .diverged = kind == CKPT_MIRRORED, .layout = {.count = stored_count}};
    ckpt__match match = {&stored,
                         CKPT__VALUE,
                         {kind, CKPT_AGGREGATE_NONE, replica_count},
                         {given.remap, given.remap_list, given.remap_count}};
    CKPT_TRY(ckpt__plan_check(&match));
    ckpt__route route = ckpt__plan_route(&match, replica);
    *component = route.action == CKPT__FILL ? route.component : stored_count;
    return CKPT_OK;
}
