#include "variables/accelerator/cuda_driver.h"

#include "base/error.h"
#include "variables/accelerator/bus.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>

struct ckpt__cuda_driver ckpt__cuda_driver;

static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_loaded, is_inherited;
static void *_Atomic contexts[CKPT__MAX_PORTS];

int ckpt__cuda_check(int result, const char *what)
{
    const char *text = NULL;
    if (result == 0)
        return CKPT_OK;
    ckpt__cuda_driver.describe(result, &text);
    return ckpt__fail(result == CUDA__OUT_OF_MEMORY ? CKPT_ERR_MEMORY : CKPT_ERR_IO,
                      "CUDA cannot %s: %s (error %d)", what, text ? text : "unknown error", result);
}

static int find_function(void *library, const char *name, void *out)
{
    void *function = dlsym(library, name);
    if (!function)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "the CUDA driver is too old: it has no %s", name);
    memcpy(out, &function, sizeof function);
    return CKPT_OK;
}

static void mark_inherited(void)
{
    is_inherited = true;
}

/* The name without ".1" may be the toolkit's stub. The library is never closed. */
static int load(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "cannot load the CUDA driver: %s", dlerror());
#define FIND(name, symbol, parameters)                                                             \
    CKPT_TRY(find_function(library, #symbol, &ckpt__cuda_driver.name));
    CUDA__FUNCTIONS(FIND)
    CKPT_TRY(ckpt__cuda_check(ckpt__cuda_driver.init(0), "start"));
    if (pthread_atfork(NULL, NULL, mark_inherited) != 0)
        return ckpt__fail(CKPT_ERR_MEMORY, "out of memory");
    is_loaded = true;
    return CKPT_OK;
}

int ckpt__cuda_load(void)
{
    if (is_inherited)
        return ckpt__fail(CKPT_ERR_STATE, "a forked process cannot use its parent's CUDA memory");
    if (is_loaded)
        return CKPT_OK;
    pthread_mutex_lock(&loading);
    int status = is_loaded ? CKPT_OK : load();
    pthread_mutex_unlock(&loading);
    return status;
}

bool ckpt__cuda_is_loaded(void)
{
    return is_loaded;
}

/* Threads that race here get the same context. */
int ckpt__cuda_context(int32_t device, void **out)
{
    int handle;
    if (device < 0 || device >= CKPT__MAX_PORTS)
        return ckpt__fail(CKPT_ERR_LIMIT, "cuda:%d is past the limit of %d devices", device,
                          CKPT__MAX_PORTS);
    if ((*out = contexts[device]))
        return CKPT_OK;
    CKPT_TRY(ckpt__cuda_check(ckpt__cuda_driver.get_device(&handle, device), "find the device"));
    CKPT_TRY(ckpt__cuda_check(ckpt__cuda_driver.retain_context(out, handle), "open the device"));
    contexts[device] = *out;
    return CKPT_OK;
}

/* In the default mode, allocating or waiting here would break a graph that another thread is
 * capturing. */
static int run_relaxed(int (*function)(void *argument), void *argument)
{
    int mode = CUDA__CAPTURE_RELAXED;
    CKPT_TRY(ckpt__cuda_check(ckpt__cuda_driver.swap_capture_mode(&mode), "set the capture mode"));
    int status = function(argument);
    ckpt__cuda_driver.swap_capture_mode(&mode);
    return status;
}

static int run_on(int32_t device, int (*function)(void *argument), void *argument)
{
    void *context;
    CKPT_TRY(ckpt__cuda_load());
    CKPT_TRY(ckpt__cuda_context(device, &context));
    CKPT_TRY(ckpt__cuda_check(ckpt__cuda_driver.push_context(context), "select the device"));
    int status = run_relaxed(function, argument);
    ckpt__cuda_driver.pop_context(&context);
    return status;
}

int ckpt__cuda_on(int32_t device, int (*function)(void *argument), void *argument)
{
    return ckpt__prefix_error(run_on(device, function, argument), "cuda:%d", device);
}
