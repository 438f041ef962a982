#include "format/foreign/pickle/pickle.h"

#include "base/text.h"

#include <string.h>

enum {
    LEAST_MEMORY = 16 << 20,
    MOST_MEMORY = 1 << 30,
    MEMORY_FOR_A_BYTE = 1024
};

int ckpt__pickles_spend(ckpt__pickles *pickles, uint64_t bytes)
{
    uint64_t limit = CKPT_MIN(LEAST_MEMORY + pickles->input * MEMORY_FOR_A_BYTE, MOST_MEMORY);
    if (bytes > limit - pickles->spent)
        return ckpt__fail(
            CKPT_ERR_LIMIT,
            "its pickled values unfold past the limit, which for their size is %d MiB",
            (int)(limit >> 20));
    pickles->spent += bytes;
    return CKPT_OK;
}

int ckpt__pickles_allocate(ckpt__pickles *pickles, uint64_t size, void **out)
{
    CKPT_TRY(ckpt__pickles_spend(pickles, size));
    return (*out = ckpt__arena_alloc(&pickles->arena, size, 1)) ? CKPT_OK : CKPT_ERR_MEMORY;
}

int ckpt__pickles_add_input(ckpt__pickles *pickles, uint64_t size, void **out)
{
    if (size > CKPT_MAX_HEADER_BYTES)
        return ckpt__fail(CKPT_ERR_LIMIT, "its pickle has more bytes than the limit of %d",
                          CKPT_MAX_HEADER_BYTES);
    pickles->input += size;
    return ckpt__pickles_allocate(pickles, size, out);
}

void ckpt__pickles_clear(ckpt__pickles *pickles)
{
    ckpt__arena_clear(&pickles->arena);
    CKPT_CLEAR(&pickles->persistent);
    pickles->input = pickles->spent = 0;
}

int ckpt__pickled_new(ckpt__pickles *pickles, ckpt__pickled value, ckpt__pickled **out)
{
    void *memory;
    CKPT_TRY(ckpt__pickles_allocate(pickles, sizeof value, &memory));
    *out = memory;
    **out = value;
    return CKPT_OK;
}

int ckpt__pickled_append(ckpt__pickles *pickles, ckpt__pickled *container, ckpt__pickled *item)
{
    size_t count = container->count;
    /* The array is full whenever its length is zero or a power of two. */
    if ((count & (count - 1)) == 0) {
        void *larger;
        CKPT_TRY(ckpt__pickles_allocate(pickles, CKPT_MAX(2 * count, 1) * sizeof item, &larger));
        if (count > 0)
            memcpy(larger, container->items, count * sizeof item);
        container->items = larger;
    }
    container->items[container->count++] = item;
    return CKPT_OK;
}

bool ckpt__pickled_is_text(const ckpt__pickled *value)
{
    return ckpt__pickled_is(value, CKPT__PICKLED_TEXT) ||
           ckpt__pickled_is(value, CKPT__PICKLED_OLD_TEXT);
}

bool ckpt__pickled_equals(const ckpt__pickled *value, const char *text)
{
    return ckpt__pickled_is_text(value) && value->count == strlen(text) &&
           memcmp(value->bytes, text, value->count) == 0;
}

int ckpt__pickled_text(ckpt__pickles *pickles, const ckpt__pickled *value, const char **out)
{
    void *copy;
    *out = NULL;
    if (!ckpt__pickled_is_text(value))
        return CKPT_OK;
    CKPT_TRY(ckpt__pickles_allocate(pickles, (uint64_t)value->count + 1, &copy));
    if (ckpt__utf8_valid(value->bytes, value->count))
        *out = memcpy(copy, value->bytes, value->count);
    return CKPT_OK;
}

static const ckpt__pickled *items_of(const ckpt__pickled *value)
{
    if (strcmp(ckpt__pickled_maker(value), "torch.Size") == 0)
        value = value->object->arguments->count ? value->object->arguments->items[0] : NULL;
    return ckpt__pickled_is(value, CKPT__PICKLED_TUPLE) ||
                   ckpt__pickled_is(value, CKPT__PICKLED_LIST)
               ? value
               : NULL;
}

size_t ckpt__pickled_length(const ckpt__pickled *sequence)
{
    sequence = items_of(sequence);
    return sequence ? sequence->count : 0;
}

ckpt__pickled *ckpt__pickled_at(const ckpt__pickled *sequence, size_t index)
{
    sequence = items_of(sequence);
    return sequence && index < sequence->count ? sequence->items[index] : NULL;
}

bool ckpt__pickled_count(const ckpt__pickled *value, int64_t *out)
{
    if (!ckpt__pickled_is(value, CKPT__PICKLED_INT) || value->integer < 0)
        return false;
    *out = value->integer;
    return true;
}

bool ckpt__pickled_shape(const ckpt__pickled *sequence, size_t *rank, int64_t *out)
{
    sequence = items_of(sequence);
    if (!sequence || sequence->count > CKPT_MAX_RANK)
        return false;
    for (*rank = 0; *rank < sequence->count; ++*rank)
        if (!ckpt__pickled_count(sequence->items[*rank], &out[*rank]))
            return false;
    return true;
}

ckpt__pickled *ckpt__pickled_get(const ckpt__pickled *value, const char *key)
{
    enum {
        MOST_SEARCHED = 256 /* as one large dict could stand for a million small ones */
    };
    if (ckpt__pickled_is(value, CKPT__PICKLED_OBJECT))
        value = value->object->state;
    if (!ckpt__pickled_is(value, CKPT__PICKLED_DICT))
        return NULL;
    for (size_t i = 0; i < CKPT_MIN(value->count, MOST_SEARCHED); i += 2)
        if (ckpt__pickled_equals(value->items[i], key))
            return value->items[i + 1];
    return NULL;
}

const char *ckpt__pickled_name(const ckpt__pickled *global)
{
    return ckpt__pickled_is(global, CKPT__PICKLED_GLOBAL) ? global->bytes : "";
}

const char *ckpt__pickled_maker(const ckpt__pickled *object)
{
    return ckpt__pickled_is(object, CKPT__PICKLED_OBJECT)
               ? ckpt__pickled_name(object->object->maker)
               : "";
}

ckpt__pickled *ckpt__pickled_argument(const ckpt__pickled *object, size_t index)
{
    return ckpt__pickled_is(object, CKPT__PICKLED_OBJECT)
               ? ckpt__pickled_at(object->object->arguments, index)
               : NULL;
}
