/* Saving and restoring the memory of GPUs and other accelerators.
 *
 * A component whose `accelerator` is set has its `data` in a device's memory, which the library
 * never touches with the CPU. Such a variable can be saved and restored. Calls that read, assign,
 * initialize or compute with its values fail with CKPT_ERR_UNSUPPORTED.
 *
 * A save or a restore comes after all the work that was in the component's `stream` when it was
 * called. It copies on a stream of its own, and waits for no other. When a restore returns, work in
 * any stream sees the new values. */
#ifndef CKPT_ACCELERATOR_H
#define CKPT_ACCELERATOR_H

#include <ckpt/types.h>

CKPT_BEGIN_DECLS

/* A copy between a device and pinned host memory, of `rows` runs of `width` bytes. It stays within
 * one component. */
typedef struct ckpt_device_copy {
    void *device_data, *host_data;
    uint64_t width, rows;
    uint64_t device_pitch, host_pitch; /* from the start of a row to the next; at least `width` */
    uint32_t to_device;                /* 0: to the host */
    uint32_t reserved;                 /* 0 */
} ckpt_device_copy;

/* How to reach one kind of device. All the functions are required, and several threads may call
 * them at once. Those that can fail return CKPT_OK, or fail by ckpt_set_error(). The table must
 * last until its variables, and the savers and managers that saved them, are freed. */
typedef struct ckpt_accelerator {
    uint64_t struct_size;
    void *context;

    /* The number of the device that holds `data`. Called when a variable is made. */
    int (*locate)(void *context, const void *data, int32_t *device);

    /* Pinned host memory, which all of this table's devices can copy to and from. */
    int (*allocate)(void *context, int32_t device, size_t size, void **host);
    void (*release)(void *context, int32_t device, void *host, size_t size);

    /* A queue is a stream of the library's own. It has no copy in progress when it is closed. */
    int (*open)(void *context, int32_t device, void **queue);
    void (*close)(void *context, int32_t device, void *queue);

    /* Makes the queue's later copies wait for the work that is now in a component's `stream`. It
     * does not block. Called on the thread that called the save or the restore. */
    int (*follow)(void *context, int32_t device, void *queue, void *stream);

    /* Starts a copy, and need not wait for it. */
    int (*copy)(void *context, int32_t device, void *queue, const ckpt_device_copy *copy);

    /* Blocks until the copies that were started in the queue have ended, even if it fails. */
    int (*wait)(void *context, int32_t device, void *queue);
} ckpt_accelerator;

#define CKPT_ACCELERATOR(...) CKPT_SIZED(ckpt_accelerator, __VA_ARGS__)

/* The table for NVIDIA's GPUs. A component's `stream` is then a cudaStream_t of the device that
 * holds its data, and NULL is the legacy default stream. The memory must be of the device's primary
 * context, as that of the CUDA runtime is.
 *
 * The driver is loaded when the first variable uses this table. It keeps up to 256 MiB of pinned
 * memory until the process ends, so do not save or restore after cudaDeviceReset(). */
CKPT_API const ckpt_accelerator *ckpt_cuda(void);

CKPT_END_DECLS

#endif
