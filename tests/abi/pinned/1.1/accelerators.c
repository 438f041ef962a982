#include "../pins.h"

#include <ckpt/ckpt.h>

STRUCT(ckpt_device_copy, 56);
FIELD(ckpt_device_copy, 0, device_data, void *);
FIELD(ckpt_device_copy, 8, host_data, void *);
FIELD(ckpt_device_copy, 16, width, uint64_t);
FIELD(ckpt_device_copy, 24, rows, uint64_t);
FIELD(ckpt_device_copy, 32, device_pitch, uint64_t);
FIELD(ckpt_device_copy, 40, host_pitch, uint64_t);
FIELD(ckpt_device_copy, 48, to_device, uint32_t);
FIELD(ckpt_device_copy, 52, reserved, uint32_t);

STRUCT(ckpt_accelerator, 80);
FIELD(ckpt_accelerator, 0, struct_size, uint64_t);
FIELD(ckpt_accelerator, 8, context, void *);
FIELD(ckpt_accelerator, 16, locate, int (*)(void *, const void *, int32_t *));
FIELD(ckpt_accelerator, 24, allocate, int (*)(void *, int32_t, size_t, void **));
FIELD(ckpt_accelerator, 32, release, void (*)(void *, int32_t, void *, size_t));
FIELD(ckpt_accelerator, 40, open, int (*)(void *, int32_t, void **));
FIELD(ckpt_accelerator, 48, close, void (*)(void *, int32_t, void *));
FIELD(ckpt_accelerator, 56, follow, int (*)(void *, int32_t, void *, void *));
FIELD(ckpt_accelerator, 64, copy, int (*)(void *, int32_t, void *, const ckpt_device_copy *));
FIELD(ckpt_accelerator, 72, wait, int (*)(void *, int32_t, void *));
MAKER(CKPT_ACCELERATOR(.context = 0), ckpt_accelerator);

FUNCTION(ckpt_cuda, const ckpt_accelerator *(void));

FIELD(ckpt_component, 80, accelerator, const ckpt_accelerator *);
FIELD(ckpt_component, 88, stream, void *);

VALUE(CKPT_SAVE_TRUST_COPIES, 4);
