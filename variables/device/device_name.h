/* Parsing and writing the names of devices. */
#pragma once

#include <ckpt/types.h>

enum {
    CKPT__DEVICE_WORD_BYTES = 64
};

typedef struct ckpt__device {
    char job[CKPT__DEVICE_WORD_BYTES], type[CKPT__DEVICE_WORD_BYTES];
    uint32_t replica, task, index;
} ckpt__device;

/* A full name, as `ckpt__device_text(&device).text`. */
typedef struct ckpt__device_string {
    char text[2 * CKPT__DEVICE_WORD_BYTES + 64];
} ckpt__device_string;

int ckpt__device_parse(const char *name, ckpt__device *out);
ckpt__device_string ckpt__device_text(const ckpt__device *device);

/* Gives a device that names no host the task `rank`, in a job of several ranks. */
void ckpt__device_set_rank(ckpt__device *device, uint32_t rank, uint32_t size);

/* The full name that a device of this process goes by in a job of `size` ranks. The caller frees.
 */
int ckpt__device_of_rank(const char *device, uint32_t rank, uint32_t size, char **out);
