/* Running numbered tasks on several threads. The threads last for one call, so none is left to be
 * lost in a fork. */
#pragma once

#include "base/watch.h"

#include <ckpt/types.h>
#include <pthread.h>
#include <stdatomic.h>

enum {
    CKPT__MAX_THREADS = 96,
    CKPT__IO_WORKERS = 4, /* threads beyond the cores, which wait for the disk */
    CKPT__MAX_WORKERS = CKPT__MAX_THREADS + CKPT__IO_WORKERS
};

/* The settings and progress of one save, restore or other long call. Zero is a valid job. */
typedef struct ckpt__job {
    uint32_t threads; /* how many compute at once; 0: the cores that this process may use */
    bool buffered_io; /* never bypass the page cache */
    bool thorough;    /* also check the stored bytes that make no difference to the values */
    ckpt_progress_fn progress;
    void *progress_context;
    uint64_t total;              /* tensor bytes to move */
    _Atomic uint64_t done;       /* tensor bytes moved */
    _Atomic uint64_t bytes_read; /* from files */
} ckpt__job;

typedef struct ckpt__worker {
    size_t index; /* below CKPT__MAX_WORKERS, and 0 for the calling thread */
    ckpt__job *job;
    struct ckpt__team *team;
} ckpt__worker;

typedef int (*ckpt__task_fn)(void *context, ckpt__worker *worker, size_t task);

/* Starts tasks in order until all are done or one fails, and returns the first failure. The calling
 * thread takes part, and reports progress between its tasks. */
int ckpt__parallel(ckpt__job *job, size_t tasks, ckpt__task_fn run, void *context);

/* The same, for tasks that wait for a network: there are `waiting` more workers than cores, and
 * progress is also reported during waits, so that it can cancel them. */
int ckpt__parallel_waiting(ckpt__job *job, size_t waiting, size_t tasks, ckpt__task_fn run,
                           void *context);

/* A watch that reports the job's progress, for the calling thread's own waits. */
ckpt__watch ckpt__job_watch(ckpt__job *job);

/* Bracket a wait for the disk, during which another worker has this one's core. */
void ckpt__worker_yield(ckpt__worker *worker);
void ckpt__worker_resume(ckpt__worker *worker);

/* pthread_cond_wait(), without keeping the core from the worker that is awaited. */
void ckpt__worker_wait(ckpt__worker *worker, pthread_cond_t *changed, pthread_mutex_t *mutex);

/* Calls the progress callback; fails if that cancels. */
int ckpt__job_report(ckpt__job *job);

size_t ckpt__job_threads(const ckpt__job *job);
