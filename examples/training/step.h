/* One step of training. */
#pragma once

#include "state.h"

/* Collective. Learns from the next batch on all devices, and gives its mean loss. */
int step_run(struct state *state, float *loss);

/* Collective. The whole of every parameter. */
int step_read_weights(const struct state *state, struct weights *weights);
