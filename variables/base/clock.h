#pragma once

#include <time.h>

/* A steady clock, for measuring intervals. */
static inline double ckpt__seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
