#include "../pins.h"

#include <ckpt/ckpt.h>

FUNCTION(ckpt_leftovers_measure, int(const char *, uint64_t *, uint64_t *));
