/* The part of the CUDA driver's interface that the library uses, declared here so that the build
 * needs no toolkit. tests/cuda/real/abi.cpp compares it with <cuda.h>. */
#pragma once

#include <stddef.h>

enum {
    CUDA__OUT_OF_MEMORY = 2,

    CUDA__ATTRIBUTE_CONTEXT = 1,
    CUDA__ATTRIBUTE_MEMORY_TYPE = 2,
    CUDA__ATTRIBUTE_DEVICE = 9,

    CUDA__HOST_MEMORY = 1,
    CUDA__DEVICE_MEMORY = 2,

    CUDA__PORTABLE = 1,
    CUDA__STREAM_NON_BLOCKING = 1,
    CUDA__EVENT_BLOCKING = 1,
    CUDA__EVENT_UNTIMED = 2,
    CUDA__NOT_CAPTURING = 0,
    CUDA__CAPTURE_RELAXED = 2
};

typedef unsigned long long cuda__pointer;

typedef struct cuda__side {
    size_t x, y;
    unsigned memory_type;
    void *host;
    cuda__pointer device;
    void *array;
    size_t pitch;
} cuda__side;

typedef struct cuda__copy_2d {
    cuda__side from, to;
    size_t width, height;
} cuda__copy_2d;

/* Each function's name here, its exported name, and its parameters. All return a CUresult.
 * Contexts, streams and events are opaque pointers. */
#define CUDA__FUNCTIONS(X)                                                                         \
    X(init, cuInit, (unsigned flags))                                                              \
    X(describe, cuGetErrorString, (int result, const char **text))                                 \
    X(get_device, cuDeviceGet, (int *device, int number))                                          \
    X(retain_context, cuDevicePrimaryCtxRetain, (void **context, int device))                      \
    X(push_context, cuCtxPushCurrent_v2, (void *context))                                          \
    X(pop_context, cuCtxPopCurrent_v2, (void **context))                                           \
    X(swap_capture_mode, cuThreadExchangeStreamCaptureMode, (int *mode))                           \
    X(get_attributes, cuPointerGetAttributes,                                                      \
      (unsigned count, int *attributes, void **values, cuda__pointer pointer))                     \
    X(allocate_host, cuMemHostAlloc, (void **host, size_t size, unsigned flags))                   \
    X(free_host, cuMemFreeHost, (void *host))                                                      \
    X(copy_to_host, cuMemcpyDtoHAsync_v2,                                                          \
      (void *to, cuda__pointer from, size_t size, void *stream))                                   \
    X(copy_to_device, cuMemcpyHtoDAsync_v2,                                                        \
      (cuda__pointer to, const void *from, size_t size, void *stream))                             \
    X(copy_2d, cuMemcpy2DAsync_v2, (const cuda__copy_2d *copy, void *stream))                      \
    X(create_stream, cuStreamCreate, (void **stream, unsigned flags))                              \
    X(destroy_stream, cuStreamDestroy_v2, (void *stream))                                          \
    X(is_capturing, cuStreamIsCapturing, (void *stream, int *status))                              \
    X(await_event, cuStreamWaitEvent, (void *stream, void *event, unsigned flags))                 \
    X(synchronize_stream, cuStreamSynchronize, (void *stream))                                     \
    X(create_event, cuEventCreate, (void **event, unsigned flags))                                 \
    X(destroy_event, cuEventDestroy_v2, (void *event))                                             \
    X(record_event, cuEventRecord, (void *event, void *stream))                                    \
    X(synchronize_event, cuEventSynchronize, (void *event))
