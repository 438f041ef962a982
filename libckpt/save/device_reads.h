/* Reading an inventory's components that are in device memory. */
#pragma once

#include "libckpt/save/inventory.h"
#include "variables/accelerator/copies.h"

/* A chunk of such a component that is in a snapshot, or else whose hash is kept when it is read. */
typedef struct ckpt__device_run {
    uint64_t offset, size;
    unsigned char *image;
    atomic_bool is_hashed;
    bool is_listed; /* to be read for its hash alone */
    ckpt__hash hash;
} ckpt__device_run;

/* How a component is reached. Its port is NULL if it never was in device memory. */
typedef struct ckpt__device_part {
    ckpt__port *port;
    CKPT_VECTOR(ckpt__device_run) runs; /* in order */
} ckpt__device_part;

/* Opens the devices of a variable's components, and orders the save after their streams. */
int ckpt__connect_devices(ckpt__inventory *inventory, ckpt__live *live);

/* NULL unless the part is an inventory's, and is still read from its device. */
ckpt__device_part *ckpt__device_part_of(const ckpt__inventory *inventory, ckpt__part part);

/* Adds a run after the others, while the part is not being read. `image` may be NULL. */
int ckpt__device_run_add(ckpt__device_part *device, const ckpt__chunk_ref *ref,
                         unsigned char *image);

/* The run that a chunk of an inventory is, or NULL. */
ckpt__device_run *ckpt__device_run_of(const ckpt__chunk_ref *ref);

/* Closes the devices, and forgets the runs. */
void ckpt__disconnect_devices(ckpt__inventory *inventory);

/* A box of such a part. */
ckpt__device_box ckpt__device_box_of(ckpt__part part, const ckpt__box *box);

/* The `read_many` of an inventory that has device memory. It starts the copies of as many chunks
 * as a slot holds before it waits for any. */
int ckpt__read_devices(ckpt__stream *stream, const ckpt__chunk_ref *refs, size_t count,
                       ckpt__sink_fn sink, void *context);
