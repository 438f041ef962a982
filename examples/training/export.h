/* The trained network as a saved model, which runs without this program. */
#pragma once

#include "state.h"

/* Collective. Saves the parameters with the function "predict", in place of any model at `path`.
 * The asset "examples.csv" has a few inputs, each followed by this program's own predictions. */
int export_model(const struct state *state, const char *path);
