#include "cli/messages.h"

#include "cli/json.h"
#include "cli/progress.h"
#include "cli/terminal.h"
#include "cli/text.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MESSAGE_BYTES = 16384
};

static const char *program = "ckpt";

/* Otherwise a data file could take a closed stream's number, and get its messages. Writes to the
 * stand-in fail, as they would have. */
static void reserve_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0)
            _exit(EXIT_FAILURE);
}

void command_start(const char *name)
{
    program = name;
    reserve_standard_streams();
    setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    terminal_start();
}

const char *command_name(void)
{
    return program;
}

static void say(style look, const char *label, const char *message)
{
    progress_erase();
    fprintf(stderr, "%s: %s%s%s", program, style_on(stderr, look), label, style_off(stderr, look));
    put_escaped(stderr, message);
    fputc('\n', stderr);
}

void check_output(void)
{
    if (!ferror(stdout))
        return;
    if (errno == EPIPE)
        progress_erase();
    else
        say(STYLE_BAD, "error: ", formatted("cannot write standard output: %s", strerror(errno)));
    fflush(stderr);
    _exit(EXIT_FAILURE);
}

void say_library_warnings(void)
{
    char text[MESSAGE_BYTES];
    while (ckpt_take_warning(text, sizeof text))
        say(STYLE_NOTICE, "warning: ", text);
}

int command_finish(int status)
{
    say_library_warnings();
    progress_erase();
    report_end(NULL);
    fflush(stdout);
    check_output();
    return status;
}

/* These need no allocation, so that they can say that memory ran out. */
#define FORMAT_MESSAGE(message, format)                                                            \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        vsnprintf(message, sizeof(message), format, arguments);                                    \
        va_end(arguments);                                                                         \
    } while (0)

void note(const char *format, ...)
{
    char message[MESSAGE_BYTES];
    FORMAT_MESSAGE(message, format);
    fflush(stdout);
    say(STYLE_FAINT, "note: ", message);
}

void warning(const char *format, ...)
{
    char message[MESSAGE_BYTES];
    FORMAT_MESSAGE(message, format);
    say(STYLE_NOTICE, "warning: ", message);
}

void complain(const char *format, ...)
{
    char message[MESSAGE_BYTES];
    FORMAT_MESSAGE(message, format);
    progress_erase();
    fflush(stdout); /* the two may go to one file */
    say(STYLE_BAD, "error: ", message);
}

void fail(const char *format, ...)
{
    char message[MESSAGE_BYTES];
    FORMAT_MESSAGE(message, format);
    report_end(message);
    say_library_warnings();
    complain("%s", message);
    _exit(EXIT_FAILURE);
}

void fail_usage(const char *format, ...)
{
    char message[MESSAGE_BYTES];
    FORMAT_MESSAGE(message, format);
    report_end(message);
    complain("%s (see %s --help)", message, program);
    _exit(EXIT_USAGE);
}
