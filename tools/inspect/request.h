/* What the command line of ckpt-inspect asks for. Its text stays in `argv`. */
#pragma once

#include "cli/memory.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct tolerance {
    double absolute, relative;
    bool given;
} tolerance;

typedef struct request {
    const char *path;
    const char *show, *raw, *diff, *base;
    bool components, json, verify, stats;
    text_list only; /* the caller frees its items */
    tolerance tolerance;
    uint32_t open_flags, threads;
} request;

void request_parse(request *out, int argc, char **argv);
