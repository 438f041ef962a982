/* How a command starts, speaks on standard error, and ends. Each message is one line, whatever its
 * arguments hold. */
#pragma once

#include <ckpt/status.h>

enum {
    EXIT_USAGE = 2 /* beside EXIT_SUCCESS and EXIT_FAILURE */
};

/* Call first. A closed pipe and a file-size limit become errors of the write that meets them. */
void command_start(const char *name);
const char *command_name(void);

void say_library_warnings(void);

/* Shows the library's warnings, and ends the JSON report and standard output. Returns `status` if
 * all was written. */
int command_finish(int status);

/* Exits with EXIT_FAILURE if standard output has failed; silently if its reader has gone. */
void check_output(void);

void note(const char *format, ...) CKPT_PRINTF(1, 2);
void warning(const char *format, ...) CKPT_PRINTF(1, 2);

/* A failure that the command goes on past. */
void complain(const char *format, ...) CKPT_PRINTF(1, 2);

/* These exit. A JSON report that is under way ends with an "error" member. */
_Noreturn void fail(const char *format, ...) CKPT_PRINTF(1, 2);
_Noreturn void fail_usage(const char *format, ...) CKPT_PRINTF(1, 2);

/* Fails with the library's message unless `status` is CKPT_OK. */
static inline void must(int status)
{
    if (status != CKPT_OK)
        fail("%s", ckpt_last_error());
}
