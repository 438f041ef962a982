/* Many small requests to remote storage, which wait for round trips and not for bytes. */
#pragma once

#include <stddef.h>

/* How many of them are usually in flight. */
size_t ckpt__burst_width(const char *path);

/* Calls `request` for each number below `count` on threads, until one fails. Where the usual number
 * in flight would take more than two round trips, it uses up to 16 times as many, as far as the
 * process's limit on open files leaves room. */
int ckpt__burst(const char *path, size_t count, int (*request)(void *context, size_t number),
                void *context);
