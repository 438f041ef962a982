/* What the tests of the limits share. Each function ends the test if it cannot do its job. */
#pragma once

#include "support/state.h"

typedef struct caps {
    size_t mebibytes; /* of address space, beyond what the process has */
    unsigned seconds; /* of processor time */
} caps;

/* Calls `function` in a child process under the caps, and gives its status and message. */
int run_capped(caps most, int (*function)(void *context), void *context);

/* Opens a path, or saves a state as "saved", in that way. */
int open_capped(caps most, const char *path);
int save_capped(caps most, ckpt_checkpoint *state);

/* So many copies of a text. The caller frees it. */
char *repeated(const char *text, size_t count);

/* Replaces the first `old` in the manifest of "saved", and repairs the checksum. */
void edit_manifest(const char *old, const char *format, ...) __attribute__((format(printf, 2, 3)));
