#include "base/index.h"

#include "base/text.h"

#include <string.h>

struct ckpt__index_key {
    const void *bytes;
    size_t value;
    uint32_t size, hash;
};

/* Only these are read at random, so they are small enough to stay in the processor's cache. */
struct ckpt__index_slot {
    uint32_t hash;
    uint32_t number; /* of its key, from 1; 0 if it is empty */
};

static uint64_t mix(uint64_t hash)
{
    hash *= 0x9e3779b97f4a7c15U;
    hash = (hash ^ hash >> 32) * 0xbf58476d1ce4e5b9U;
    return hash ^ hash >> 29;
}

/* The seed is an address that differs from run to run, so a file cannot hold names that were chosen
 * to collide. */
static uint32_t hash_key(const unsigned char *key, size_t size)
{
    static const char seed;
    uint64_t hash = mix((uintptr_t)&seed + size), word;
    for (; size >= sizeof word; key += sizeof word, size -= sizeof word) {
        memcpy(&word, key, sizeof word);
        hash = mix(hash ^ word);
    }
    for (word = 0; size > 0; size--)
        word = word << 8 | *key++;
    return (uint32_t)mix(hash ^ word);
}

static struct ckpt__index_key *key_of(const ckpt__index *index, const struct ckpt__index_slot *slot)
{
    return &index->keys.items[slot->number - 1];
}

/* The slot that holds the key, or the empty one where it belongs. */
static struct ckpt__index_slot *probe(const ckpt__index *index, const void *bytes, size_t size,
                                      uint32_t hash)
{
    for (size_t at = hash;; at++) {
        struct ckpt__index_slot *slot = &index->slots[at & (index->capacity - 1)];
        if (slot->number == 0 || (slot->hash == hash && key_of(index, slot)->size == size &&
                                  memcmp(key_of(index, slot)->bytes, bytes, size) == 0))
            return slot;
    }
}

/* NULL if the key is absent. */
static struct ckpt__index_slot *find_slot(const ckpt__index *index, const void *bytes, size_t size,
                                          uint32_t hash)
{
    struct ckpt__index_slot *slot = index->keys.count ? probe(index, bytes, size, hash) : NULL;
    return slot && slot->number ? slot : NULL;
}

static void place(ckpt__index *index, struct ckpt__index_slot slot)
{
    size_t at = slot.hash & (index->capacity - 1);
    while (index->slots[at].number != 0)
        at = (at + 1) & (index->capacity - 1);
    index->slots[at] = slot;
}

int ckpt__index_reserve(ckpt__index *index, size_t more)
{
    if (more > UINT32_MAX - index->keys.count)
        return ckpt__fail(CKPT_ERR_LIMIT, "more names than 32 bits can count");
    CKPT_TRY(CKPT_RESERVE(&index->keys, more));
    if (2 * (index->keys.count + more) <= index->capacity)
        return CKPT_OK;
    ckpt__index larger = {.keys = index->keys, .capacity = 16};
    while (larger.capacity < 2 * (index->keys.count + more))
        larger.capacity *= 2;
    CKPT_TRY(CKPT_ALLOC(larger.slots, larger.capacity));
    for (size_t i = 0; i < index->capacity; i++)
        if (index->slots[i].number != 0)
            place(&larger, index->slots[i]);
    free(index->slots);
    *index = larger;
    return CKPT_OK;
}

size_t ckpt__index_find_bytes(const ckpt__index *index, const void *key, size_t size)
{
    if (index->keys.count == 0)
        return CKPT__NONE;
    const struct ckpt__index_slot *slot = find_slot(index, key, size, hash_key(key, size));
    return slot ? key_of(index, slot)->value : CKPT__NONE;
}

size_t ckpt__index_find(const ckpt__index *index, const char *name)
{
    return ckpt__index_find_bytes(index, name, strlen(name));
}

int ckpt__index_put_bytes(ckpt__index *index, const void *key, size_t size, size_t value)
{
    uint32_t hash = hash_key(key, size);
    const struct ckpt__index_slot *slot = find_slot(index, key, size, hash);
    if (slot) {
        key_of(index, slot)->value = value;
        return CKPT_OK;
    }
    CKPT_TRY(ckpt__index_reserve(index, 1));
    index->keys.items[index->keys.count++] =
        (struct ckpt__index_key){key, value, (uint32_t)size, hash};
    place(index, (struct ckpt__index_slot){hash, (uint32_t)index->keys.count});
    return CKPT_OK;
}

int ckpt__index_put(ckpt__index *index, const char *name, size_t value)
{
    return ckpt__index_put_bytes(index, name, strlen(name), value);
}

void ckpt__index_remove(ckpt__index *index, const char *name)
{
    size_t size = strlen(name);
    struct ckpt__index_slot *slot =
        find_slot(index, name, size, hash_key((const void *)name, size));
    if (!slot)
        return;
    /* The last key takes its number. */
    struct ckpt__index_key last = index->keys.items[index->keys.count - 1];
    probe(index, last.bytes, last.size, last.hash)->number = slot->number;
    *key_of(index, slot) = last;
    index->keys.count--;
    slot->number = 0;
    /* The slots that follow may have been pushed past this one, so each is placed again. */
    for (size_t at = (size_t)(slot - index->slots) + 1;; at++) {
        slot = &index->slots[at & (index->capacity - 1)];
        struct ckpt__index_slot moved = *slot;
        if (moved.number == 0)
            return;
        slot->number = 0;
        place(index, moved);
    }
}

void ckpt__index_clear(ckpt__index *index)
{
    free(index->slots);
    CKPT_CLEAR(&index->keys);
    *index = (ckpt__index){0};
}

static int find_or_add_pair(ckpt__dictionary *dictionary, const char *key, size_t *at)
{
    if ((*at = ckpt__index_find(&dictionary->index, key)) != CKPT__NONE)
        return CKPT_OK;
    CKPT_TRY(CKPT_RESERVE(&dictionary->pairs, 1));
    CKPT_TRY(ckpt__arena_text(&dictionary->keys, key, &key));
    CKPT_TRY(ckpt__index_put(&dictionary->index, key, dictionary->pairs.count));
    *at = dictionary->pairs.count++;
    dictionary->pairs.items[*at] = (ckpt__pair){.key = key};
    return CKPT_OK;
}

int ckpt__dictionary_set(ckpt__dictionary *dictionary, const char *key, const char *value)
{
    if (!ckpt__utf8_valid(key, strlen(key)) || !ckpt__utf8_valid(value, strlen(value)))
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the key '%.200s' or its value is not valid UTF-8",
                          key);
    char *copy;
    size_t at;
    CKPT_TRY(ckpt__copy_text(&copy, value));
    int status = find_or_add_pair(dictionary, key, &at);
    if (status != CKPT_OK) {
        free(copy);
        return status;
    }
    free(dictionary->pairs.items[at].value);
    dictionary->pairs.items[at].value = copy;
    return CKPT_OK;
}

const char *ckpt__dictionary_get(const ckpt__dictionary *dictionary, const char *key)
{
    size_t at = ckpt__index_find(&dictionary->index, key);
    return at == CKPT__NONE ? NULL : dictionary->pairs.items[at].value;
}

int ckpt__dictionary_merge(ckpt__dictionary *to, const ckpt__dictionary *from)
{
    for (size_t i = 0; i < from->pairs.count; i++) {
        const ckpt__pair *pair = &from->pairs.items[i];
        if (!ckpt__dictionary_get(to, pair->key))
            CKPT_TRY(ckpt__dictionary_set(to, pair->key, pair->value));
    }
    return CKPT_OK;
}

void ckpt__dictionary_clear(ckpt__dictionary *dictionary)
{
    for (size_t i = 0; i < dictionary->pairs.count; i++)
        free(dictionary->pairs.items[i].value);
    CKPT_CLEAR(&dictionary->pairs);
    ckpt__index_clear(&dictionary->index);
    ckpt__arena_clear(&dictionary->keys);
}
