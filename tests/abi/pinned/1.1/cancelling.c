#include "../pins.h"

#include <ckpt/ckpt.h>

CALLBACK(ckpt_cancel_fn, int (*)(void *));
FUNCTION(ckpt_set_cancel_check, void(int (*)(void *), void *));
