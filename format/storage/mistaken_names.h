/* Names that are valid, but probably not what the user meant. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Whether a name ends as files of tensors or of pickled training state do. */
bool ckpt__has_tensor_file_ending(const char *name);

/* Queues a warning for each such name among the last `made` segments of `path`. */
void ckpt__warn_of_new_folders(const char *path, size_t made);
