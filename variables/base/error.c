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

int ckpt__prefix_error(int status, const char *format, ...)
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
