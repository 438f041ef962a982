#include "../pins.h"

#include <ckpt/ckpt.h>

ENUM(ckpt_warning_kind);
VALUE(CKPT_WARNING_NONE, 0);
VALUE(CKPT_WARNING_SAVE, 1);
VALUE(CKPT_WARNING_RESTORE, 2);
FUNCTION(ckpt_take_warning, ckpt_warning_kind(char *, size_t));
