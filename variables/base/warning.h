/* For a call that succeeds, but may not have done what its caller meant. */
#pragma once

#include <ckpt/status.h>

/* Queues a warning for ckpt_take_warning(), unless the same one is waiting. It should name its path
 * and the remedy. Any thread may call this, and it leaves the thread's error message alone. */
void ckpt__warn(ckpt_warning_kind kind, const char *format, ...) CKPT_PRINTF(2, 3);
