/* Where a thread is: its device, its scope and its run. */
#pragma once

#include "variables/device/device_name.h"

#include <ckpt/scope.h>

/* One ckpt_scope_enter(). */
typedef struct ckpt__frame {
    struct ckpt__frame *outer;
    ckpt_scope *scope; /* may be NULL */
    char path[];       /* empty, or ends in '/' */
} ckpt__frame;

typedef struct ckpt__context {
    struct ckpt__context *outer;
    struct ckpt__launch *launch;   /* in a replica or a merge function */
    const ckpt_devices *devices;   /* the run's, in a replica only */
    size_t replica, slot;          /* likewise */
    ckpt__device_string device;    /* outside a replica; empty if there is none */
    ckpt__frame *frame, *borrowed; /* the frames from `borrowed` outwards are not its own */
} ckpt__context;

ckpt__context *ckpt__here(void);

/* Makes `context` this thread's, starting in `frame`, until it is popped. */
void ckpt__context_push(ckpt__context *context, ckpt__frame *frame);
void ckpt__context_pop(void);

/* The replica of `devices` that is on the current device, or CKPT__NONE. */
size_t ckpt__current_replica(const ckpt_devices *devices);
