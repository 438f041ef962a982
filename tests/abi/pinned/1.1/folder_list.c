#include "../pins.h"

#include <ckpt/ckpt.h>

CALLBACK(ckpt_name_fn, int (*)(void *, const char *));
FUNCTION(ckpt_folder_list, int(const char *, ckpt_name_fn, void *));
