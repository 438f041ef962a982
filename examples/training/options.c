#include "options.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>

enum {
    MAX_DEVICES = 1024
};

static void print_usage(FILE *stream, const char *program)
{
    fprintf(stream,
            "usage: %s --dir D [--devices N] [--steps S] [--export M]\n"
            "Trains a small network, saves it in D/step-<number>, and resumes from there.\n"
            "  --dir D      the folder of checkpoints\n"
            "  --devices N  CPU devices in this process (default: 4); may differ between runs\n"
            "  --steps S    the step to stop at (default: 200)\n"
            "  --export M   at the end, write the network to M as a saved model\n"
            "SIGTERM makes it save and stop.\n",
            program);
}

static bool parse_count(const char *program, const char *name, int64_t most, int64_t *out)
{
    char *end;
    errno = 0;
    *out = strtoimax(optarg, &end, 10);
    if (errno == 0 && !*end && *out >= 1 && *out <= most)
        return true;
    fprintf(stderr, "%s: %s needs a number from 1 to %" PRId64 ", not '%s'\n", program, name, most,
            optarg);
    return false;
}

bool options_parse(int argc, char **argv, struct options *options, int *exit_status)
{
    static const struct option names[] = {
        {"dir", required_argument, NULL, 'f'},   {"devices", required_argument, NULL, 'd'},
        {"steps", required_argument, NULL, 's'}, {"export", required_argument, NULL, 'e'},
        {"help", no_argument, NULL, 'h'},        {0}};
    bool valid = true, help = false;
    *options = (struct options){.folder = "", .devices = 4, .steps = 200};
    for (int option; valid && (option = getopt_long(argc, argv, "h", names, NULL)) != -1;) {
        if (option == 'f')
            options->folder = optarg;
        else if (option == 'e')
            options->model = optarg;
        else if (option == 'd')
            valid = parse_count(*argv, "--devices", MAX_DEVICES, &options->devices);
        else if (option == 's')
            valid = parse_count(*argv, "--steps", INT64_MAX, &options->steps);
        else
            valid = help = option == 'h';
    }
    if (valid && !help && optind == argc && *options->folder)
        return true;
    print_usage(help ? stdout : stderr, *argv);
    *exit_status = help ? 0 : 2;
    return false;
}
