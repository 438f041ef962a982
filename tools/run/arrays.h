/* Named tensors, read from files and written to one. */
#pragma once

#include "run/request.h"

#include <ckpt/model.h>

/* It owns the names. */
typedef struct arrays {
    LIST(char *) names;
    LIST(ckpt_tensor) tensors;
    LIST(void *) memory;
} arrays;

void arrays_add(arrays *list, char *name, ckpt_tensor tensor);
void arrays_read(arrays *list, input_file file);
void arrays_clear(arrays *list);

/* Whether a file has nothing but outputs of the function, so that a new result may replace it. */
bool is_earlier_result(const char *path, const ckpt_function *function);
void arrays_write(const arrays *list, const char *path, bool overwrite);
