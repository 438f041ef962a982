/* Stands in for the rest of this folder in a build without protobuf-c. */
#include "format/foreign/onnx/onnx.h"

static int absent(void)
{
    return ckpt__fail(CKPT_ERR_UNSUPPORTED,
                      "this libckpt was built without ONNX; build it with -DCKPT_WITH_ONNX=ON");
}

int ckpt__onnx_open(const ckpt__probe *probe, ckpt__source **out)
{
    (void)out;
    return ckpt__prefix_error(absent(), "%s", probe->file.path);
}

int ckpt__onnx_write(ckpt__source *source, ckpt__staging *staging)
{
    (void)source, (void)staging;
    return absent();
}

int ckpt__onnx_decode(const void *bytes, size_t size, ckpt__graph *out)
{
    (void)bytes, (void)size, (void)out;
    return absent();
}

int ckpt__onnx_encode(const ckpt__graph *graph, ckpt__buffer *out)
{
    (void)graph, (void)out;
    return absent();
}

int ckpt__onnx_rebind(const void *bytes, size_t size, ckpt__rebind_fn rename, void *context,
                      ckpt__buffer *out)
{
    (void)bytes, (void)size, (void)rename, (void)context, (void)out;
    return absent();
}
