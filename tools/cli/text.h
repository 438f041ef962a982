/* Text for people: escaped, measured, ordered, and with numbers that are easy to read. */
#pragma once

#include <ckpt/types.h>
#include <stdarg.h>
#include <stdio.h>

/* The caller frees the result. */
char *formatted(const char *format, ...) CKPT_PRINTF(1, 2) __attribute__((returns_nonnull));
char *formatted_list(const char *format, va_list arguments) CKPT_PRINTF(1, 0)
    __attribute__((returns_nonnull));

/* The length of the UTF-8 character that starts `text`, or 0 if it is malformed. */
size_t decode_character(const char *text, uint32_t *code);

/* Writes text so that it cannot steer a terminal: control characters, marks that reorder a line and
 * malformed bytes become \n, \x1b, \u202e and so on. */
void put_escaped(FILE *stream, const char *text);

/* The columns that put_escaped() fills. */
size_t escaped_width(const char *text);

/* As strcmp, but runs of digits compare as numbers: layer 2 comes before layer 10. */
int compare_naturally(const char *a, const char *b);

/* Use as `size_text(bytes).text`. */
typedef struct short_text {
    char text[64];
} short_text;

short_text size_text(uint64_t bytes);                 /* 12 B, 1.50 KiB, 523 MiB */
short_text count_text(uint64_t count);                /* 1,234,567 */
short_text counted(uint64_t count, const char *noun); /* 1 variable, 1,024 variables */
short_text duration_text(double seconds);             /* 0.25 s, 12 s, 3 min 20 s */

typedef struct shape_string {
    char text[CKPT_MAX_RANK * 22 + 3];
} shape_string;

shape_string shape_text(size_t rank, const int64_t *shape); /* [2, 3] */
