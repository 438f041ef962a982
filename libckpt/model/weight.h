#pragma once

#include "format/graph/graph.h"

#include <ckpt/checkpoint.h>

/* Borrows the variable that a weight is bound to, and refuses one that does not fit. */
int ckpt__weight_find(const ckpt__port *weight, ckpt_checkpoint *variables, ckpt_variable **out);
