#include "format/foreign/onnx/onnx.h"

bool ckpt__is_onnx_version(int64_t version)
{
    return version >= 3 && version < 0x80;
}

/* ONNX has no magic number. A model starts with the version of its format, which has been at least
 * 3 since 2017, and goes on with the tag of another of its fields. TensorFlow's saved_model.pb
 * starts alike, with the version 1. */
bool ckpt__is_onnx(const ckpt__probe *probe)
{
    static const unsigned char tags[] = {0x12, 0x1a, 0x22, 0x28, 0x32, 0x3a, 0x42, 0x72};
    const unsigned char *head = probe->head;
    return probe->head_size > 3 && head[0] == 0x08 && ckpt__is_onnx_version(head[1]) &&
           memchr(tags, head[2], sizeof tags);
}
