/* Copying boxes of strided device memory to and from pinned memory. */
#pragma once

#include "base/array.h"
#include "variables/accelerator/bus.h"

/* A box of a component in device memory. */
typedef struct ckpt__device_box {
    ckpt__port *port;
    ckpt__array array; /* the whole component */
    const ckpt__box *box;
} ckpt__device_box;

/* How such a box lies on the host: with no gaps, but with its axes in the device's order. So a
 * transposed tensor crosses the bus in long runs, and the CPU rearranges it. */
typedef struct ckpt__image {
    uint64_t size;
    uint64_t first; /* the place of the box's first element */
    int64_t strides[CKPT_MAX_RANK];
} ckpt__image;

void ckpt__image_of(ckpt__device_box from, ckpt__image *out);

/* The image that starts at `bytes`, as an array. It borrows the strides. */
static inline ckpt__array ckpt__image_at(const ckpt__image *image, ckpt_dtype dtype,
                                         unsigned char *bytes)
{
    return (ckpt__array){bytes + image->first, dtype, image->strides};
}

/* One thread's copies in one direction, which have yet to be waited for. Zeroed, it has none. */
typedef struct ckpt__copies {
    bool to_device;
    ckpt__bus *bus;
    uint64_t busy; /* a bit for each port */

    /* The last run is held back, so that the next may lengthen it. Another component may be
     * adjacent, but in another allocation, which one copy cannot span. */
    ckpt__port *held_port;
    const void *held_component;
    ckpt_device_copy held;
} ckpt__copies;

/* Adds the copy between a box and its image at `bytes`. It may start at once. */
int ckpt__copies_add(ckpt__copies *copies, ckpt__device_box box, unsigned char *bytes);

/* Waits for all that were added. After a failure, which `status` passes on, it waits for those that
 * were started. `worker` may be NULL; it gives up its core meanwhile. */
int ckpt__copies_finish(ckpt__copies *copies, ckpt__worker *worker, int status);
