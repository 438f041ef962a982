/* Repeating a request that failed for a reason that may pass. */
#pragma once

#include "format/storage/http/exchange.h"

/* Makes one attempt, which sets the reply's `transient` if another is worth making. */
typedef int (*ckpt__attempt_fn)(void *context, double timeout, ckpt__reply *reply);

/* Attempts until one succeeds or fails for good, with pauses of random length that double. */
int ckpt__retry(ckpt__attempt_fn attempt, void *context, ckpt__reply *reply);
