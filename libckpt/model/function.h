#pragma once

#include "format/graph/graph.h"

#include <ckpt/model.h>

ckpt_function *ckpt__function_retain(ckpt_function *function);

/* Refuses the function unless each of its weights has a variable that fits it. */
int ckpt__function_check(const ckpt_function *function, ckpt_checkpoint *variables);
