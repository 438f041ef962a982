#include "run/request.h"

#include "cli/messages.h"
#include "cli/options.h"

#include <ckpt/types.h>
#include <string.h>

enum option {
    INPUT,
    INPUTS,
    OUTPUT,
    FORCE,
    DEVICES,
    MAX_MEMORY,
    QUIET,
    OPERATORS
};

static const option_spec options[] = {
    [INPUT] = {"input", "NAME=FILE", "one input, from a file such as x.npy; repeatable", "Options",
               'i'},
    [INPUTS] = {"inputs", "FILE", "several inputs under their names, as in an .npz", NULL, 0},
    [OUTPUT] = {"output", "OUT",
                "a file that ends in .npz, .safetensors or .h5\n(default: print the outputs)", NULL,
                'o'},
    [FORCE] = {"force", NULL, "replace OUT even if it is not an earlier result", NULL, 'f'},
    [DEVICES] = {"devices", "N", "load onto N devices, and run once on each (default: 1)", NULL, 0},
    [MAX_MEMORY] = {"max-memory", "SIZE",
                    "for the tensors that a run makes (default: half of\nthe machine's memory)",
                    NULL, 0},
    [QUIET] = {"quiet", NULL, "print no notes, and with -o no list of outputs", NULL, 'q'},
    [OPERATORS] = {"operators", NULL, "list the operators, with opsets and dtypes", NULL, 0},
};

static const command_spec command = {
    .usage = "MODEL [FUNCTION] [--input NAME=FILE]... [-o OUT] [OPTION]...",
    .about = "Evaluates a function of a saved model, or an ONNX file.\n"
             "FUNCTION may be left out if the model has only one.",
    .epilogue = "ckpt-inspect MODEL shows the functions and their signatures.\n"
                "\n"
                "  ckpt-run model --input x=images.npy -o predictions.npz\n"
                "\n"
                "Exit status: 0 on success, 1 on failure, 2 for wrong usage. See ckpt-run(1).",
    .options = options,
    .option_count = COUNT(options),
};

static void take_operand(request *asked, const char *value)
{
    if (asked->function)
        fail_usage("unexpected argument '%s'; give inputs as --input NAME=FILE", value);
    *(asked->model ? &asked->function : &asked->model) = value;
}

static void take(void *context, int option, char *value)
{
    request *asked = context;
    switch (option) {
    case INPUT:
        APPEND(&asked->inputs,
               (input_file){value, split_at_first_equals("--input", "NAME=FILE", value)});
        break;
    case INPUTS:
        APPEND(&asked->inputs, (input_file){NULL, value});
        break;
    case OUTPUT:
        set_once("-o", &asked->destination, value);
        break;
    case FORCE:
        asked->force = true;
        break;
    case DEVICES:
        asked->devices = (size_t)parse_integer("--devices", value, 1, CKPT_MAX_COMPONENTS);
        break;
    case MAX_MEMORY:
        asked->memory_limit = parse_size("--max-memory", value);
        break;
    case QUIET:
        asked->quiet = true;
        break;
    case OPERATORS:
        asked->operators = true;
        break;
    default:
        take_operand(asked, value);
    }
}

static bool holds_arrays(const char *path)
{
    const char *ending = strrchr(path, '.');
    return ending && (strcmp(ending, ".npz") == 0 || strcmp(ending, ".safetensors") == 0 ||
                      strcmp(ending, ".h5") == 0);
}

void request_parse(request *out, int argc, char **argv)
{
    *out = (request){.devices = 1};
    parse_arguments(&command, argc, argv, take, out);
    if (out->operators && out->model)
        fail_usage("--operators takes no MODEL");
    if (out->operators && (out->inputs.count > 0 || out->destination))
        fail_usage("--operators takes no input and no -o");
    if (!out->operators && !out->model)
        fail_usage("no MODEL is given");
    if (out->destination && !holds_arrays(out->destination))
        fail_usage("-o needs a file that ends in .npz, .safetensors or .h5, not '%s'",
                   out->destination);
}
