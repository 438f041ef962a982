#include "cli/terminal.h"

#include "cli/text.h"

#include <langinfo.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

static bool unicode, colour_on_output, colour_on_error;

void terminal_start(void)
{
    const char *no_colour = getenv("NO_COLOR"), *type = getenv("TERM");
    bool colour = !(no_colour && *no_colour) && !(type && strcmp(type, "dumb") == 0);
    colour_on_output = colour && isatty(STDOUT_FILENO);
    colour_on_error = colour && isatty(STDERR_FILENO);
    unicode = setlocale(LC_CTYPE, "") && strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
    if (!unicode)
        setlocale(LC_CTYPE, "C.UTF-8");
}

bool terminal_has_unicode(void)
{
    return unicode;
}

size_t terminal_columns(FILE *stream)
{
    struct winsize size;
    if (!isatty(fileno(stream)))
        return 0;
    return ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
}

const char *style_on(FILE *stream, style look)
{
    static const char *const codes[] = {
        [STYLE_PLAIN] = "",          [STYLE_STRONG] = "\033[1m", [STYLE_FAINT] = "\033[2m",
        [STYLE_ACCENT] = "\033[36m", [STYLE_GOOD] = "\033[32m",  [STYLE_NOTICE] = "\033[33m",
        [STYLE_BAD] = "\033[1;31m",
    };
    return (stream == stderr ? colour_on_error : colour_on_output) ? codes[look] : "";
}

const char *style_off(FILE *stream, style look)
{
    return *style_on(stream, look) ? "\033[0m" : "";
}

void print_styled(style look, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = formatted_list(format, arguments);
    va_end(arguments);
    fputs(style_on(stdout, look), stdout);
    put_escaped(stdout, text);
    fputs(style_off(stdout, look), stdout);
    free(text);
}
