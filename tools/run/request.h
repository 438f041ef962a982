/* What the command line asks for. */
#pragma once

#include "cli/memory.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct input_file {
    const char *name; /* NULL: the file holds several inputs under their names */
    const char *path;
} input_file;

typedef struct request {
    const char *model, *function, *destination;
    LIST(input_file) inputs;
    size_t devices;
    uint64_t memory_limit;
    bool force, quiet, operators;
} request;

/* The caller frees the list of inputs. */
void request_parse(request *out, int argc, char **argv);
