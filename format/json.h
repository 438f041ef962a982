/* The one way from text to jansson's values, and back. */
#pragma once

#include "base/bytes.h"

#include <jansson.h>

/* Parses a JSON object, after a byte-order mark if there is one. CKPT_ERR_LIMIT if it is too large
 * or too deep; CKPT_ERR_DAMAGED, with the line and column, if it is invalid or repeats a key. */
int ckpt__json_parse(const char *text, size_t size, json_t **out);

/* Appends the compact text of a value, and releases it. NULL means that memory ran out. */
void ckpt__put_json(ckpt__buffer *buffer, json_t *value);

/* The position just past the string whose opening quote is at `at`, or `size` if it has no end. */
size_t ckpt__json_string_end(const char *text, size_t size, size_t at);

/* Reads an array of at most CKPT_MAX_RANK integers, none negative. */
int ckpt__json_shape(const json_t *array, size_t *rank, int64_t *shape);

/* NULL if memory ran out. */
json_t *ckpt__json_integers(const int64_t *numbers, size_t count);

/* These take over both values, and return the container. If either is NULL, or memory runs out,
 * they release both and return NULL, so a chain of them needs one check at its end. */
json_t *ckpt__json_set(json_t *object, const char *key, json_t *value);
json_t *ckpt__json_append(json_t *array, json_t *value);
