/* The network and its data: plain arithmetic, which knows nothing of libckpt.
 *
 *     output = tanh(input * hidden_kernel + hidden_bias) * output_kernel + output_bias */
#pragma once

#include <stdint.h>

enum {
    INPUTS = 16,
    HIDDEN = 128,
    OUTPUTS = 4,
    SAMPLE_COUNT = 6400
};

/* The values of the parameters, or their gradients. */
struct weights {
    float hidden_kernel[INPUTS][HIDDEN];
    float hidden_bias[HIDDEN];
    float output_kernel[HIDDEN][OUTPUTS];
    float output_bias[OUTPUTS];
};

struct sample {
    float input[INPUTS];
    float target[OUTPUTS];
};

/* A sample depends on nothing but its number. */
struct sample sample_make(int64_t number);

void network_predict(const struct weights *weights, const float *input, float *output);

/* Returns a sample's mean squared error, and adds `scale` times its gradient to `gradient`. */
float network_learn(const struct weights *weights, const struct sample *sample, float scale,
                    struct weights *gradient);
