#include "../pins.h"

#include <ckpt/ckpt.h>

FUNCTION(ckpt_set_cancel_check, void(int (*)(void *), void *));
