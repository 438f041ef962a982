#include "cli/options.h"

#include "cli/messages.h"
#include "cli/names.h"
#include "cli/terminal.h"
#include "cli/text.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

enum {
    HELP_COLUMN = 26,
    FIRST_LONG = 256 /* getopt's code for the first option that has no letter */
};

static const option_spec built_in[] = {
    {"help", NULL, "show this help", NULL, 'h'},
    {"version", NULL, "show the version", NULL, 0},
};

static size_t option_count(const command_spec *command)
{
    return command->option_count + COUNT(built_in);
}

static const option_spec *option_at(const command_spec *command, size_t i)
{
    return i < command->option_count ? &command->options[i] : &built_in[i - command->option_count];
}

static int option_code(const command_spec *command, size_t i)
{
    char letter = option_at(command, i)->letter;
    return letter ? letter : FIRST_LONG + (int)i;
}

static void print_option(const option_spec *option)
{
    if (option->heading) {
        putchar('\n');
        print_styled(STYLE_STRONG, "%s:", option->heading);
        putchar('\n');
    }
    int column = option->letter ? printf("  -%c, ", option->letter) : printf("  ");
    column += printf("--%s", option->name);
    if (option->value)
        column += printf(" %s", option->value);
    if (column > HELP_COLUMN - 2) {
        putchar('\n');
        column = 0;
    }
    for (const char *line = option->help; *line; column = 0) {
        int length = (int)strcspn(line, "\n");
        printf("%*s%.*s\n", HELP_COLUMN - column, "", length, line);
        line += length + (line[length] == '\n');
    }
}

static void print_help(const command_spec *command)
{
    print_styled(STYLE_STRONG, "Usage:");
    printf(" %s %s\n\n%s\n", command_name(), command->usage, command->about);
    for (size_t i = 0; i < option_count(command); i++)
        print_option(option_at(command, i));
    printf("\n%s\n", command->epilogue);
}

static _Noreturn void refuse_unknown(const command_spec *command, const char *argument)
{
    if (argument[1] != '-')
        fail_usage("unknown option '-%c'", optopt);
    char *typed = formatted("%.*s", (int)strcspn(argument + 2, "="), argument + 2);
    text_list names = {0};
    for (size_t i = 0; i < option_count(command); i++)
        APPEND(&names, option_at(command, i)->name);
    const char *closest = closest_name(typed, &names);
    if (closest)
        fail_usage("unknown option '--%s'; did you mean '--%s'?", typed, closest);
    fail_usage("unknown option '--%s'", typed);
}

/* getopt takes any unique prefix, which an option of a later version could make ambiguous. */
static bool is_abbreviated(const option_spec *option, const char *argument)
{
    return argument[1] == '-' && strcspn(argument + 2, "=") < strlen(option->name);
}

/* The position of the option that getopt returned for `argument`. */
static size_t identify(const command_spec *command, int code, const char *argument)
{
    bool refused = code == '?' || code == ':';
    size_t i = 0;
    while (i < option_count(command) && option_code(command, i) != (refused ? optopt : code))
        i++;
    if (i == option_count(command) || is_abbreviated(option_at(command, i), argument))
        refuse_unknown(command, argument);
    const option_spec *option = option_at(command, i);
    if (refused && option->value)
        fail_usage("--%s needs a value: %s", option->name, option->value);
    if (refused)
        fail_usage("--%s takes no value", option->name);
    return i;
}

static void describe_to_getopt(const command_spec *command, struct option *longs, char *letters)
{
    /* Operands come back in their place, and a missing value is told from an unknown option. */
    letters = stpcpy(letters, "-:");
    for (size_t i = 0; i < option_count(command); i++) {
        const option_spec *option = option_at(command, i);
        longs[i] = (struct option){option->name, option->value ? required_argument : no_argument,
                                   NULL, option_code(command, i)};
        if (option->letter)
            *letters++ = option->letter;
        if (option->letter && option->value)
            *letters++ = ':';
    }
}

static _Noreturn void answer(const command_spec *command, const option_spec *option)
{
    if (option->letter == 'h')
        print_help(command);
    else
        printf("%s (libckpt) %s\n", command_name(), ckpt_version());
    _Exit(command_finish(EXIT_SUCCESS));
}

void parse_arguments(const command_spec *command, int argc, char **argv,
                     void (*take)(void *context, int option, char *value), void *context)
{
    struct option *longs = allocate(option_count(command) + 1, sizeof *longs);
    char *letters = allocate(option_count(command) + 2, 2);
    describe_to_getopt(command, longs, letters);
    for (int code, at = optind; (code = getopt_long(argc, argv, letters, longs, NULL)) != -1;
         at = optind) {
        if (code == 1) {
            take(context, OPERAND, optarg);
            continue;
        }
        size_t i = identify(command, code, argv[at]);
        if (i >= command->option_count)
            answer(command, option_at(command, i));
        take(context, (int)i, optarg);
    }
    while (optind < argc)
        take(context, OPERAND, argv[optind++]);
    free(letters);
    free(longs);
}

void set_once(const char *option, const char **slot, const char *value)
{
    if (*slot)
        fail_usage("%s is given twice", option);
    *slot = value;
}

int64_t parse_integer(const char *option, const char *text, int64_t lowest, int64_t highest)
{
    char *end;
    errno = 0;
    long long value = strtoll(text, &end, 10);
    if (!isdigit((unsigned char)text[*text == '-']) || *end || errno || value < lowest ||
        value > highest)
        fail_usage("%s: '%s' is not a whole number from %" PRId64 " to %" PRId64, option, text,
                   lowest, highest);
    return value;
}

uint32_t parse_threads(const char *text)
{
    return (uint32_t)parse_integer("--threads", text, 1, 4096);
}

double parse_tolerance(const char *option, const char *text)
{
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end || !(value >= 0))
        fail_usage("%s: '%s' is not a number of 0 or more", option, text);
    return value;
}

/* 0 for a unit that is unknown. */
static double unit_bytes(const char *unit)
{
    static const char prefixes[] = "KMGT";
    if (!*unit || strcasecmp(unit, "B") == 0)
        return 1;
    const char *prefix = strchr(prefixes, toupper((unsigned char)*unit++));
    bool decimal = strcasecmp(unit, "B") == 0;
    if (!prefix || (*unit && !decimal && strcasecmp(unit, "iB") != 0))
        return 0;
    double bytes = 1;
    for (const char *step = prefixes; step <= prefix; step++)
        bytes *= decimal ? 1000 : 1024;
    return bytes;
}

uint64_t parse_size(const char *option, const char *text)
{
    char *end;
    double bytes = strtod(text, &end);
    bytes *= unit_bytes(end + (*end == ' '));
    if (!isdigit((unsigned char)*text) || !(bytes >= 1 && bytes < 0x1p63))
        fail_usage("%s: '%s' is not a size such as 500MB or 2GiB", option, text);
    return (uint64_t)(bytes + 0.5);
}

static char *split_at(char *equals, const char *option, const char *form, const char *text)
{
    if (!equals)
        fail_usage("%s needs %s, not '%s'", option, form, text);
    *equals = '\0';
    return equals + 1;
}

char *split_at_first_equals(const char *option, const char *form, char *text)
{
    return split_at(strchr(text, '='), option, form, text);
}

char *split_at_last_equals(const char *option, const char *form, char *text)
{
    return split_at(strrchr(text, '='), option, form, text);
}
