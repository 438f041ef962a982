/* Reading JSON where it lies. A text is checked once, and its values are then found by walking it.
 * No tree is built, so a member that nobody asks for costs no memory. */
#pragma once

#include "base/memory.h"

#include <stdbool.h>

/* A value or a key in a checked text, which must outlive it. Every function takes NULL, for a value
 * that is absent, and treats it as one of the wrong type. */
typedef const struct ckpt__json_place *ckpt__json;

/* Checks that the text is one object, after a byte-order mark if there is one. CKPT_ERR_LIMIT if it
 * is too large or too deep; CKPT_ERR_DAMAGED, with the line and column, if it is invalid or repeats
 * a key. */
int ckpt__json_parse(const char *text, size_t size, ckpt__json *out);

/* By its first byte. */
typedef enum ckpt__json_type {
    CKPT__JSON_OBJECT = '{',
    CKPT__JSON_ARRAY = '[',
    CKPT__JSON_STRING = '"',
    CKPT__JSON_TRUE = 't',
    CKPT__JSON_FALSE = 'f',
    CKPT__JSON_NULL = 'n'
} ckpt__json_type;

static inline bool ckpt__json_is(ckpt__json value, ckpt__json_type type)
{
    return value && *(const char *)value == (char)type;
}

/* An array's elements or an object's keys, in turn; NULL at the end. */
ckpt__json ckpt__json_first(ckpt__json array);
ckpt__json ckpt__json_first_key(ckpt__json object);
ckpt__json ckpt__json_next(ckpt__json item);
ckpt__json ckpt__json_value_of(ckpt__json key);

/* Of an array's elements. */
size_t ckpt__json_count(ckpt__json array);

/* The first keys of an object, so that looking up several does not walk past their values again. */
typedef struct ckpt__json_keys {
    size_t count;
    struct ckpt__json_member {
        ckpt__json key, value;
        size_t size; /* of the key's text; SIZE_MAX if it has escapes */
    } items[16];
    const char *end; /* the object's closing brace; NULL if it has more keys, or is none */
} ckpt__json_keys;

void ckpt__json_list_keys(ckpt__json object, ckpt__json_keys *out);
ckpt__json ckpt__json_get(const ckpt__json_keys *object, const char *key);

/* As ckpt__json_next() of the object, without walking past its values again. */
ckpt__json ckpt__json_next_after(ckpt__json object, const ckpt__json_keys *keys);

/* False unless it is written as an integer, and fits. */
bool ckpt__json_integer(ckpt__json value, int64_t *out);

/* Whether it is a string with this text. */
bool ckpt__json_equals(ckpt__json value, const char *text);

/* Copies a string without its escapes. `*out` is NULL if the value is none. */
int ckpt__json_text(ckpt__json value, ckpt__arena *arena, const char **out);

/* Reads an array of at most CKPT_MAX_RANK integers, none negative. */
int ckpt__json_shape(ckpt__json array, size_t *rank, int64_t *shape);

/* The byte after the checked string whose opening quote is at `quote`. */
const char *ckpt__json_string_end(const char *quote);
