/* What one save or restore holds to reach devices: a queue on each, and a ring of pinned slots. */
#pragma once

#include "base/memory.h"
#include "base/parallel.h"

#include <ckpt/accelerator.h>

enum {
    CKPT__MAX_PORTS = 64,
    CKPT__RING_SLOTS = 32,
    CKPT__SLOT_BYTES = 8 << 20 /* a worker's batch of chunks fits in one */
};

typedef struct ckpt__bus ckpt__bus;

/* One device. */
typedef struct ckpt__port {
    ckpt__bus *bus;
    size_t index;
    const ckpt_accelerator *table;
    int32_t device;
    void *queue;
    CKPT_VECTOR(void *) followed; /* the streams that the queue has waited for */
} ckpt__port;

/* Refuses a table that lacks a function, and finds the device that holds `data`. */
int ckpt__accelerator_locate(const ckpt_accelerator *table, const void *data, int32_t *device);

/* A device's port, whose copies come after the work that is now in `stream`. The first call makes
 * the bus, which is NULL until then. Call it on the application's thread, before any copy. */
int ckpt__bus_connect(ckpt__bus **bus, const ckpt_accelerator *table, int32_t device, void *stream,
                      ckpt__port **out);

ckpt__port *ckpt__bus_port(ckpt__bus *bus, size_t index);

/* All copies must have been waited for. Accepts NULL. */
void ckpt__bus_free(ckpt__bus *bus);

/* Pinned host memory. Zeroed, it is empty. */
typedef struct ckpt__pinned {
    unsigned char *bytes;
    size_t size;
    const ckpt_accelerator *table;
    int32_t device;
} ckpt__pinned;

/* Makes it hold at least `size` bytes that the port can copy. Growing loses the contents. */
int ckpt__pinned_reserve(ckpt__pinned *pinned, const ckpt__port *port, size_t size);
void ckpt__pinned_clear(ckpt__pinned *pinned);

/* Takes one of the ring's slots, and waits if all are taken, so a thread must hold only one. It is
 * empty until it is first reserved. `worker` may be NULL. */
ckpt__pinned *ckpt__slot_take(ckpt__bus *bus, ckpt__worker *worker);
void ckpt__slot_give_back(ckpt__bus *bus, ckpt__pinned *slot);
