#include "../pins.h"

#include <ckpt/ckpt.h>

VALUE(CKPT_STEP_OTHER_RUN, 8);
FUNCTION(ckpt_steps_unfinished, const char *(const ckpt_steps *, size_t));
