/* What the terminal can show. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

typedef enum style {
    STYLE_PLAIN,
    STYLE_STRONG,
    STYLE_FAINT,
    STYLE_ACCENT,
    STYLE_GOOD,
    STYLE_NOTICE,
    STYLE_BAD
} style;

/* Reads the environment, and makes the C library take text as UTF-8, which all names are. */
void terminal_start(void);

/* Whether the user's own locale is UTF-8, so that decoration may go beyond ASCII. */
bool terminal_has_unicode(void);

/* The width of the terminal behind a stream; 0 if it is no terminal. */
size_t terminal_columns(FILE *stream);

/* Escape sequences for standard output or error. They are empty unless it is a terminal with
 * colour, and NO_COLOR is unset or empty. */
const char *style_on(FILE *stream, style look);
const char *style_off(FILE *stream, style look);

/* Prints to standard output in a style, with control characters escaped. */
void print_styled(style look, const char *format, ...) __attribute__((format(printf, 2, 3)));
