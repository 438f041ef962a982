#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum {
    PAGE = 4096,
    FIRST_BLOCK = 1 << 10,
    LARGEST_BLOCK = 1 << 20
};

struct ckpt__arena_block {
    struct ckpt__arena_block *next;
    size_t used, size;
    max_align_t bytes[];
};

static void *out_of_memory(size_t count, size_t size)
{
    ckpt_set_error(CKPT_ERR_MEMORY, "out of memory: cannot allocate %.0f bytes",
                   (double)count * (double)size);
    return NULL;
}

static int is_too_large(size_t count, size_t size)
{
    return size != 0 && count > PTRDIFF_MAX / 4 / size;
}

void *ckpt__calloc(size_t count, size_t size)
{
    void *memory = is_too_large(count, size) ? NULL : calloc(CKPT_MAX(count * size, 1), 1);
    return memory ? memory : out_of_memory(count, size);
}

void *ckpt__grow(void *items, size_t *capacity, size_t count, size_t more, size_t size)
{
    size_t wanted = CKPT_MAX(CKPT_MAX(count + more, 2 * *capacity), 4);
    void *grown = NULL;
    if (!is_too_large(more, size) && !is_too_large(wanted, size))
        grown = realloc(items, wanted * size);
    if (!grown) {
        out_of_memory(wanted, size);
        return items;
    }
    *capacity = wanted;
    return grown;
}

void ckpt__sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *))
{
    const char *bytes = items;
    size_t sorted = 1;
    while (sorted < count && compare(bytes + (sorted - 1) * size, bytes + sorted * size) <= 0)
        sorted++;
    if (sorted < count)
        qsort(items, count, size, compare);
}

/* Huge pages mean fewer faults, and far fewer segments in a direct transfer. Memory from malloc()
 * may already have small ones, and would stay with the process after the call. */
static ckpt__scratch map_huge_pages(size_t size)
{
    size = ckpt__round_up(size, CKPT__HUGE_PAGE);
    unsigned char *mapping = mmap(NULL, size + CKPT__HUGE_PAGE, PROT_READ | PROT_WRITE,
                                  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return (ckpt__scratch){0};
    unsigned char *bytes = mapping + -(uintptr_t)mapping % CKPT__HUGE_PAGE;
    madvise(bytes, size, MADV_HUGEPAGE);
    return (ckpt__scratch){bytes, size, mapping};
}

static ckpt__scratch allocate_pages(size_t size)
{
    void *bytes;
    size = ckpt__round_up(CKPT_MAX(size, 1), PAGE);
    if (posix_memalign(&bytes, PAGE, size) != 0)
        return (ckpt__scratch){0};
    return (ckpt__scratch){bytes, size, NULL};
}

int ckpt__scratch_reserve(ckpt__scratch *scratch, size_t size)
{
    if (scratch->bytes && scratch->size >= size)
        return CKPT_OK;
    ckpt__scratch_clear(scratch);
    if (!is_too_large(size, 1))
        *scratch = size >= CKPT__HUGE_PAGE ? map_huge_pages(size) : allocate_pages(size);
    if (scratch->bytes)
        return CKPT_OK;
    out_of_memory(size, 1);
    return CKPT_ERR_MEMORY;
}

void ckpt__scratch_clear(ckpt__scratch *scratch)
{
    if (scratch->mapping)
        munmap(scratch->mapping, scratch->size + CKPT__HUGE_PAGE);
    else
        free(scratch->bytes);
    *scratch = (ckpt__scratch){0};
}

void *ckpt__arena_alloc(ckpt__arena *arena, size_t count, size_t size)
{
    if (is_too_large(count, size))
        return out_of_memory(count, size);
    size_t bytes = ckpt__round_up(count * size, sizeof(int64_t));
    struct ckpt__arena_block *block = arena->blocks;
    if (!block || block->size - block->used < bytes) {
        size_t usual = block ? CKPT_MIN(2 * block->size, LARGEST_BLOCK) : FIRST_BLOCK;
        size_t block_size = CKPT_MAX(usual, bytes);
        if (!(block = ckpt__calloc(1, sizeof *block + block_size)))
            return NULL;
        block->next = arena->blocks;
        block->size = block_size;
        arena->blocks = block;
    }
    block->used += bytes;
    return (unsigned char *)block->bytes + block->used - bytes;
}

void *ckpt__arena_copy(ckpt__arena *arena, const void *bytes, size_t size)
{
    void *copy = ckpt__arena_alloc(arena, size, 1);
    return copy && size ? memcpy(copy, bytes, size) : copy;
}

int ckpt__arena_numbers(ckpt__arena *arena, size_t count, const int64_t **numbers)
{
    *numbers = ckpt__arena_copy(arena, *numbers, count * sizeof **numbers);
    return *numbers ? CKPT_OK : CKPT_ERR_MEMORY;
}

int ckpt__arena_text(ckpt__arena *arena, const char *text, const char **out)
{
    *out = text ? ckpt__arena_copy(arena, text, strlen(text) + 1) : NULL;
    return *out || !text ? CKPT_OK : CKPT_ERR_MEMORY;
}

int ckpt__arena_join(ckpt__arena *arena, const char *start, const char *end, const char **out)
{
    char *text;
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, text, strlen(start) + strlen(end) + 1));
    stpcpy(stpcpy(text, start), end);
    *out = text;
    return CKPT_OK;
}

int ckpt__arena_format(ckpt__arena *arena, const char **out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text;
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, text, size));
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    *out = text;
    return CKPT_OK;
}

void ckpt__arena_clear(ckpt__arena *arena)
{
    while (arena->blocks) {
        struct ckpt__arena_block *next = arena->blocks->next;
        free(arena->blocks);
        arena->blocks = next;
    }
}
