/* The shared libckpt_run has its own copies of the private code that it uses, but a thread must
 * have one message. So this stands in for base/error.c, and keeps the message in libckpt. */
#include "base/error.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

int ckpt__prefix_error(int status, const char *format, ...)
{
    if (status == CKPT_OK)
        return status;
    char text[CKPT__MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return ckpt_set_error(status, "%.*s: %s", (int)ckpt__utf8_prefix(text, sizeof text / 2), text,
                          ckpt_last_error());
}
