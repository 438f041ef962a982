#include "../pins.h"

#include <ckpt/ckpt.h>

FUNCTION(ckpt_restore_route,
         int(const ckpt_restore_options *, ckpt_kind, size_t, size_t, size_t, size_t *));
