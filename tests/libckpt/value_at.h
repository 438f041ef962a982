#pragma once

#include "support/state.h"

/* The scalar "v" of the checkpoint at `path`. */
static inline float value_at(const char *path)
{
    float value;
    read_stored(path, "v", &value, sizeof value);
    return value;
}
