#include "heap.h"

#include "fault.h"

#include <errno.h>
#include <jansson.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

#define WRAPPED(type, name, ...)                                                                   \
    type __real_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__)

static atomic_ptrdiff_t blocks;

ptrdiff_t heap_blocks(void)
{
    return blocks;
}

static void *counted(void *block)
{
    blocks += block != NULL;
    return block;
}

WRAPPED(void *, malloc, size_t size)
{
    return fault_strike(CALL_HEAP, "malloc") ? NULL : counted(__real_malloc(size));
}

WRAPPED(void *, calloc, size_t count, size_t size)
{
    return fault_strike(CALL_HEAP, "calloc") ? NULL : counted(__real_calloc(count, size));
}

WRAPPED(void *, realloc, void *block, size_t size)
{
    if (fault_strike(CALL_HEAP, "realloc"))
        return NULL;
    return block ? __real_realloc(block, size) : counted(__real_realloc(NULL, size));
}

WRAPPED(int, posix_memalign, void **out, size_t alignment, size_t size)
{
    if (fault_strike(CALL_HEAP, "posix_memalign"))
        return ENOMEM;
    int error = __real_posix_memalign(out, alignment, size);
    blocks += !error;
    return error;
}

WRAPPED(void, free, void *block)
{
    blocks -= block != NULL;
    __real_free(block);
}

/* This is the name of mmap() with 64-bit offsets. */
WRAPPED(void *, mmap64, void *at, size_t size, int protection, int flags, int fd, off_t offset)
{
    if ((flags & MAP_ANONYMOUS) && fault_strike(CALL_HEAP, "mmap"))
        return MAP_FAILED;
    void *mapping = __real_mmap64(at, size, protection, flags, fd, offset);
    blocks += mapping != MAP_FAILED;
    return mapping;
}

WRAPPED(int, munmap, void *mapping, size_t size)
{
    blocks--;
    return __real_munmap(mapping, size);
}

WRAPPED(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes,
        void *(*function)(void *), void *argument)
{
    if (fault_strike(CALL_HEAP, "pthread_create"))
        return EAGAIN;
    return __real_pthread_create(thread, attributes, function, argument);
}

__attribute__((constructor)) static void watch_jansson(void)
{
    json_set_alloc_funcs(__wrap_malloc, __wrap_free);
}
