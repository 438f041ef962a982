/* The table of operations for CUDA. */
#include "base/error.h"
#include "variables/accelerator/bus.h"
#include "variables/accelerator/cuda_driver.h"

#include <stdatomic.h>
#include <sys/mman.h>

static const struct ckpt__cuda_driver *const cuda = &ckpt__cuda_driver;

/* Pinning is slow, and unpinning waits for the device, so the ring's slots are kept between calls.
 */
static void *_Atomic spare_slots[CKPT__RING_SLOTS];

/* The arguments of one operation. */
struct call {
    void *queue, *stream, *host;
    size_t size;
    const ckpt_device_copy *copy;
};

static int locate(void *context, const void *data, int32_t *device)
{
    void *owner = NULL, *primary;
    unsigned type = 0;
    int attributes[] = {CUDA__ATTRIBUTE_MEMORY_TYPE, CUDA__ATTRIBUTE_DEVICE,
                        CUDA__ATTRIBUTE_CONTEXT};
    void *values[] = {&type, device, &owner};
    (void)context;
    CKPT_TRY(ckpt__cuda_load());
    CKPT_TRY(ckpt__cuda_check(
        cuda->get_attributes(CKPT_COUNT(attributes), attributes, values, (uintptr_t)data),
        "examine the pointer"));
    if (type != CUDA__DEVICE_MEMORY)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "its data is not in the memory of a CUDA device");
    CKPT_TRY(ckpt__cuda_context(*device, &primary));
    /* Memory from a pool or a virtual mapping names no context. */
    if (owner && owner != primary)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "its data is not of the primary context of cuda:%d",
                          *device);
    return CKPT_OK;
}

static int pin(void *argument)
{
    struct call *call = argument;
    CKPT_TRY(ckpt__cuda_check(cuda->allocate_host(&call->host, call->size, CUDA__PORTABLE),
                              "allocate pinned memory"));
    /* A child, such as a data loader's worker, would keep the pages from being freed. */
    madvise(call->host, call->size, MADV_DONTFORK);
    return CKPT_OK;
}

static int allocate(void *context, int32_t device, size_t size, void **host)
{
    struct call call = {.size = size};
    (void)context;
    for (size_t i = 0; size == CKPT__SLOT_BYTES && i < CKPT_COUNT(spare_slots); i++)
        if ((*host = atomic_exchange(&spare_slots[i], NULL)))
            return CKPT_OK;
    CKPT_TRY(ckpt__cuda_on(device, pin, &call));
    *host = call.host;
    return CKPT_OK;
}

static int unpin(void *host)
{
    cuda->free_host(host);
    return CKPT_OK;
}

static void release(void *context, int32_t device, void *host, size_t size)
{
    (void)context;
    for (size_t i = 0; size == CKPT__SLOT_BYTES && i < CKPT_COUNT(spare_slots); i++)
        if (atomic_compare_exchange_strong(&spare_slots[i], &(void *){NULL}, host))
            return;
    ckpt__cuda_on(device, unpin, host);
}

static int create_stream(void *queue)
{
    return ckpt__cuda_check(cuda->create_stream(queue, CUDA__STREAM_NON_BLOCKING),
                            "create a stream");
}

static int open_queue(void *context, int32_t device, void **queue)
{
    (void)context;
    return ckpt__cuda_on(device, create_stream, queue);
}

static int destroy_stream(void *queue)
{
    cuda->destroy_stream(queue);
    return CKPT_OK;
}

static void close_queue(void *context, int32_t device, void *queue)
{
    (void)context;
    ckpt__cuda_on(device, destroy_stream, queue);
}

/* Makes `queue`, or this thread if it is NULL, wait for the work that is now in `stream`. */
static int await_stream(void *stream, void *queue)
{
    void *event;
    unsigned flags = CUDA__EVENT_UNTIMED | (queue ? 0 : CUDA__EVENT_BLOCKING);
    CKPT_TRY(ckpt__cuda_check(cuda->create_event(&event, flags), "create an event"));
    int status = ckpt__cuda_check(cuda->record_event(event, stream),
                                  "record an event in the stream, which must be this device's");
    if (status == CKPT_OK && queue)
        status = ckpt__cuda_check(cuda->await_event(queue, event, 0), "order the streams");
    else if (status == CKPT_OK)
        status = ckpt__cuda_check(cuda->synchronize_event(event), "finish a copy");
    cuda->destroy_event(event);
    return status;
}

static int order_streams(void *argument)
{
    const struct call *call = argument;
    int capture = CUDA__NOT_CAPTURING;
    CKPT_TRY(ckpt__cuda_check(cuda->is_capturing(call->stream, &capture), "examine the stream"));
    if (capture != CUDA__NOT_CAPTURING)
        return ckpt__fail(CKPT_ERR_STATE, "the stream is being captured into a CUDA graph");
    return await_stream(call->stream, call->queue);
}

static int follow(void *context, int32_t device, void *queue, void *stream)
{
    (void)context;
    return ckpt__cuda_on(device, order_streams, &(struct call){.queue = queue, .stream = stream});
}

static int copy_row(const ckpt_device_copy *copy, uint64_t row, void *queue)
{
    cuda__pointer device = (uintptr_t)copy->device_data + row * copy->device_pitch;
    char *host = (char *)copy->host_data + row * copy->host_pitch;
    return copy->to_device ? cuda->copy_to_device(device, host, copy->width, queue)
                           : cuda->copy_to_host(host, device, copy->width, queue);
}

static int copy_rows(const ckpt_device_copy *copy, void *queue)
{
    cuda__side device = {.memory_type = CUDA__DEVICE_MEMORY,
                         .device = (uintptr_t)copy->device_data,
                         .pitch = copy->device_pitch};
    cuda__side host = {
        .memory_type = CUDA__HOST_MEMORY, .host = copy->host_data, .pitch = copy->host_pitch};
    return cuda->copy_2d(&(cuda__copy_2d){copy->to_device ? host : device,
                                          copy->to_device ? device : host, copy->width, copy->rows},
                         queue);
}

static int start_copy(void *argument)
{
    const struct call *call = argument;
    const ckpt_device_copy *copy = call->copy;
    /* The driver takes no longer pitch. */
    if (copy->rows > 1 && CKPT_MAX(copy->device_pitch, copy->host_pitch) <= INT32_MAX)
        return ckpt__cuda_check(copy_rows(copy, call->queue), "start a copy");
    for (uint64_t row = 0; row < copy->rows; row++)
        CKPT_TRY(ckpt__cuda_check(copy_row(copy, row, call->queue), "start a copy"));
    return CKPT_OK;
}

static int copy_box(void *context, int32_t device, void *queue, const ckpt_device_copy *copy)
{
    (void)context;
    return ckpt__cuda_on(device, start_copy, &(struct call){.queue = queue, .copy = copy});
}

static int finish_copies(void *queue)
{
    return await_stream(queue, NULL);
}

/* Waiting for the stream itself spins, and takes in the copies that other threads add. But it needs
 * no event, and even after a failure the copies must end before their memory is used again. */
static int wait_for(void *context, int32_t device, void *queue)
{
    (void)context;
    int status = ckpt__cuda_on(device, finish_copies, queue);
    if (status != CKPT_OK)
        cuda->synchronize_stream(queue);
    return status;
}

const ckpt_accelerator *ckpt_cuda(void)
{
    static const ckpt_accelerator table = {.struct_size = sizeof table,
                                           .locate = locate,
                                           .allocate = allocate,
                                           .release = release,
                                           .open = open_queue,
                                           .close = close_queue,
                                           .follow = follow,
                                           .copy = copy_box,
                                           .wait = wait_for};
    return &table;
}
