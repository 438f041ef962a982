/* This file is in libckpt_run too, so it sees variables only through the public API. */
#include "libckpt/model/weight.h"

int ckpt__weight_find(const ckpt__port *weight, ckpt_checkpoint *variables, ckpt_variable **out)
{
    if (!(*out = ckpt_checkpoint_find(variables, weight->variable)))
        return ckpt__fail(CKPT_ERR_NOT_FOUND, "its variable '%s' is missing", weight->variable);
    bool any_shape = ckpt_variable_kind(*out) == CKPT_PER_REPLICA;
    return ckpt__weight_check(weight, ckpt_variable_dtype(*out), ckpt_variable_rank(*out),
                              any_shape ? NULL : ckpt_variable_shape(*out));
}
