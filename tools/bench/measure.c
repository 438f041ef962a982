#include "measure.h"

#include <ckpt/status.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

void series_add(series *figures, double value)
{
    if (figures->count < MAX_ROUNDS)
        figures->values[figures->count++] = value;
}

static int compare_doubles(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static series sorted(const series *figures)
{
    series copy = *figures;
    qsort(copy.values, copy.count, sizeof *copy.values, compare_doubles);
    return copy;
}

static double series_median(const series *figures)
{
    series order = sorted(figures);
    if (order.count == 0)
        return NAN;
    return (order.values[(order.count - 1) / 2] + order.values[order.count / 2]) / 2;
}

series series_ratio(const series *numerator, const series *denominator)
{
    series ratio = {0};
    for (size_t i = 0; i < numerator->count && i < denominator->count; i++)
        series_add(&ratio, numerator->values[i] / denominator->values[i]);
    return ratio;
}

void series_print(const char *label, const series *figures, const char *unit)
{
    series order = sorted(figures);
    if (order.count > 0)
        printf("%-48s %9.4g %-5s (%.4g to %.4g)\n", label, series_median(figures), unit,
               order.values[0], order.values[order.count - 1]);
}

static uint64_t next_bits(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state;
}

void fill_weights(uint16_t *values, size_t count, uint64_t seed)
{
    uint64_t state = seed * 0x9e3779b97f4a7c15U + 1;
    for (size_t i = 0; i < count; i++) {
        float u = ((float)(next_bits(&state) >> 40) + 1) / 0x1p24F;
        float v = (float)(next_bits(&state) >> 40) / 0x1p24F;
        float value = 0.02F * sqrtf(-2 * logf(u)) * cosf(6.2831853F * v);
        uint32_t bits;
        memcpy(&bits, &value, sizeof bits);
        values[i] = (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
    }
}

void must(int status)
{
    if (status == CKPT_OK)
        return;
    fprintf(stderr, "%s\n", ckpt_last_error());
    exit(1);
}

void *must_allocate(size_t size)
{
    void *memory = NULL;
    if (posix_memalign(&memory, 4096, size) != 0)
        must(ckpt_set_error(CKPT_ERR_MEMORY, "cannot allocate %zu bytes", size));
    return memset(memory, 1, size);
}

ckpt_checkpoint *borrow_weights(unsigned char *memory, size_t bytes, size_t tensors)
{
    ckpt_checkpoint *state;
    must(ckpt_checkpoint_new(&state));
    int64_t shape[] = {(int64_t)(bytes / tensors / 2048), 1024};
    for (size_t i = 0; i < tensors; i++) {
        char name[48];
        snprintf(name, sizeof name, "layers/%zu/weight", i);
        ckpt_component component = CKPT_COMPONENT(.data = memory + i * (bytes / tensors));
        must(ckpt_checkpoint_create(state, name,
                                    &CKPT_VARIABLE_SPEC(.dtype = CKPT_BFLOAT16, .rank = 2,
                                                        .shape = shape, .components = &component,
                                                        .component_count = 1),
                                    NULL));
    }
    return state;
}
