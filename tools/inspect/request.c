#include "inspect/request.h"

#include "cli/messages.h"
#include "cli/options.h"

#include <ckpt/reader.h>

enum option {
    COMPONENTS,
    VERIFY,
    STATS,
    SHOW,
    RAW,
    DIFF,
    ATOL,
    RTOL,
    ONLY,
    JSON,
    BASE,
    RAW_NAMES,
    THREADS
};

static const option_spec options[] = {
    [COMPONENTS] = {"components", NULL, "go into each variable's shards and replicas", "Reports",
                    0},
    [VERIFY] = {"verify", NULL, "read and check every byte; list all that is damaged", NULL, 0},
    [STATS] = {"stats", NULL,
               "min, max, mean, deviation, counts of NaN and\ninfinity, and a histogram", NULL, 0},
    [SHOW] = {"show", "NAME[SLICES]", "print values, such as 'embed[0, :8]'", NULL, 0},
    [RAW] = {"raw", "NAME",
             "write a variable's value, or a component's, as\nC-order little-endian bytes", NULL,
             0},
    [DIFF] = {"diff", "OTHER", "compare values, whatever the layouts and formats", NULL, 0},
    [ATOL] = {"atol", "X", "with --diff, accept errors up to X", NULL, 0},
    [RTOL] = {"rtol", "X", "and up to X times the size of OTHER's value", NULL, 0},
    [ONLY] = {"only", "GLOB", "only these variables; * matches / too; repeatable", "Other", 0},
    [JSON] = {"json", NULL, "print the report as JSON", NULL, 0},
    [BASE] = {"base", "PATH", "where the base of a delta is, if it has moved", NULL, 0},
    [RAW_NAMES] = {"raw-names", NULL, "keep a TensorFlow checkpoint's keys as they are", NULL, 0},
    [THREADS] = {"threads", "N", "read on N threads (default: one for each core)", NULL, 0},
};

static const command_spec command = {
    .usage = "PATH [OPTION]...",
    .about = "Lists the variables of a checkpoint, or the steps in a manager's folder.\n"
             "PATH is a libckpt, PyTorch or TensorFlow checkpoint, or a safetensors, NumPy,\n"
             "HDF5 or ONNX file. It may be a URL, such as s3://bucket/key.",
    .epilogue = "  ckpt-inspect run/step-900 --stats --only 'model/*'\n"
                "  ckpt-inspect run/step-900 --diff model.safetensors --rtol 0.01\n"
                "\n"
                "Exit status: 0 on success; 1 on failure, damage or a difference; 2 for wrong\n"
                "usage. See ckpt-inspect(1).",
    .options = options,
    .option_count = COUNT(options),
};

static void take(void *context, int option, char *value)
{
    request *asked = context;
    switch (option) {
    case COMPONENTS:
        asked->components = true;
        break;
    case VERIFY:
        asked->verify = true;
        break;
    case STATS:
        asked->stats = true;
        break;
    case SHOW:
        set_once("--show", &asked->show, value);
        break;
    case RAW:
        set_once("--raw", &asked->raw, value);
        break;
    case DIFF:
        set_once("--diff", &asked->diff, value);
        break;
    case ATOL:
        asked->tolerance.absolute = parse_tolerance("--atol", value);
        asked->tolerance.given = true;
        break;
    case RTOL:
        asked->tolerance.relative = parse_tolerance("--rtol", value);
        asked->tolerance.given = true;
        break;
    case ONLY:
        APPEND(&asked->only, value);
        break;
    case JSON:
        asked->json = true;
        break;
    case BASE:
        set_once("--base", &asked->base, value);
        break;
    case RAW_NAMES:
        asked->open_flags |= CKPT_OPEN_RAW_NAMES;
        break;
    case THREADS:
        asked->threads = parse_threads(value);
        break;
    default:
        if (asked->path)
            fail_usage("'%s' is a second PATH; --diff compares two", value);
        asked->path = value;
    }
}

static void refuse_together(bool both, const char *a, const char *b)
{
    if (both)
        fail_usage("%s does not go with %s", a, b);
}

void request_parse(request *out, int argc, char **argv)
{
    *out = (request){0};
    parse_arguments(&command, argc, argv, take, out);
    if (!out->path)
        fail_usage("no PATH is given");
    if (out->tolerance.given && !out->diff)
        fail_usage("--atol and --rtol need --diff");
    const char *of_one = out->show ? "--show" : out->raw ? "--raw" : NULL;
    const char *alone = of_one ? of_one : out->diff ? "--diff" : NULL;
    refuse_together(out->show && out->raw, "--show", "--raw");
    refuse_together(of_one && out->diff, of_one, "--diff");
    refuse_together(of_one && out->only.count > 0, of_one, "--only");
    refuse_together(alone && out->verify, alone, "--verify");
    refuse_together(alone && out->stats, alone, "--stats");
    refuse_together(out->raw && out->json, "--raw", "--json");
    refuse_together(out->show && out->components && out->json, "--show --components", "--json");
    refuse_together((out->raw || out->diff) && out->components, alone, "--components");
}
