#include "cli/memory.h"

#include "cli/messages.h"

void *allocate(size_t count, size_t size)
{
    void *items = calloc(count ? count : 1, size ? size : 1);
    if (!items)
        fail("out of memory");
    return items;
}

/* A list is full whenever its length is zero or a power of two. */
void *make_room(void *items, size_t count, size_t size)
{
    if (count & (count - 1))
        return items;
    void *larger = realloc(items, (count ? 2 * count : 1) * size);
    if (!larger)
        fail("out of memory");
    return larger;
}

void sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *))
{
    if (count > 1)
        qsort(items, count, size, compare);
}
