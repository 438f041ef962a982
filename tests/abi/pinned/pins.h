/* What a program that was compiled against a release relies on, as assertions for the compiler.
 *
 * Each file here is one library's interface, and its FUNCTION lines are the list of the symbols
 * that the library exports. What a later version adds to libckpt is in a folder with that version's
 * name. Never change or remove a line, except to raise the size of a struct that has grown. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* With no padding, a struct that has its size and these fields has no others. */
#if UINTPTR_MAX == UINT64_MAX
#pragma GCC diagnostic error "-Wpadded"
#define ON_64_BITS(condition) (condition)
#else
#define ON_64_BITS(condition) 1
#endif

#define HAS_TYPE(what, ...) __builtin_types_compatible_p(__typeof__(what), __VA_ARGS__)

#define FUNCTION(name, ...) _Static_assert(HAS_TYPE(name, __VA_ARGS__), #name)
#define CALLBACK(type, ...) _Static_assert(HAS_TYPE(type, __VA_ARGS__), #type)
#define HANDLE(type) _Static_assert(HAS_TYPE(type, struct type), #type)
#define ENUM(type) _Static_assert(sizeof(type) == 4, #type)
#define VALUE(name, value) _Static_assert((name) == (value), #name)
#define STRUCT(type, size) _Static_assert(ON_64_BITS(sizeof(type) == (size)), #type)
#define FIELD(type, offset, name, ...)                                                             \
    _Static_assert(ON_64_BITS(offsetof(type, name) == (offset)) &&                                 \
                       HAS_TYPE(((type *)0)->name, __VA_ARGS__),                                   \
                   #type "." #name)

/* A macro that makes a value of this type. Some call functions, so each is checked inside one. */
#define MAKER(use, type) MAKER_ON(__LINE__, HAS_TYPE(use, type), #use)
#define MAKER_ON(line, holds, text) MAKER_IN(line, holds, text)
#define MAKER_IN(line, holds, text)                                                                \
    __attribute__((unused)) static void maker_##line(void)                                         \
    {                                                                                              \
        _Static_assert(holds, text);                                                               \
    }                                                                                              \
    _Static_assert(1, "takes the semicolon")
