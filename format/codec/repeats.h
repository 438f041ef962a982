/* Whether a chunk has repeats that a search would repay, told from a sample. Weights have none. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Runs and short patterns in the most significant bytes, as in masks, ids and sparse tensors. */
bool ckpt__has_near_repeats(const unsigned char *elements, size_t count, size_t size);

/* Stretches of varied elements that come again at any distance, such as repeated rows. */
bool ckpt__has_far_repeats(const unsigned char *elements, size_t count, size_t size);
