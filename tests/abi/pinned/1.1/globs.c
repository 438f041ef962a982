#include "../pins.h"

#include <ckpt/ckpt.h>

FUNCTION(ckpt_glob_matches, bool(const char *, const char *));
