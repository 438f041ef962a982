#include "../pins.h"

#include <ckpt/ckpt.h>

VALUE(CKPT_OPEN_TRAINING_STATE, 2);
