#include "../pins.h"

#include <ckpt/ckpt.h>

FUNCTION(ckpt_checkpoint_track_array, int(ckpt_checkpoint *, const char *, ckpt_dtype, uint32_t,
                                          const int64_t *, void *, size_t));
