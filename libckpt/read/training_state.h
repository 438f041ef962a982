/* The state that Transformers' Trainer and Accelerate keep beside a model's weights, such as
 * optimizer.pt. */
#pragma once

#include "format/source/source.h"

/* If `folder` has an optimizer's file, replaces `*source`, which it holds too, by a view of it and
 * of each such file under its stem. `*source` stays the caller's to release. */
int ckpt__add_training_state(const char *folder, ckpt__source **source);
