#include "../pins.h"

#include <ckpt/ckpt.h>

FUNCTION(ckpt_checkpoint_track_array, int(ckpt_checkpoint *, const char *, ckpt_dtype, uint32_t,
                                          const int64_t *, void *, size_t));
FUNCTION(ckpt_checkpoint_follow_scope, int(ckpt_checkpoint *, ckpt_scope *));
FUNCTION(ckpt_variable_assign_packed, int(ckpt_variable *, const ckpt_variable *));
