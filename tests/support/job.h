/* The state of a job with all five kinds of variable, for tests of any number of ranks. Every value
 * follows from its place, so a restore is checked without the job that saved. */
#pragma once

#include "support/thread_group.h"

#include <ckpt/ckpt.h>

#define TRY(call)                                                                                  \
    do {                                                                                           \
        int try_status_ = (call);                                                                  \
        if (try_status_ != CKPT_OK)                                                                \
            return try_status_;                                                                    \
    } while (0)

/* As EXPECT(), that a call returns `status` with a message that contains `words`. */
#define EXPECT_FAILS(call, status, words) EXPECT(fails_with(call, status, words))
bool fails_with(int actual, int status, const char *words);

/* Zeroed, it is empty. */
typedef struct job {
    ckpt_group *group;
    uint32_t rank, size;
    ckpt_devices *local, *devices; /* this rank's, and all ranks' */
    ckpt_checkpoint *state;
} job;

/* Collective. A job without variables, in which this rank has `devices` of its own. */
int job_begin(job *self, ckpt_group *group, size_t devices);
void job_end(job *self);

/* Runs `function` on a job with one device a rank, and ends the job. */
typedef int (*job_fn)(job *self, void *context);
int with_job(ckpt_group *group, job_fn function, void *context);

/* The same, on a group of threads. Fails as the lowest rank that failed did. */
int on_ranks(uint32_t size, job_fn function, void *context);

/* Creates an int32 scalar, and gives all its local components the value. */
int job_add_number(job *self, const char *name, ckpt_kind kind, ckpt_devices *devices,
                   int32_t value);

/* The first element of a variable's first local component. */
int32_t *job_number(const job *self, const char *name);

/* The names of a finding, joined with spaces; and whether they are these. */
int join_finding(ckpt_restore *restore, ckpt_finding which, char *text, size_t size);
bool reports(ckpt_restore *restore, ckpt_finding which, const char *names);

/* The ranks have one or two devices each, so a replica's number is not its rank. */
size_t job_devices_of(uint32_t rank);
size_t job_replicas_of(uint32_t ranks);

/* Creates the variables, full of -1 unless a restore is pending. The table is split on the axis. */
int job_add_all_kinds(job *self, uint32_t shard_axis);

/* Gives them the values of a step. */
void job_set_step(job *self, int32_t step);

/* Checks every local component, and the aggregates, against a step that `saved_replicas` saved. */
int job_expect_step(job *self, int32_t step, size_t saved_replicas);
