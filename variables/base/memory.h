/* Allocation, vectors and arenas. A zeroed container is empty, and clearing one cannot fail. */
#pragma once

#include "base/error.h"

#include <stdint.h>
#include <stdlib.h>

/* Points `pointer` at `count` zeroed elements, to be released with free(). Yields a status. */
#define CKPT_ALLOC(pointer, count)                                                                 \
    (((pointer) = ckpt__calloc(count, sizeof *(pointer))) ? CKPT_OK : CKPT_ERR_MEMORY)

/* NULL, with the message set, only if memory ran out. */
void *ckpt__calloc(size_t count, size_t size);

#define CKPT_VECTOR(type)                                                                          \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                      \
        size_t count, capacity;                                                                    \
    }

/* Makes room for `more` elements past the count. Yields a status. */
#define CKPT_RESERVE(vector, more)                                                                 \
    (((vector)->items = ckpt__make_room((vector)->items, &(vector)->capacity, (vector)->count,     \
                                        more, sizeof *(vector)->items)) &&                         \
             (vector)->capacity - (vector)->count >= (more)                                        \
         ? CKPT_OK                                                                                 \
         : CKPT_ERR_MEMORY)

/* Appends a value. Yields a status. */
#define CKPT_PUSH(vector, ...)                                                                     \
    (CKPT_RESERVE(vector, 1) ? CKPT_ERR_MEMORY                                                     \
                             : ((vector)->items[(vector)->count++] = (__VA_ARGS__), CKPT_OK))

#define CKPT_CLEAR(vector)                                                                         \
    (free((vector)->items), (vector)->items = NULL, (vector)->count = (vector)->capacity = 0)

/* Returns `items` as it was, with the message set, if memory ran out. */
void *ckpt__grow(void *items, size_t *capacity, size_t count, size_t more, size_t size);

static inline void *ckpt__make_room(void *items, size_t *capacity, size_t count, size_t more,
                                    size_t size)
{
    return items && *capacity - count >= more ? items
                                              : ckpt__grow(items, capacity, count, more, size);
}

/* Sorts like qsort, but accepts NULL for no elements, and is quick if they are in order. */
void ckpt__sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));

#define CKPT_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static inline uint64_t ckpt__round_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) / unit * unit;
}

enum {
    CKPT__HUGE_PAGE = 2 << 20
};

/* Page-aligned working memory, reused from one task to the next. From the size of a huge page on,
 * it is made of those, and is rounded up to them. */
typedef struct ckpt__scratch {
    unsigned char *bytes;
    size_t size;
    void *mapping; /* NULL if the bytes are from the heap */
} ckpt__scratch;

/* Makes it hold at least `size` bytes. Growing loses the contents. */
int ckpt__scratch_reserve(ckpt__scratch *scratch, size_t size);
void ckpt__scratch_clear(ckpt__scratch *scratch);

/* Many allocations that never move and are released together. */
typedef struct ckpt__arena {
    struct ckpt__arena_block *blocks;
} ckpt__arena;

/* As CKPT_ALLOC, from an arena. */
#define CKPT_ARENA_ALLOC(arena, pointer, count)                                                    \
    (((pointer) = ckpt__arena_alloc(arena, count, sizeof *(pointer))) ? CKPT_OK : CKPT_ERR_MEMORY)

/* Each returns NULL, with the message set, if memory ran out. */
void *ckpt__arena_alloc(ckpt__arena *arena, size_t count, size_t size);
void *ckpt__arena_copy(ckpt__arena *arena, const void *bytes, size_t size);

/* Replaces `*numbers` by a copy. */
int ckpt__arena_numbers(ckpt__arena *arena, size_t count, const int64_t **numbers);

/* Copies a string; NULL stays NULL. */
int ckpt__arena_text(ckpt__arena *arena, const char *text, const char **out);

/* Copies two strings as one. */
int ckpt__arena_join(ckpt__arena *arena, const char *start, const char *end, const char **out);
int ckpt__arena_format(ckpt__arena *arena, const char **out, const char *format, ...)
    CKPT_PRINTF(3, 4);
void ckpt__arena_clear(ckpt__arena *arena);
