/* The names that other libraries, and people, give to checkpoints. Case does not matter. */
#pragma once

#include <stdbool.h>

/* checkpoint-500, step_100, global_step100, iter_0001000, epoch=3-step=40... */
bool ckpt__looks_like_step(const char *name);

/* last, latest, best.ckpt... */
bool ckpt__looks_like_latest(const char *name);

/* last.ckpt, step-100.tar... Weights under any name, such as model.pt, count only if they lie
 * `beside` the steps, since a folder below may hold a dataset or the model to fine-tune. */
bool ckpt__looks_like_checkpoint_file(const char *name, bool beside);

/* A log or a configuration. */
bool ckpt__looks_like_log(const char *name);
