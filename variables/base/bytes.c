#include "base/bytes.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static bool make_room(ckpt__buffer *buffer, size_t size)
{
    if (buffer->status == CKPT_OK)
        buffer->status = CKPT_RESERVE(buffer, size);
    return buffer->status == CKPT_OK;
}

void ckpt__put(ckpt__buffer *buffer, const void *bytes, size_t size)
{
    if (size == 0 || !make_room(buffer, size))
        return;
    memcpy(buffer->items + buffer->count, bytes, size);
    buffer->count += size;
}

void ckpt__put_u32(ckpt__buffer *buffer, uint32_t value)
{
    ckpt__put(buffer, &value, sizeof value);
}

void ckpt__put_u64(ckpt__buffer *buffer, uint64_t value)
{
    ckpt__put(buffer, &value, sizeof value);
}

void ckpt__put_varint(ckpt__buffer *buffer, uint64_t value)
{
    if (!make_room(buffer, 10))
        return;
    for (; value >= 0x80; value >>= 7)
        buffer->items[buffer->count++] = (unsigned char)(value | 0x80);
    buffer->items[buffer->count++] = (unsigned char)value;
}

void ckpt__put_text(ckpt__buffer *buffer, const char *text)
{
    ckpt__put(buffer, text, strlen(text) + 1);
}

void ckpt__put_format(ckpt__buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (!make_room(buffer, length + 1))
        return;
    va_start(arguments, format);
    vsnprintf((char *)buffer->items + buffer->count, length + 1, format, arguments);
    va_end(arguments);
    buffer->count += length;
}

void ckpt__buffer_clear(ckpt__buffer *buffer)
{
    free(buffer->items);
    *buffer = (ckpt__buffer){0};
}

const void *ckpt__take(ckpt__cursor *cursor, uint64_t size)
{
    const unsigned char *start = cursor->at;
    if (cursor->overrun || size > cursor->left) {
        *cursor = (ckpt__cursor){.overrun = true};
        return NULL;
    }
    if (size > 0) {
        cursor->at += size;
        cursor->left -= size;
    }
    return start;
}

void ckpt__take_into(ckpt__cursor *cursor, void *out, size_t size)
{
    const void *bytes = ckpt__take(cursor, size);
    if (bytes)
        memcpy(out, bytes, size);
    else
        memset(out, 0, size);
}

uint32_t ckpt__take_u32(ckpt__cursor *cursor)
{
    uint32_t value;
    ckpt__take_into(cursor, &value, sizeof value);
    return value;
}

uint64_t ckpt__take_u64(ckpt__cursor *cursor)
{
    uint64_t value;
    ckpt__take_into(cursor, &value, sizeof value);
    return value;
}

uint64_t ckpt__take_varint(ckpt__cursor *cursor)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && cursor->left > 0; shift += 7) {
        unsigned char byte = *cursor->at++;
        cursor->left--;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    *cursor = (ckpt__cursor){.overrun = true};
    return 0;
}

const char *ckpt__take_text(ckpt__cursor *cursor)
{
    size_t length = cursor->left ? strnlen((const char *)cursor->at, cursor->left) : 0;
    const char *text = ckpt__take(cursor, length + 1);
    return text ? text : "";
}
