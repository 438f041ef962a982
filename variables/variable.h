/* Inside a variable. */
#pragma once

#include "variables/devices.h"
#include "variables/storage.h"

#include <stdatomic.h>

/* A component, with what it owns. */
typedef struct ckpt__part {
    ckpt_component component;
    int64_t *numbers; /* its shape, offset and strides */
    void *allocation; /* NULL unless the memory is the library's */
} ckpt__part;

struct ckpt_variable {
    atomic_size_t references;
    ckpt_kind kind;
    ckpt_aggregation aggregation;
    ckpt_dtype dtype;
    uint32_t flags;
    ckpt_devices *devices;
    ckpt__part *parts; /* in order of replica */
    size_t part_count;
    size_t rank;
    int64_t shape[];
};

/* Gives a variable whose other fields are set the components that `spec` asks for. */
int ckpt__variable_add_parts(ckpt_variable *variable, const ckpt_variable_spec *spec);
void ckpt__part_clear(ckpt__part *part);
