// Compiles only if the library's declarations of the driver agree with the toolkit's <cuda.h>. Linked
// with the driver or its stub, it also shows that each name is exported.
#include "variables/accelerator/cuda_abi.h"

#include <cuda.h>
#include <string_view>
#include <type_traits>

static_assert(CUDA__OUT_OF_MEMORY == +CUDA_ERROR_OUT_OF_MEMORY);
static_assert(CUDA__ATTRIBUTE_CONTEXT == +CU_POINTER_ATTRIBUTE_CONTEXT);
static_assert(CUDA__ATTRIBUTE_MEMORY_TYPE == +CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
static_assert(CUDA__ATTRIBUTE_DEVICE == +CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
static_assert(CUDA__HOST_MEMORY == +CU_MEMORYTYPE_HOST);
static_assert(CUDA__DEVICE_MEMORY == +CU_MEMORYTYPE_DEVICE);
static_assert(CUDA__PORTABLE == CU_MEMHOSTALLOC_PORTABLE);
static_assert(CUDA__STREAM_NON_BLOCKING == +CU_STREAM_NON_BLOCKING);
static_assert(CUDA__EVENT_BLOCKING == +CU_EVENT_BLOCKING_SYNC);
static_assert(CUDA__EVENT_UNTIMED == +CU_EVENT_DISABLE_TIMING);
static_assert(CUDA__NOT_CAPTURING == +CU_STREAM_CAPTURE_STATUS_NONE);
static_assert(CUDA__CAPTURE_RELAXED == +CU_STREAM_CAPTURE_MODE_RELAXED);

#define SAME_FIELD(ours, theirs)                                                                   \
    static_assert(offsetof(cuda__copy_2d, ours) == offsetof(CUDA_MEMCPY2D, theirs) &&              \
                  sizeof(cuda__copy_2d{}.ours) == sizeof(CUDA_MEMCPY2D{}.theirs))
#define SAME_SIDE(ours, theirs)                                                                    \
    SAME_FIELD(ours.x, theirs##XInBytes);                                                          \
    SAME_FIELD(ours.y, theirs##Y);                                                                 \
    SAME_FIELD(ours.memory_type, theirs##MemoryType);                                              \
    SAME_FIELD(ours.host, theirs##Host);                                                           \
    SAME_FIELD(ours.device, theirs##Device);                                                       \
    SAME_FIELD(ours.array, theirs##Array);                                                         \
    SAME_FIELD(ours.pitch, theirs##Pitch)

SAME_SIDE(from, src);
SAME_SIDE(to, dst);
SAME_FIELD(width, WidthInBytes);
SAME_FIELD(height, Height);
static_assert(sizeof(cuda__copy_2d) == sizeof(CUDA_MEMCPY2D));

// The library writes an enum as int, and a handle as void *.
template <class T> struct plain {
    using type = std::conditional_t<std::is_enum_v<T> && sizeof(T) == sizeof(int), int, T>;
};
template <class T> struct plain<T *> {
    using type = typename plain<T>::type *;
};
template <> struct plain<void> { using type = void; };
template <> struct plain<const void> { using type = const void; };
template <> struct plain<CUctx_st> { using type = void; };
template <> struct plain<CUstream_st> { using type = void; };
template <> struct plain<CUevent_st> { using type = void; };
template <> struct plain<const CUDA_MEMCPY2D> { using type = const cuda__copy_2d; };
template <class Result, class... Parameters> struct plain<Result(Parameters...)> {
    using type = typename plain<Result>::type(typename plain<Parameters>::type...);
};

// A name that is a macro for a later version would expand to another text.
#define EXPANDED(symbol) #symbol
#define SAME_FUNCTION(name, symbol, parameters)                                                    \
    static_assert(std::is_same_v<plain<decltype(symbol)>::type, int parameters>);                  \
    static_assert(std::string_view(#symbol) == EXPANDED(symbol));
CUDA__FUNCTIONS(SAME_FUNCTION)

#define ADDRESS(name, symbol, parameters) reinterpret_cast<void *>(symbol),
void *functions[] = {CUDA__FUNCTIONS(ADDRESS)};

int main() {}
