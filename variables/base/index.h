/* Finding things by name. */
#pragma once

#include "base/memory.h"

#include <stdbool.h>

#define CKPT__NONE SIZE_MAX

/* A hash table from borrowed keys, which must outlive it and be under 4 GiB, to positions. */
typedef struct ckpt__index {
    struct ckpt__index_slot *slots;
    size_t capacity;
    CKPT_VECTOR(struct ckpt__index_key) keys;
} ckpt__index;

/* The value under a key, or CKPT__NONE. */
size_t ckpt__index_find(const ckpt__index *index, const char *name);
size_t ckpt__index_find_bytes(const ckpt__index *index, const void *key, size_t size);

/* Adds the key, or changes its value, which cannot fail. The value CKPT__NONE hides a key. */
int ckpt__index_put(ckpt__index *index, const char *name, size_t value);
int ckpt__index_put_bytes(ckpt__index *index, const void *key, size_t size, size_t value);

/* Makes room for `more` keys at once, which saves moving them as it grows. */
int ckpt__index_reserve(ckpt__index *index, size_t more);

/* After this the key need not last. */
void ckpt__index_remove(ckpt__index *index, const char *name);
void ckpt__index_clear(ckpt__index *index);

/* Strings under string keys, in the order that the keys were first set. It owns copies. */
typedef struct ckpt__pair {
    const char *key;
    char *value;
} ckpt__pair;

typedef struct ckpt__dictionary {
    CKPT_VECTOR(ckpt__pair) pairs;
    ckpt__index index;
    ckpt__arena keys;
} ckpt__dictionary;

/* Refuses text that is not UTF-8. */
int ckpt__dictionary_set(ckpt__dictionary *dictionary, const char *key, const char *value);
const char *ckpt__dictionary_get(const ckpt__dictionary *dictionary, const char *key);

/* Adds the pairs of `from` whose keys `to` lacks. */
int ckpt__dictionary_merge(ckpt__dictionary *to, const ckpt__dictionary *from);
void ckpt__dictionary_clear(ckpt__dictionary *dictionary);
