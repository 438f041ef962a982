/* Threads that last from one run to the next. The thread that starts them leads, as member 0. */
#pragma once

#include <ckpt/types.h>

typedef struct ckpt__crew ckpt__crew;
typedef void (*ckpt__crew_fn)(void *context, size_t member);

int ckpt__crew_new(size_t size, ckpt__crew **out);
void ckpt__crew_free(ckpt__crew *crew);

/* False in the child of a fork, which has none of the threads. */
bool ckpt__crew_is_alive(const ckpt__crew *crew);

/* The leader's side. After a start or a release, it collects before it does any of these again. */

/* Each of the others calls `function`. */
void ckpt__crew_start(ckpt__crew *crew, ckpt__crew_fn function, void *context);

/* Waits until each of the others has paused or returned. */
void ckpt__crew_collect(ckpt__crew *crew);

/* The leader and those that have paused call `task`, and then are as they were. */
void ckpt__crew_share(ckpt__crew *crew, ckpt__crew_fn task, void *context);

/* Lets those that have paused go on. */
void ckpt__crew_release(ckpt__crew *crew);

/* The others' side: waits to be released. */
void ckpt__crew_pause(ckpt__crew *crew, size_t member);
