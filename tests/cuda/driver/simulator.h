/* A simulated CUDA driver, built as libcuda.so.1, and the calls by which a test plays the
 * application.
 *
 * Its device memory faults if the CPU touches it. Work runs only when something waits for it, so
 * a missing wait gives wrong bytes. What the real driver would refuse, or do slowly, is a mistake.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(default)

enum {
    SIM_DEVICES = 4
};

typedef struct sim_counts {
    uint64_t to_host, to_device; /* bytes */
    uint64_t copies, waits;
    uint64_t pinnings;
    uint64_t device_synchronizations;
    uint64_t mistakes;
    uint64_t handles; /* the library's streams and events, and contexts that it has left pushed */
    uint64_t pinned_bytes; /* now; the only count that is not reset */
} sim_counts;

/* Runs all the work that is left, frees all streams and device memory, and zeroes the counts. */
void sim_reset(void);
sim_counts sim_count(void);
const char *sim_last_mistake(void);

/* Device memory, full of 0xEE. Allocations are adjacent, as they may be on a device. */
void *sim_allocate(int device, size_t size);
void *sim_allocate_in_other_context(size_t size);

/* A stream of the application's. NULL stands for a device's default stream. */
void *sim_stream(int device);
void sim_capture(void *stream, bool capturing);

/* Put a kernel in a stream, which writes a copy of these bytes, or reads to `host`. */
void sim_write(void *stream, void *device_data, const void *bytes, size_t size);
void sim_read(void *stream, void *host, const void *device_data, size_t size);

/* How much of a stream's work has yet to run, and running it. */
size_t sim_backlog(int device, void *stream);
void sim_finish(int device, void *stream);

/* The bytes behind device memory, as they are now. */
void *sim_peek(const void *device_data);

/* While the bus is stalled, whoever waits for an event blocks. */
void sim_stall(bool stalled);

/* Fails the driver's call number `first`, from 0, and if `lasting` those after it too. Returns the
 * name of the first call that the previous setting struck, or NULL. SIZE_MAX fails none. */
const char *sim_fail(size_t first, bool lasting);

/* Refuses to pin more than this at a time; 0: no limit. */
void sim_limit_pinning(size_t bytes);

#pragma GCC visibility pop
