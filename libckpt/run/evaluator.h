/* A function, laid out for running: its values are numbered slots, and its nodes are steps. */
#pragma once

#include "base/index.h"
#include "libckpt/run/operator.h"

#include <ckpt/run.h>

typedef struct ckpt__slot {
    const ckpt__port *port; /* a weight or constant, which is fetched when it is first needed */
    size_t last_step;       /* that uses it; CKPT__NONE for an output, which is kept */
} ckpt__slot;

typedef struct ckpt__eval_node {
    const ckpt__node *node;
    const ckpt__operator *row;
    const size_t *slots; /* of its inputs, then of its outputs; CKPT__NONE for one left out */
} ckpt__eval_node;

struct ckpt_evaluator {
    ckpt_checkpoint *variables;
    const char *name;
    uint64_t memory_limit;
    ckpt__graph graph;
    ckpt__index names;             /* of the slots */
    CKPT_VECTOR(ckpt__slot) slots; /* first the inputs, then the weights, in their orders */
    ckpt__eval_node *steps;
};

/* Makes the caller's tensors the values of the first slots, if they fit the signature. */
int ckpt__take_inputs(const ckpt_evaluator *evaluator, ckpt__evaluation *call,
                      const char *const *names, const ckpt_tensor *inputs, size_t count,
                      ckpt__tensor *slots);

/* Refuses a result that is not what the signature promises. */
int ckpt__check_output(const ckpt__port *output, const ckpt__tensor *value);

/* What a replica sees of a variable, as `dtype`. With `rows`, only those, as Gather gives them. */
ckpt__tensor *ckpt__tensor_of_variable(ckpt__evaluation *call, const ckpt_variable *variable,
                                       size_t replica, ckpt_dtype dtype, ckpt__tensor *rows);
