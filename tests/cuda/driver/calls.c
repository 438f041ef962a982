/* The driver's functions. The numbers and the struct are written out from <cuda.h> again, so that
 * they check the library's. There is no function that synchronizes a device. */
#include "machine.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define DRIVER(name, ...)                                                                          \
    __attribute__((visibility("default"))) int name(__VA_ARGS__);                                  \
    int name(__VA_ARGS__)

/* Starts a function that can be made to fail, and one that also needs a context. */
#define FALLIBLE()                                                                                 \
    LOCKED();                                                                                      \
    if (strikes(__func__))                                                                         \
    return UNKNOWN
#define IN_CONTEXT()                                                                               \
    FALLIBLE();                                                                                    \
    if (!current)                                                                                  \
    return mistake(INVALID_CONTEXT, "no context is current")

enum {
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    INVALID_DEVICE = 101,
    INVALID_CONTEXT = 201,
    INVALID_HANDLE = 400,
    UNKNOWN = 999
};

enum {
    HOST = 1,
    DEVICE = 2,
    RELAXED = 2
};

struct copy_2d {
    size_t from_x, from_y;
    int from_type;
    const void *from_host;
    unsigned long long from_device;
    void *from_array;
    size_t from_pitch, to_x, to_y;
    int to_type;
    void *to_host;
    unsigned long long to_device;
    void *to_array;
    size_t to_pitch, width, height;
};

struct event {
    int device;
    bool blocks;
    struct stream *stream;
    uint64_t position;
};

static int contexts[SIM_DEVICES] = {0, 1, 2, 3}, other_context;
static _Thread_local int *current;
static _Thread_local int capture_mode;

static struct fault {
    size_t calls, first;
    bool lasting;
    const char *struck;
} fault = {.first = SIZE_MAX};

const char *sim_fail(size_t first, bool lasting)
{
    LOCKED();
    const char *struck = fault.struck;
    fault = (struct fault){.first = first, .lasting = lasting};
    return struck;
}

static bool strikes(const char *name)
{
    size_t call = fault.calls++;
    if (call == fault.first)
        fault.struck = name;
    return call == fault.first || (fault.lasting && call > fault.first);
}

static char *address_of(unsigned long long pointer)
{
    return (char *)(uintptr_t)pointer; /* NOLINT(performance-no-int-to-ptr) */
}

static int mistake(int result, const char *what)
{
    machine.counts.mistakes++;
    machine.last_mistake = what;
    return result;
}

DRIVER(cuInit, unsigned flags)
{
    return flags ? INVALID_VALUE : 0;
}

DRIVER(cuGetErrorString, int result, const char **text)
{
    *text = result == UNKNOWN ? "simulated failure" : NULL;
    return *text ? 0 : INVALID_VALUE;
}

DRIVER(cuDeviceGet, int *device, int number)
{
    FALLIBLE();
    *device = 100 + number;
    return number < SIM_DEVICES ? 0 : INVALID_DEVICE;
}

DRIVER(cuDevicePrimaryCtxRetain, void **context, int device)
{
    FALLIBLE();
    *context = &contexts[device - 100];
    return 0;
}

DRIVER(cuCtxPushCurrent_v2, void *context)
{
    FALLIBLE();
    current = context;
    machine.counts.handles++;
    return 0;
}

DRIVER(cuCtxPopCurrent_v2, void **context)
{
    LOCKED();
    if (!current || capture_mode != 0)
        return mistake(INVALID_CONTEXT, "the thread is not left as it was");
    *context = current;
    current = NULL;
    machine.counts.handles--;
    return 0;
}

DRIVER(cuThreadExchangeStreamCaptureMode, int *mode)
{
    int before = capture_mode;
    capture_mode = *mode;
    *mode = before;
    return 0;
}

DRIVER(cuPointerGetAttributes, unsigned count, int *attributes, void **values,
       unsigned long long pointer)
{
    FALLIBLE();
    const struct block *block = find_block(address_of(pointer), 1);
    bool on_device = block && block->device >= 0;
    for (unsigned i = 0; i < count; i++) {
        if (attributes[i] == 1) /* the last device's memory is as from a pool */
            *(void **)values[i] = !on_device || block->device == SIM_DEVICES - 1 ? NULL
                                  : block->is_foreign                            ? &other_context
                                                      : &contexts[block->device];
        else if (attributes[i] == 2)
            *(unsigned *)values[i] = on_device ? DEVICE : block ? HOST : 0;
        else if (attributes[i] == 9)
            *(int *)values[i] = on_device ? block->device : -2;
        else
            return mistake(INVALID_VALUE, "an unknown attribute");
    }
    return 0;
}

DRIVER(cuMemHostAlloc, void **host, size_t size, unsigned flags)
{
    IN_CONTEXT();
    if (flags != 1 || capture_mode != RELAXED)
        return mistake(INVALID_VALUE, "pinned memory is for one device, or breaks a capture");
    if (machine.pinning_limit && size > machine.pinning_limit)
        return OUT_OF_MEMORY;
    *host = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (*host == MAP_FAILED)
        return OUT_OF_MEMORY;
    add_block((struct block){.address = *host, .bytes = *host, .size = size, .device = -1});
    machine.counts.pinnings++;
    machine.counts.pinned_bytes += size;
    return 0;
}

/* As the real one does, this waits for the devices. */
DRIVER(cuMemFreeHost, void *host)
{
    LOCKED();
    struct block *block = find_block(host, 1);
    if (!current || !block || block->address != host)
        return mistake(INVALID_VALUE, "that is not pinned memory");
    run_everything();
    machine.counts.device_synchronizations++;
    machine.counts.pinned_bytes -= block->size;
    munmap(host, block->size);
    remove_block(block);
    return 0;
}

static int copy(struct step step, bool to_device, void *handle)
{
    struct stream *stream = stream_of(handle, *current);
    const struct block *to = find_block(step.to, (step.rows - 1) * step.to_pitch + step.width);
    const struct block *from =
        find_block(step.from, (step.rows - 1) * step.from_pitch + step.width);
    if (!to || !from)
        return mistake(INVALID_VALUE, "a copy is of pageable memory, or leaves its allocation");
    if ((to_device ? to : from)->device != *current || (to_device ? from : to)->device != -1)
        return mistake(INVALID_VALUE, "a copy is not between this device and the host");
    if (!stream->is_library || stream->is_destroyed || stream->device != *current)
        return mistake(INVALID_HANDLE, "a copy is not in the library's stream for the device");
    step.to = to->bytes + (step.to - to->address);
    step.from = from->bytes + (step.from - from->address);
    add_step(stream, &step, 0);
    machine.counts.copies++;
    *(to_device ? &machine.counts.to_device : &machine.counts.to_host) += step.width * step.rows;
    return 0;
}

DRIVER(cuMemcpyDtoHAsync_v2, void *to, unsigned long long from, size_t size, void *stream)
{
    IN_CONTEXT();
    return copy((struct step){.to = to, .from = address_of(from), .width = size, .rows = 1}, false,
                stream);
}

DRIVER(cuMemcpyHtoDAsync_v2, unsigned long long to, const void *from, size_t size, void *stream)
{
    IN_CONTEXT();
    return copy((struct step){.to = address_of(to), .from = from, .width = size, .rows = 1}, true,
                stream);
}

DRIVER(cuMemcpy2DAsync_v2, const struct copy_2d *c, void *stream)
{
    IN_CONTEXT();
    if (c->from_x || c->from_y || c->to_x || c->to_y ||
        c->from_type + c->to_type != HOST + DEVICE || c->width > c->from_pitch ||
        c->width > c->to_pitch || c->from_pitch > INT32_MAX || c->to_pitch > INT32_MAX)
        return mistake(INVALID_VALUE, "a copy of rows is malformed");
    bool to_device = c->to_type == DEVICE;
    return copy((struct step){.to = to_device ? address_of(c->to_device) : c->to_host,
                              .from = to_device ? c->from_host : address_of(c->from_device),
                              .width = c->width,
                              .rows = c->height,
                              .to_pitch = c->to_pitch,
                              .from_pitch = c->from_pitch},
                to_device, stream);
}

DRIVER(cuStreamCreate, void **out, unsigned flags)
{
    IN_CONTEXT();
    if (flags != 1)
        return mistake(INVALID_VALUE, "a stream waits for the default one");
    struct stream *stream = *out = new_stream(*current);
    stream->is_library = true;
    machine.counts.handles++;
    return 0;
}

DRIVER(cuStreamDestroy_v2, void *handle)
{
    LOCKED();
    struct stream *stream = handle;
    stream->is_destroyed = true;
    machine.counts.handles--;
    for (const struct step *step = stream->first; step; step = step->next)
        if (!step->after)
            return mistake(0, "a stream is given up with copies in progress");
    return 0;
}

DRIVER(cuStreamIsCapturing, void *stream, int *status)
{
    IN_CONTEXT();
    *status = stream_of(stream, *current)->is_capturing;
    return 0;
}

DRIVER(cuStreamWaitEvent, void *stream, void *handle, unsigned flags)
{
    IN_CONTEXT();
    const struct event *event = handle;
    if (flags || !stream_of(stream, *current)->is_library)
        return mistake(INVALID_VALUE, "the application's stream is made to wait");
    add_step(stream, &(struct step){.after = event->stream, .position = event->position}, 0);
    return 0;
}

/* On a real device, an error that this reports has also ended the stream's work. */
DRIVER(cuStreamSynchronize, void *handle)
{
    LOCKED();
    struct stream *stream = stream_of(handle, 0);
    if (!stream->is_library || !fault.struck)
        mistake(0, "a thread spins on a stream");
    run_until(stream, stream->added);
    return strikes(__func__) ? UNKNOWN : 0;
}

DRIVER(cuEventCreate, void **out, unsigned flags)
{
    IN_CONTEXT();
    struct event *event = *out = malloc(sizeof *event);
    if (!event)
        return OUT_OF_MEMORY;
    *event = (struct event){.device = *current, .blocks = flags & 1};
    machine.counts.handles++;
    return flags & 2 ? 0 : mistake(0, "an event is timed");
}

DRIVER(cuEventDestroy_v2, void *event)
{
    LOCKED();
    free(event);
    machine.counts.handles--;
    return 0;
}

DRIVER(cuEventRecord, void *handle, void *stream)
{
    IN_CONTEXT();
    struct event *event = handle;
    event->stream = stream_of(stream, *current);
    event->position = event->stream->added;
    return event->stream->device == event->device ? 0 : INVALID_HANDLE;
}

DRIVER(cuEventSynchronize, void *handle)
{
    IN_CONTEXT();
    const struct event *event = handle;
    if (!event->blocks || !event->stream->is_library || capture_mode != RELAXED)
        mistake(0, "a wait spins, is for the application's stream, or breaks a capture");
    while (machine.stalled)
        pthread_cond_wait(&machine.resumed, &machine.lock);
    run_until(event->stream, event->position);
    machine.counts.waits++;
    return 0;
}
