/* Running a function on every replica at once.
 *
 * A joint call is one that all replicas of a run must make, in the same order; each waits there for
 * the others. If one fails, or a replica fails or returns while others wait, the run is over: that
 * joint call and every later one return the error in all replicas, and so does the run. Outside a
 * replica, a joint call acts as if the caller were the only one. */
#ifndef CKPT_REPLICAS_H
#define CKPT_REPLICAS_H

#include <ckpt/variable.h>

CKPT_BEGIN_DECLS

/* Return CKPT_OK, the code of a call that failed, or fail by ckpt_set_error(). */
typedef int (*ckpt_replica_fn)(void *context, size_t replica);

/* Calls `function` for each of this process's replicas, with its device current and in the caller's
 * scope, and waits for them all. The first runs on the calling thread, and the others on threads
 * that the list keeps for the next run. Runs do not nest.
 *
 * Unless `result` is NULL, it gets a packed value of what each gave to ckpt_replica_return().
 *
 * Collective if the list spans processes, even for a process that has no replica in it. All then
 * get the same status, and only the calling thread uses the group. A process with no replica gets
 * no result and runs no merge function. So if there is such a process, a merge function must not
 * save or restore. */
CKPT_API int ckpt_replicas_run(ckpt_devices *devices, ckpt_replica_fn function, void *context,
                               ckpt_variable **result);

/* Whether this thread is in a replica's function, and not in a merge function. */
CKPT_API bool ckpt_in_replica(void);

/* The replica's number, or 0 outside one; and how many the run has, or 1 outside one. */
CKPT_API size_t ckpt_replica_id(void);
CKPT_API size_t ckpt_replica_count(void);

/* Describes this replica's component of `packed`, which must have one for each replica of the
 * run. */
CKPT_API int ckpt_replica_argument(const ckpt_variable *packed, ckpt_tensor *out);

/* Copies this replica's part of the run's result. Shapes may differ between replicas. */
CKPT_API int ckpt_replica_return(const ckpt_tensor *value);

/* A merge function runs once for all replicas. It gets the arguments of this process's replicas, in
 * their order. */
typedef int (*ckpt_merge_fn)(void *const *arguments, size_t count, void **result);

/* Joint. While all replicas pause, `function` runs once in each process, on the thread that began
 * the run and with no current device. All then get its `*result`; `result` may be NULL. With a NULL
 * function, this is a barrier. */
CKPT_API int ckpt_merge_call(ckpt_merge_fn function, void *argument, void **result);

/* Joint. Aggregates the replicas' values into each `out`, which may be `value`, or NULL in a
 * replica that does not want it. A sum is taken in replica order and in the dtype, so its bits do
 * not depend on timing, or on how the replicas are spread over processes. */
CKPT_API int ckpt_all_reduce(ckpt_aggregation aggregation, const ckpt_tensor *value,
                             const ckpt_tensor *out);

/* Joint. Copies the `value` of replica `root` into that of every other. */
CKPT_API int ckpt_broadcast(size_t root, const ckpt_tensor *value);

CKPT_END_DECLS

#endif
