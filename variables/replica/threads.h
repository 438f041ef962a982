/* Threads that last from one run to the next. The thread that starts them leads, as member 0. */
#pragma once

#include <ckpt/types.h>

typedef struct ckpt__replica_threads ckpt__replica_threads;
typedef void (*ckpt__replica_threads_fn)(void *context, size_t member);

int ckpt__replica_threads_new(size_t size, ckpt__replica_threads **out);
void ckpt__replica_threads_free(ckpt__replica_threads *threads);

/* False in the child of a fork, which has none of the threads. */
bool ckpt__replica_threads_is_alive(const ckpt__replica_threads *threads);

/* The leader's side. After a start or a release, it collects before it does any of these again. */

/* Each of the others calls `function`. */
void ckpt__replica_threads_start(ckpt__replica_threads *threads, ckpt__replica_threads_fn function,
                                 void *context);

/* Waits until each of the others has paused or returned. */
void ckpt__replica_threads_collect(ckpt__replica_threads *threads);

/* The leader and those that have paused call `task`, and then are as they were. */
void ckpt__replica_threads_share(ckpt__replica_threads *threads, ckpt__replica_threads_fn task,
                                 void *context);

/* Lets those that have paused go on. */
void ckpt__replica_threads_release(ckpt__replica_threads *threads);

/* The others' side: waits to be released. */
void ckpt__replica_threads_pause(ckpt__replica_threads *threads, size_t member);
