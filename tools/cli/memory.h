/* Allocation for commands, which fail when memory runs out. */
#pragma once

#include <stdlib.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Zeroed, and never NULL. */
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull));

/* Zeroed, a list is empty. Free its items. */
#define LIST(type)                                                                                 \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                      \
        size_t count;                                                                              \
    }

#define APPEND(list, ...)                                                                          \
    ((list)->items = make_room((list)->items, (list)->count, sizeof *(list)->items),               \
     (list)->items[(list)->count] = (__VA_ARGS__), (void)(list)->count++)

typedef LIST(const char *) text_list;

void *make_room(void *items, size_t count, size_t size) __attribute__((returns_nonnull));

/* As qsort, but `items` may be NULL where there are none. */
void sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));
