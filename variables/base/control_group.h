/* What Linux's control groups, of either version, allow this process.
 *
 * `root` goes before each path of the system, and is "" for the real ones. */
#pragma once

#include <stdint.h>

/* The bytes that it could still take, by those limits and by what the system has available. */
uint64_t ckpt__memory_headroom(const char *root);

/* How many cores its quota of time amounts to, rounded up. UINT64_MAX if it has none. */
uint64_t ckpt__cpu_quota(const char *root);
