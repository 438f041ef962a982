/* Short ways to make and check variables in tests. Each ends the test if a call fails. */
#pragma once

#include "support/harness.h"

#include <ckpt/ckpt.h>

#define FLOATS(...) (const float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}) / sizeof(float)

ckpt_checkpoint *new_state(void);

/* Creates a variable on `devices` CPUs. The spec needs no size. */
ckpt_variable *add_variable(ckpt_checkpoint *state, const char *name, size_t devices,
                            ckpt_variable_spec spec);

/* A float32 scalar with one component for each of the values. */
ckpt_variable *add_scalars(ckpt_checkpoint *state, const char *name, ckpt_kind kind,
                           ckpt_aggregation aggregation, const float *values, size_t count);

/* Whether the first element of each float32 component is as given. */
bool holds(const ckpt_variable *variable, const float *values, size_t count);

/* The names of a finding, joined with spaces, valid until the next call. */
const char *finding(ckpt_restore *restore, ckpt_finding which);

/* What a stored checkpoint says of a variable. Its pointers are not valid. */
ckpt_stored_variable stored_variable(const char *path, const char *name);

/* Reads a variable's value or a component, by name. */
void read_stored(const char *path, const char *name, void *out, size_t size);
