#include "base/error.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

static _Thread_local ckpt__error last;

/* Formats through a copy, since the arguments may include the current message. */
CKPT_PRINTF(1, 0) static void describe(const char *format, va_list arguments, const char *cause)
{
    char text[CKPT__MESSAGE_BYTES];
    int length = vsnprintf(text, sizeof text, format, arguments);
    if (cause && length >= 0) {
        size_t kept = ckpt__utf8_prefix(text, sizeof text / 2);
        length = (int)kept + snprintf(text + kept, sizeof text - kept, ": %s", cause);
    }
    size_t size = length < 0 ? 0 : ckpt__utf8_prefix(text, sizeof text - 5);
    memcpy(last.message, text, size);
    last.message[size] = '\0';
}

int ckpt_set_error(int status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    describe(format, arguments, NULL);
    va_end(arguments);
    last.system = 0;
    return status;
}

void ckpt__describe_errno(int error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    describe(format, arguments, strerror(error));
    va_end(arguments);
    last.system = error;
}

int ckpt__blame(int status, const char *format, ...)
{
    if (status == CKPT_OK)
        return status;
    va_list arguments;
    va_start(arguments, format);
    describe(format, arguments, last.message);
    va_end(arguments);
    return status;
}

const char *ckpt_last_error(void)
{
    return last.message;
}

int ckpt_last_errno(void)
{
    return last.system;
}

void ckpt__error_keep(ckpt__error *error, int status)
{
    if (status == CKPT_OK || error->status != CKPT_OK)
        return;
    *error = last;
    error->status = status;
}

int ckpt__error_raise(const ckpt__error *error)
{
    if (error->status != CKPT_OK)
        last = *error;
    return error->status;
}

const char *ckpt_status_name(int status)
{
#define NAMED(code) [code] = #code
    static const char *const names[] = {
        NAMED(CKPT_OK),
        NAMED(CKPT_ERR_ARGUMENT),
        NAMED(CKPT_ERR_MEMORY),
        NAMED(CKPT_ERR_IO),
        NAMED(CKPT_ERR_NOT_FOUND),
        NAMED(CKPT_ERR_EXISTS),
        NAMED(CKPT_ERR_DAMAGED),
        NAMED(CKPT_ERR_FORMAT),
        NAMED(CKPT_ERR_UNSUPPORTED),
        NAMED(CKPT_ERR_SHAPE),
        NAMED(CKPT_ERR_DTYPE),
        NAMED(CKPT_ERR_LIMIT),
        NAMED(CKPT_ERR_CANCELLED),
        NAMED(CKPT_ERR_NOT_DURABLE),
        NAMED(CKPT_ERR_UNMATCHED),
        NAMED(CKPT_ERR_STATE),
        NAMED(CKPT_ERR_CONFLICT),
        NAMED(CKPT_ERR_OUTCOME_UNKNOWN),
    };
#undef NAMED
    return (size_t)status < CKPT_COUNT(names) ? names[status] : "an unknown status";
}

const char *ckpt_version(void)
{
    return CKPT_VERSION;
}

static int read_struct_size(const void *theirs, const char *type, uint64_t *size)
{
    memcpy(size, theirs, sizeof *size);
    if (*size < sizeof *size || *size > 4096)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "%s: set struct_size to sizeof(%s)", type, type);
    return CKPT_OK;
}

int ckpt__import_struct(void *ours, size_t size, const void *theirs, const char *type)
{
    uint64_t their_size = 0, our_size = size;
    memset(ours, 0, size);
    if (theirs) {
        CKPT_TRY(read_struct_size(theirs, type, &their_size));
        memcpy(ours, theirs, CKPT_MIN(size, their_size));
    }
    for (size_t i = size; i < their_size; i++)
        if (((const unsigned char *)theirs)[i])
            return ckpt__fail(CKPT_ERR_UNSUPPORTED, "%s sets a field that libckpt %s does not have",
                              type, CKPT_VERSION);
    memcpy(ours, &our_size, sizeof our_size);
    return CKPT_OK;
}

int ckpt__export_struct(void *theirs, const void *ours, size_t size, const char *type)
{
    uint64_t their_size;
    CKPT_TRY(read_struct_size(theirs, type, &their_size));
    memset(theirs, 0, their_size);
    memcpy(theirs, ours, CKPT_MIN(size, their_size));
    memcpy(theirs, &their_size, sizeof their_size);
    return CKPT_OK;
}

int ckpt__check_flags(unsigned flags, unsigned known, const char *type)
{
    if (flags & ~known)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "%s: unknown flags 0x%x", type, flags & ~known);
    return CKPT_OK;
}
