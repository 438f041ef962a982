/* Metrics as a manifest holds them: as text, since it has no floating-point numbers. The text is
 * the same in every locale, and reads back as the same number. */
#pragma once

#include "base/index.h"

#include <ckpt/steps.h>

int ckpt__metrics_print(const ckpt_metric *metrics, size_t count, ckpt__dictionary *out);

/* `*out` has one metric for each pair, and borrows the names. Text that is no number gives NaN. */
int ckpt__metrics_parse(const ckpt__dictionary *texts, ckpt__arena *arena, ckpt_metric **out);
