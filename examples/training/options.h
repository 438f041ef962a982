/* The command line. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct options {
    const char *folder;
    const char *model; /* where to export it; NULL: nowhere */
    int64_t devices;   /* in this process */
    int64_t steps;     /* in all, with those of earlier runs */
};

/* False if it printed help or an error, and the program should end with `*exit_status`. */
bool options_parse(int argc, char **argv, struct options *options, int *exit_status);
