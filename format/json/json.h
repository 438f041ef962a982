/* Writing JSON from jansson's values. */
#pragma once

#include "base/bytes.h"

#include <jansson.h>

/* Appends the compact text of a value, and releases it. NULL means that memory ran out. */
void ckpt__put_json(ckpt__buffer *buffer, json_t *value);

/* NULL if memory ran out. */
json_t *ckpt__json_integers(const int64_t *numbers, size_t count);

/* These take over both values, and return the container. If either is NULL, or memory runs out,
 * they release both and return NULL, so a chain of them needs one check at its end. */
json_t *ckpt__json_set(json_t *object, const char *key, json_t *value);
json_t *ckpt__json_append(json_t *array, json_t *value);
