/* Plans: pure functions from what is stored and what is wanted to box copies. They do no I/O. */
#pragma once

#include "format/source/catalog.h"

#include <ckpt/restore.h>

/* A variable to fill, over all processes. */
typedef struct ckpt__wanted {
    ckpt_kind kind;
    ckpt_aggregation aggregation;
    size_t replicas;
} ckpt__wanted;

typedef struct ckpt__remap {
    ckpt_remap mode;
    const uint32_t *list;
    size_t count;
} ckpt__remap;

/* One name to restore: a stored variable, or one component of it standing as a single value. */
typedef struct ckpt__match {
    const ckpt__entry *stored;
    size_t component; /* CKPT__VALUE for the variable */
    ckpt__wanted wanted;
    ckpt__remap remap;
} ckpt__match;

/* Where one replica's values come from. */
typedef struct ckpt__route {
    enum {
        CKPT__KEEP, /* nothing is stored for it */
        CKPT__ZERO, /* it is a term of a sum whose value is in replica 0 */
        CKPT__FILL
    } action;
    size_t component; /* for CKPT__FILL: a stored component, or CKPT__VALUE */
} ckpt__route;

/* Refuses a remap that does not fit. Call it before the functions below. */
int ckpt__plan_check(const ckpt__match *match);

/* The table of docs/restore.md. All shards of a sharded variable take replica 0's route. */
ckpt__route ckpt__plan_route(const ckpt__match *match, size_t replica);

/* Whether a replica's route depends on its number, or on how many there are. */
bool ckpt__plan_needs_replica(const ckpt__match *match);

/* Sets `taken[i]` for each stored component that some replica gets, or that is part of a value
 * that one gets. */
void ckpt__plan_consumed(const ckpt__match *match, bool *taken);

/* Whether several components of a per-replica variable get the same stored value. */
bool ckpt__plan_repeats(const ckpt__match *match);

/* A box to copy from one stored component, or from the aggregate. */
typedef struct ckpt__copy {
    size_t component;
    ckpt__box box;             /* within that component */
    int64_t to[CKPT_MAX_RANK]; /* within the wanted box */
} ckpt__copy;

typedef int (*ckpt__copy_fn)(void *context, const ckpt__copy *copy);

/* Emits the copies that fill `wanted`, a box within a component or within CKPT__VALUE. They cover
 * each of its elements once, and none is empty. */
int ckpt__plan_copies(const ckpt__entry *stored, size_t component, const ckpt__box *wanted,
                      ckpt__copy_fn emit, void *context);
