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
    last.given_with = CKPT_OK;
    last.is_stale = false;
}

int ckpt_set_error(int status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    describe(format, arguments, NULL);
    va_end(arguments);
    last.system = 0;
    last.given_with = status;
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
    if (error->status != CKPT_OK) {
        last = *error;
        last.given_with = CKPT_OK;
        last.is_stale = false;
    }
    return error->status;
}

static void copy_message(ckpt__error *to, const ckpt__error *from)
{
    to->system = from->system;
    to->given_with = from->given_with;
    to->is_stale = from->is_stale;
    memcpy(to->message, from->message, strlen(from->message) + 1);
}

void ckpt__enter(ckpt__error *before)
{
    copy_message(before, &last);
}

int ckpt__leave(const ckpt__error *before, int status)
{
    if (status == CKPT_OK) {
        copy_message(&last, before);
    } else {
        last.is_stale = false;
        last.given_with = status;
    }
    return status;
}

void ckpt__callback_begin(void)
{
    last.is_stale = true;
}

int ckpt__callback_end(const char *what, int status)
{
    if (status == CKPT_OK)
        return status;
    if (last.is_stale)
        ckpt_set_error(status, "%s returned %d (%s) without calling ckpt_set_error()", what, status,
                       ckpt_status_name(status));
    last.given_with = CKPT_OK; /* the library may now pass it on under another code */
    return status;
}

int ckpt__take_status(int status)
{
    bool described = *last.message && (last.given_with == CKPT_OK || last.given_with == status);
    if (status == CKPT_OK || described)
        return status;
    return ckpt_set_error(status, "the program reported %d (%s) without calling ckpt_set_error()",
                          status, ckpt_status_name(status));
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
