#include "network.h"

#include <math.h>

/* Scrambles a number into one from -1 to 1. */
static float noise(uint64_t bits)
{
    for (int round = 0; round < 3; round++)
        bits = (bits ^ bits >> 29 ^ 1) * 0x9e3779b97f4a7c15;
    return (float)(bits >> 40) / (1 << 23) - 1;
}

struct sample sample_make(int64_t number)
{
    struct sample sample;
    for (int i = 0; i < INPUTS; i++)
        sample.input[i] = noise((uint64_t)number * INPUTS + i);
    for (int k = 0; k < OUTPUTS; k++) {
        const float *x = &sample.input[k * (INPUTS / OUTPUTS)];
        sample.target[k] = sinf(2 * x[0] + x[1]) + tanhf(x[2] - x[3]);
    }
    return sample;
}

static void forward(const struct weights *weights, const float *input, float *hidden, float *output)
{
    for (int k = 0; k < OUTPUTS; k++)
        output[k] = weights->output_bias[k];
    for (int j = 0; j < HIDDEN; j++) {
        float sum = weights->hidden_bias[j];
        for (int i = 0; i < INPUTS; i++)
            sum += input[i] * weights->hidden_kernel[i][j];
        hidden[j] = tanhf(sum);
        for (int k = 0; k < OUTPUTS; k++)
            output[k] += hidden[j] * weights->output_kernel[j][k];
    }
}

void network_predict(const struct weights *weights, const float *input, float *output)
{
    float hidden[HIDDEN];
    forward(weights, input, hidden, output);
}

/* `slope` is the gradient of the loss at the output. */
static void backward(const struct weights *weights, const float *input, const float *hidden,
                     const float *slope, struct weights *gradient)
{
    for (int k = 0; k < OUTPUTS; k++)
        gradient->output_bias[k] += slope[k];
    for (int j = 0; j < HIDDEN; j++) {
        float back = 0;
        for (int k = 0; k < OUTPUTS; k++) {
            gradient->output_kernel[j][k] += hidden[j] * slope[k];
            back += weights->output_kernel[j][k] * slope[k];
        }
        back *= 1 - hidden[j] * hidden[j];
        gradient->hidden_bias[j] += back;
        for (int i = 0; i < INPUTS; i++)
            gradient->hidden_kernel[i][j] += input[i] * back;
    }
}

float network_learn(const struct weights *weights, const struct sample *sample, float scale,
                    struct weights *gradient)
{
    float hidden[HIDDEN], output[OUTPUTS], slope[OUTPUTS], loss = 0;
    forward(weights, sample->input, hidden, output);
    for (int k = 0; k < OUTPUTS; k++) {
        float error = output[k] - sample->target[k];
        loss += error * error / OUTPUTS;
        slope[k] = scale * 2 * error / OUTPUTS;
    }
    backward(weights, sample->input, hidden, slope, gradient);
    return loss;
}
