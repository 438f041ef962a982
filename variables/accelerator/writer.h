/* Writing to device memory through one of the ring's slots. */
#pragma once

#include "variables/accelerator/copies.h"

/* One thread's. Zeroed, it is ready; `worker` is optional. */
typedef struct ckpt__device_writer {
    ckpt__worker *worker;
    ckpt__bus *bus;
    ckpt__pinned *slot;
    size_t used;
    ckpt__copies copies;
} ckpt__device_writer;

/* Starts to fill a box from host memory, which may change once this returns. It casts where the
 * dtypes differ. */
int ckpt__device_write(ckpt__device_writer *writer, ckpt__device_box to, ckpt__array from);

/* Waits until the devices have all the boxes, and passes on `status`. It must be called. */
int ckpt__device_writer_finish(ckpt__device_writer *writer, int status);

/* Makes a box zero, and waits for that. */
int ckpt__device_zero(ckpt__device_box to);
