#include "base/text.h"

#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static bool is_continuation(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

/* The length of the character that starts `text`, or 0 if it is malformed. */
static size_t character_length(const char *text, size_t size)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    unsigned char lead = (unsigned char)*text;
    if (lead < 0x80)
        return lead != 0;
    size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    if (lead < 0xc0 || lead > 0xf4 || length > size)
        return 0;
    uint32_t code = lead & 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if (!is_continuation(text[i]))
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < smallest[length] || code > 0x10ffff || surrogate ? 0 : length;
}

/* From 1 to 127: subtracting 1 sets the high bit of a zero. */
static bool are_eight_ascii(const char *text)
{
    const uint64_t ones = UINT64_MAX / 255;
    uint64_t word;
    memcpy(&word, text, sizeof word);
    return ((word | (word - ones)) & ones << 7) == 0;
}

bool ckpt__utf8_valid(const char *text, size_t size)
{
    size_t at = 0;
    while (size - at >= sizeof(uint64_t) && are_eight_ascii(text + at))
        at += sizeof(uint64_t);
    for (size_t length; at < size; at += length)
        if ((length = character_length(text + at, size - at)) == 0)
            return false;
    return true;
}

size_t ckpt__utf8_prefix(const char *text, size_t limit)
{
    size_t length = strnlen(text, limit);
    while (length > 0 && is_continuation(text[length]))
        length--;
    return length;
}

int ckpt__check_name(const char *name)
{
    if (!name || !*name)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "a name cannot be empty");
    size_t size = strlen(name);
    if (!ckpt__utf8_valid(name, size))
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the name '%.200s' is not valid UTF-8", name);
    if (size > CKPT_MAX_NAME_BYTES)
        return ckpt__fail(CKPT_ERR_LIMIT, "the name '%.*s...' has %zu bytes; the limit is %d",
                          (int)ckpt__utf8_prefix(name, 60), name, size, CKPT_MAX_NAME_BYTES);
    return CKPT_OK;
}

bool ckpt__starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

bool ckpt__ends_with(const char *text, const char *end)
{
    size_t size = strlen(text), end_size = strlen(end);
    return size >= end_size && strcmp(text + size - end_size, end) == 0;
}

int ckpt__compare_texts(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

int ckpt__copy_text(char **out, const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy;
    CKPT_TRY(CKPT_ALLOC(copy, size));
    *out = memcpy(copy, text, size);
    return CKPT_OK;
}

int ckpt__format(char **out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text;
    CKPT_TRY(CKPT_ALLOC(text, size));
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    *out = text;
    return CKPT_OK;
}
