#pragma once

#include <stdint.h>

/* About how many more bytes this process can use before the system or its control group runs out.
 */
uint64_t ckpt__memory_headroom(void);
