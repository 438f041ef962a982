/* Reading a folder's steps, while another process may be adding and deleting them. */
#pragma once

#include "libckpt/manager/steps.h"

/* Lists an absolute folder. A whole step whose manifest is the same file as in `earlier`, which may
 * be NULL, is not read again, unless its number is `afresh`. */
int ckpt__steps_read(const char *folder, const ckpt_steps *earlier, int64_t afresh,
                     ckpt_steps **out);
