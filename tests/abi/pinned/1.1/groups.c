#include "../pins.h"

#include <ckpt/ckpt.h>

FUNCTION(ckpt_group_agree_on, int(ckpt_group *, int, const char *));
