/* Inside a variable. */
#pragma once

#include "variables/device/devices.h"
#include "variables/tensor/transfer.h"
#include "variables/variable/access.h"

#include <pthread.h>

/* A component, with what it owns. */
typedef struct ckpt__member {
    ckpt_component component;
    ckpt__value value;
    int32_t device;   /* of its accelerator, if it has one */
    int64_t *numbers; /* its shape, offset and strides */
    void *allocation; /* NULL unless the memory is the library's */
    void *lender;     /* what keeps borrowed memory alive, if the variable must let it go */
} ckpt__member;

struct ckpt_variable {
    atomic_size_t references;
    char *name;
    ckpt_kind kind;
    ckpt_aggregation aggregation;
    ckpt_dtype dtype;
    uint32_t flags;
    ckpt_devices *devices;
    ckpt__member *parts; /* in order of replica */
    size_t part_count;
    void (*release)(void *lender);
    bool is_packed;       /* the lenders are the variables that were packed */
    atomic_bool is_tiled; /* its shards are known to tile the shape */
    ckpt_component_fn constraint;
    void *constraint_context;
    pthread_mutex_t turn; /* for threads that share a plain variable */
    size_t rank;
    int64_t shape[];
};

void ckpt__recursive_mutex_init(pthread_mutex_t *mutex);

/* Makes a variable from a spec of our own size, with no initializer, scope or run involved. */
int ckpt__variable_make(const ckpt_variable_spec *spec, const char *name, ckpt_variable **out);

/* The same, but if the spec has a name, it joins the current scope once `fill` has run. */
int ckpt__variable_make_own(const ckpt_variable_spec *spec, ckpt__fill_fn fill, void *context,
                            ckpt_variable **out);

/* A plain variable, outside any scope, that holds a copy. */
int ckpt__variable_copy_of(const ckpt__value *value, ckpt_devices *devices, const char *name,
                           ckpt_variable **out);

/* Gives a variable whose other fields are set the components that `spec` asks for. */
int ckpt__variable_add_parts(ckpt_variable *variable, const ckpt_variable_spec *spec);
void ckpt__member_clear(ckpt__member *part);

/* Finds the device of a component that is in an accelerator's memory, and bars its values. */
int ckpt__member_locate(const ckpt_variable *variable, ckpt__member *part);

/* Gives a resizable component the shape and contents of `value`, which may be in it. */
int ckpt__variable_replace(ckpt_variable *variable, size_t index, const ckpt__value *value);

/* Calls `function` on a component, through a copy if it is behind callbacks. */
int ckpt__member_visit(const ckpt__member *part, ckpt_component_fn function, void *context);

/* Adjacent components of this process. */
typedef struct ckpt__members {
    ckpt__member *items;
    size_t count;
} ckpt__members;

static inline ckpt__members ckpt__all_members(const ckpt_variable *variable)
{
    return (ckpt__members){variable->parts, variable->part_count};
}

static inline ckpt__values ckpt__member_values(ckpt__members parts)
{
    return (ckpt__values){&parts.items->value, parts.count, sizeof *parts.items};
}

/* Those on the current device, which for a sharded variable may be none; with no current device,
 * this process's first. */
int ckpt__variable_current(const ckpt_variable *variable, ckpt__members *out);

/* The component that a caller's index, which may be CKPT_CURRENT, stands for. */
int ckpt__variable_member(const ckpt_variable *variable, size_t index, ckpt__member **out);

/* The same, but its memory must stay where it is. */
int ckpt__variable_lend(const ckpt_variable *variable, size_t index, ckpt__member **out);

/* Bracket the use of a plain variable. They do nothing for other kinds. */
void ckpt__variable_take_turn(ckpt_variable *variable);
void ckpt__variable_end_turn(ckpt_variable *variable);

/* Refuses a variable that does not have one component for each of `count` replicas, or if that is
 * 0, for each of its own. */
int ckpt__check_packed(const ckpt_variable *variable, size_t count);

/* Refuses a joint call on a variable that a process outside the run holds part of. */
int ckpt__variable_check_reach(const ckpt_variable *variable, const ckpt_devices *run);

/* Tells variables apart between processes, where the numbers in their names may differ. */
uint32_t ckpt__variable_digest(const ckpt_variable *variable);

typedef struct ckpt__fans {
    uint64_t in, out;
} ckpt__fans;

ckpt__fans ckpt__glorot_fans(size_t rank, const int64_t *shape);

/* Checks `initializer`, which may be NULL, and applies it where `filled` is NULL or false. */
int ckpt__variable_initialize(ckpt_variable *variable, const ckpt_initializer *initializer,
                              const bool *filled);

/* The same for one component, which other threads leave alone meanwhile. */
int ckpt__member_initialize(const ckpt_variable *variable, const ckpt__member *part,
                            const ckpt_initializer *initializer);
