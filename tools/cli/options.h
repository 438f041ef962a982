/* Command lines. A table of options gives both the parser and --help. Each function here ends the
 * command with a usage error if it does not like the text. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct option_spec {
    const char *name;    /* without its dashes */
    const char *value;   /* what --help calls its value; NULL if it takes none */
    const char *help;    /* may have several lines */
    const char *heading; /* starts a group in --help */
    char letter;         /* its short form, or 0 */
} option_spec;

typedef struct command_spec {
    const char *usage; /* what follows the command's name */
    const char *about, *epilogue;
    const option_spec *options;
    size_t option_count;
} command_spec;

enum {
    OPERAND = -1
};

/* Calls `take` for each argument in order, with an option's position in the table or OPERAND.
 * Answers --help and --version by itself, and exits. */
void parse_arguments(const command_spec *command, int argc, char **argv,
                     void (*take)(void *context, int option, char *value), void *context);

/* Sets `*slot`, for an option that makes sense only once. */
void set_once(const char *option, const char **slot, const char *value);

int64_t parse_integer(const char *option, const char *text, int64_t lowest, int64_t highest);

/* The value of --threads. */
uint32_t parse_threads(const char *text);

/* A number that is not negative. */
double parse_tolerance(const char *option, const char *text);

/* Bytes, more than none: 4096, 500MB and 1.5GB in powers of 1000, 2GiB and 2G in powers of 1024. */
uint64_t parse_size(const char *option, const char *text);

/* Cut `text` in two at its first or last '=', and return the second part. `form` is how the value
 * should look, such as "KEY=VALUE". */
char *split_at_first_equals(const char *option, const char *form, char *text);
char *split_at_last_equals(const char *option, const char *form, char *text);
