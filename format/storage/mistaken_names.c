#include "format/storage/mistaken_names.h"

#include "base/error.h"
#include "base/text.h"
#include "base/warning.h"
#include "format/storage/path.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

/* ".ckpt" is missing, as it is a fair name for one of our folders. */
bool ckpt__has_tensor_file_ending(const char *name)
{
    static const char *const endings[] = {
        ".safetensors", ".pt",    ".pth", ".bin", ".pkl",  ".pickle", ".distcp",  ".h5",
        ".hdf5",        ".keras", ".npz", ".npy", ".onnx", ".gguf",   ".msgpack", ".pth.tar"};
    size_t length = strlen(name);
    for (size_t i = 0; i < CKPT_COUNT(endings); i++)
        if (length > strlen(endings[i]) &&
            strcasecmp(name + length - strlen(endings[i]), endings[i]) == 0)
            return true;
    return false;
}

static bool has_variable(const char *name)
{
    const char *dollar = strchr(name, '$');
    return dollar && (dollar[1] == '{' || dollar[1] == '_' || isalpha((unsigned char)dollar[1]));
}

static const char *advice_for(const char *name)
{
    if (*name == '~')
        return "only a shell takes ~ for a home folder. Expand it first, as os.path.expanduser() "
               "does";
    if (has_variable(name))
        return "only a shell expands $NAME. Expand it first, as os.path.expandvars() does";
    if (ckpt__ends_with(name, ":"))
        return "it looks like a URL that was turned into a local path. Pass the URL itself, as a "
               "string";
    if (ckpt__has_tensor_file_ending(name) || ckpt__ends_with(name, ".pb"))
        return "programs that expect a file of that kind cannot read it. For a .safetensors, .npz, "
               ".h5 or .onnx file, export the checkpoint, as `ckpt-save FOLDER -o FILE` does";
    return NULL;
}

void ckpt__warn_of_new_folders(const char *path, size_t made)
{
    char folder[PATH_MAX];
    for (size_t length = ckpt__path_length(path); made > 0 && length > 0; made--) {
        snprintf(folder, sizeof folder, "%.*s", (int)length, path);
        const char *name = ckpt__path_name(folder), *advice = advice_for(name);
        if (advice)
            ckpt__warn(CKPT_WARNING_SAVE, "made a folder named '%s' (%s): %s", name, folder,
                       advice);
        length = ckpt__path_parent_length(path, length);
    }
}
