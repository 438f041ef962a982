#include "../pins.h"

#include <ckpt/ckpt.h>

FUNCTION(ckpt_reader_base, const char *(const ckpt_reader *));
FUNCTION(ckpt_reader_set_base, int(ckpt_reader *, const char *));
FIELD(ckpt_save_options, 48, base, const char *);
FIELD(ckpt_step_info, 88, base, const char *);
FIELD(ckpt_manager_options, 96, full_every, uint32_t);
FIELD(ckpt_manager_options, 100, keep_base, ckpt_keep_base);
FIELD(ckpt_manager_options, 104, keep_base_folder, const char *);
ENUM(ckpt_keep_base);
VALUE(CKPT_KEEP_BASE_IF_REMOTE, 0);
VALUE(CKPT_KEEP_BASE_ALWAYS, 1);
VALUE(CKPT_KEEP_BASE_NEVER, 2);
