#include "save/request.h"

#include "cli/messages.h"
#include "cli/names.h"
#include "cli/options.h"

#include <string.h>

enum option {
    OUTPUT,
    FORCE,
    PUBLISH,
    COMPRESS,
    BASE,
    MAX_SHARD_SIZE,
    META,
    ASSET,
    FUNCTION,
    DEVICES,
    SHARD,
    REMAP,
    PER_REPLICA,
    CONCAT,
    ONLY,
    EXCLUDE,
    RENAME,
    CAST,
    CAST_FLOATS,
    TIED_ONCE,
    RAW_NAMES,
    THREADS,
    QUIET
};

static const option_spec options[] = {
    [OUTPUT] = {"output", "DEST",
                "a checkpoint folder, or a file that ends in\n.safetensors, .npz, .h5 or .onnx",
                "The result", 'o'},
    [FORCE] = {"force", NULL, "replace DEST in one step; it may be a SOURCE", NULL, 'f'},
    [PUBLISH] = {"publish", NULL,
                 "make DEST a folder for from_pretrained(), with\nmodel.safetensors and the assets",
                 NULL, 0},
    [COMPRESS] = {"compress", "fast|none|LEVEL", "fast by default; LEVEL is zstd's, 1 to 22", NULL,
                  0},
    [BASE] = {"base", "PATH",
              "store only the differences from this checkpoint;\nif SOURCE is a delta, where its "
              "base is",
              NULL, 0},
    [MAX_SHARD_SIZE] = {"max-shard-size", "SIZE",
                        "write safetensors as files of at most SIZE, such\nas 5GB, with an index",
                        NULL, 0},
    [META] = {"meta", "KEY=VALUE", "add to the metadata", NULL, 0},
    [ASSET] = {"asset", "FILE", "add a file, such as a vocabulary", NULL, 0},
    [FUNCTION] = {"function", "NAME", "keep only this function of a saved model", NULL, 0},
    [DEVICES] = {"devices", "N", "lay the result out on N devices (default: as the\nsource is)",
                 "Devices", 0},
    [SHARD] = {"shard", "GLOB=AXIS",
               "split these variables. Sharded ones are split anew\non their first split axis, and "
               "others are mirrored",
               NULL, 0},
    [REMAP] = {"remap", "first|cycle|I,J,...",
               "which stored replica each device gets; needed when\nper-replica state grows", NULL,
               0},
    [PER_REPLICA] = {"per-replica", NULL, "each SOURCE is one replica's state", NULL, 0},
    [CONCAT] = {"concat", "GLOB=AXIS", "each SOURCE holds one shard of these variables", NULL, 0},
    [ONLY] = {"only", "GLOB", "take only these variables", "Variables", 0},
    [EXCLUDE] = {"exclude", "GLOB", "leave these out", NULL, 0},
    [RENAME] = {"rename", "OLD=NEW", "replace the prefix OLD of names by NEW", NULL, 0},
    [CAST] = {"cast", "GLOB=DTYPE", "convert these, to a dtype such as bfloat16", NULL, 0},
    [CAST_FLOATS] = {"cast-floats", "DTYPE", "convert all floating-point variables, and no others",
                     NULL, 0},
    [TIED_ONCE] = {"tied-once", NULL, "keep only the first name of tied variables", NULL, 0},
    [RAW_NAMES] = {"raw-names", NULL, "keep a TensorFlow checkpoint's keys as they are", NULL, 0},
    [THREADS] = {"threads", "N", "work on N threads (default: the cores, up to 3)", "Other", 0},
    [QUIET] = {"quiet", NULL, "print nothing but warnings and errors", NULL, 'q'},
};

static const command_spec command = {
    .usage = "SOURCE... -o DEST [OPTION]...",
    .about = "Converts checkpoints, and lays them out for another number of devices.\n"
             "A SOURCE is a libckpt, PyTorch or TensorFlow checkpoint, or a safetensors,\n"
             "NumPy, HDF5 or ONNX file. SOURCE and DEST may be URLs, such as s3://bucket/key.",
    .epilogue = "A GLOB picks each name that it matches and all that is under that name, and its\n"
                "* matches / too. Options with a GLOB, OLD, KEY or FILE are repeatable.\n"
                "\n"
                "  ckpt-save model.safetensors -o model-4 --devices 4 --shard '*.weight=0'\n"
                "  ckpt-save run/step-900 -o model.safetensors --only 'model/*' --rename model/=\n"
                "\n"
                "Exit status: 0 on success, 1 on failure, 2 for wrong usage. See ckpt-save(1).",
    .options = options,
    .option_count = COUNT(options),
};

static rule axis_rule(const char *option, char *text)
{
    const char *axis = split_at_last_equals(option, "GLOB=AXIS", text);
    return (rule){text, (int)parse_integer(option, axis, -CKPT_MAX_RANK, CKPT_MAX_RANK - 1)};
}

static ckpt_dtype parse_dtype(const char *option, const char *name)
{
    ckpt_dtype dtype;
    if (ckpt_dtype_parse(name, &dtype) == CKPT_OK)
        return dtype;
    text_list names = {0};
    for (dtype = CKPT_BOOL; ckpt_dtype_name(dtype); dtype++)
        APPEND(&names, ckpt_dtype_name(dtype));
    const char *closest = closest_name(name, &names);
    if (closest)
        fail_usage("%s: unknown dtype '%s'; did you mean '%s'?", option, name, closest);
    fail_usage("%s: '%s' is not a dtype such as bfloat16, float32 or int64", option, name);
}

static rule cast_rule(char *text)
{
    return (rule){text, parse_dtype("--cast", split_at_last_equals("--cast", "GLOB=DTYPE", text))};
}

static void take_remap(request *asked, char *text)
{
    ckpt_remap remap = strcmp(text, "first") == 0   ? CKPT_REMAP_FIRST
                       : strcmp(text, "cycle") == 0 ? CKPT_REMAP_CYCLE
                                                    : CKPT_REMAP_LIST;
    asked->convert.remap = remap;
    asked->remap_list.count = 0;
    if (remap == CKPT_REMAP_LIST && text[strspn(text, "0123456789,")] != '\0')
        fail_usage("--remap needs first, cycle or a list such as 0,1,0, not '%s'", text);
    for (const char *item; remap == CKPT_REMAP_LIST && (item = strsep(&text, ","));)
        APPEND(&asked->remap_list,
               (uint32_t)parse_integer("--remap", item, 0, CKPT_MAX_COMPONENTS - 1));
}

static int32_t parse_compression(const char *text)
{
    if (strcmp(text, "fast") == 0)
        return CKPT_COMPRESS_FAST;
    if (strcmp(text, "none") == 0)
        return CKPT_COMPRESS_NONE;
    if (text[strspn(text, "0123456789")] != '\0')
        fail_usage("--compress needs fast, none or a level from 1 to 22, not '%s'", text);
    return (int32_t)parse_integer("--compress", text, 1, 22);
}

static text_pair metadata_pair(char *text)
{
    if (*text == '=')
        fail_usage("--meta needs a KEY before '%s'", text);
    return (text_pair){text, split_at_first_equals("--meta", "KEY=VALUE", text)};
}

static void take(void *context, int option, char *value)
{
    request *asked = context;
    switch (option) {
    case OUTPUT:
        set_once("-o", &asked->destination, value);
        break;
    case FORCE:
        asked->save.flags |= CKPT_SAVE_OVERWRITE;
        break;
    case PUBLISH:
        asked->convert.flags |= CKPT_CONVERT_PUBLISH;
        break;
    case COMPRESS:
        asked->save.compression = parse_compression(value);
        break;
    case BASE:
        set_once("--base", &asked->base, value);
        break;
    case MAX_SHARD_SIZE:
        asked->convert.max_shard_bytes = parse_size("--max-shard-size", value);
        break;
    case META:
        APPEND(&asked->metadata, metadata_pair(value));
        break;
    case ASSET:
        APPEND(&asked->assets, value);
        break;
    case FUNCTION:
        set_once("--function", &asked->convert.function, value);
        break;
    case DEVICES:
        asked->convert.device_count =
            (uint32_t)parse_integer("--devices", value, 1, CKPT_MAX_COMPONENTS);
        break;
    case SHARD:
        APPEND(&asked->shards, axis_rule("--shard", value));
        break;
    case REMAP:
        take_remap(asked, value);
        break;
    case PER_REPLICA:
        asked->convert.flags |= CKPT_CONVERT_PER_REPLICA;
        break;
    case CONCAT:
        APPEND(&asked->concats, axis_rule("--concat", value));
        break;
    case ONLY:
        APPEND(&asked->only, value);
        break;
    case EXCLUDE:
        APPEND(&asked->exclude, value);
        break;
    case RENAME:
        APPEND(&asked->renames,
               (text_pair){value, split_at_first_equals("--rename", "OLD=NEW", value)});
        break;
    case CAST:
        APPEND(&asked->casts, cast_rule(value));
        break;
    case CAST_FLOATS:
        asked->float_dtype = parse_dtype("--cast-floats", value);
        break;
    case TIED_ONCE:
        asked->convert.flags |= CKPT_CONVERT_TIED_ONCE;
        break;
    case RAW_NAMES:
        asked->open_flags |= CKPT_OPEN_RAW_NAMES;
        break;
    case THREADS:
        asked->save.threads = parse_threads(value);
        break;
    case QUIET:
        asked->quiet = true;
        break;
    default:
        APPEND(&asked->sources, value);
    }
}

static void check_whole(const request *asked)
{
    const ckpt_convert_options *convert = &asked->convert;
    if (asked->sources.count == 0)
        fail_usage("no SOURCE is given");
    if (!asked->destination || !*asked->destination)
        fail_usage("no destination is given; add -o DEST");
    const char *ending = strrchr(asked->destination, '.');
    if (convert->max_shard_bytes && !(convert->flags & CKPT_CONVERT_PUBLISH) &&
        (!ending || strcmp(ending, ".safetensors") != 0))
        fail_usage("--max-shard-size needs a DEST that ends in .safetensors");
    if (convert->remap == CKPT_REMAP_LIST && convert->device_count &&
        convert->remap_count != convert->device_count)
        fail_usage("--remap needs one number for each of the %u devices, and has %u",
                   convert->device_count, convert->remap_count);
}

void request_parse(request *out, int argc, char **argv)
{
    *out = (request){.save = CKPT_SAVE_OPTIONS(), .convert = CKPT_CONVERT_OPTIONS()};
    parse_arguments(&command, argc, argv, take, out);
    out->convert.save = &out->save;
    out->convert.remap_list = out->remap_list.items;
    out->convert.remap_count = (uint32_t)out->remap_list.count;
    check_whole(out);
}

void request_clear(request *asked)
{
    void *lists[] = {asked->sources.items,   asked->only.items,    asked->exclude.items,
                     asked->assets.items,    asked->shards.items,  asked->concats.items,
                     asked->casts.items,     asked->renames.items, asked->metadata.items,
                     asked->remap_list.items};
    for (size_t i = 0; i < COUNT(lists); i++)
        free(lists[i]);
}
