#include "libckpt/manager/lookalikes.h"

#include <stddef.h>
#include <string.h>
#include <strings.h>

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* What follows the first of the words that starts `text`, or NULL. */
static const char *after_any(const char *text, const char *const *words)
{
    for (; *words; words++)
        if (strncasecmp(text, *words, strlen(*words)) == 0)
            return text + strlen(*words);
    return NULL;
}

static bool ends_with_any(const char *name, const char *const *ends)
{
    size_t length = strlen(name);
    for (; *ends; ends++)
        if (length >= strlen(*ends) && strcasecmp(name + length - strlen(*ends), *ends) == 0)
            return true;
    return false;
}

static bool starts_word(const char *name, const char *at)
{
    return at == name || strchr("-_. =", at[-1]);
}

bool ckpt__looks_like_step(const char *name)
{
    for (const char *at = name; *at; at++) {
        const char *rest =
            after_any(at, WORDS("steps", "step", "globalstep", "checkpoint", "ckpt", "chkpt", "chk",
                                "epoch", "iteration", "iter", "update", "snapshot"));
        if (rest && starts_word(name, at) && strspn(rest + strspn(rest, "-_.= "), "0123456789"))
            return true;
    }
    return false;
}

bool ckpt__looks_like_latest(const char *name)
{
    const char *rest = after_any(
        name, WORDS("checkpoints", "checkpoint", "ckpts", "ckpt", "latest", "last", "best"));
    return rest && strchr("-_.", *rest) && !ckpt__looks_like_log(name);
}

static bool is_weights(const char *name)
{
    return ends_with_any(name, WORDS(".pt", ".pth", ".pth.tar", ".safetensors", ".keras",
                                     ".weights.h5", ".msgpack", ".nemo", ".pdparams",
                                     "pytorch_model.bin", ".index.json"));
}

/* Formats that hold other things as often as checkpoints. */
static bool is_container(const char *name)
{
    return !strchr(name, '.') ||
           ends_with_any(name, WORDS(".h5", ".hdf5", ".npz", ".pkl", ".pickle", ".bin", ".tar",
                                     ".gz", ".tgz", ".zst", ".zip", ".index"));
}

bool ckpt__looks_like_checkpoint_file(const char *name, bool beside)
{
    if (ends_with_any(name,
                      WORDS(".ckpt", ".distcp", ".data-00000-of-00001", "_CHECKPOINT_METADATA",
                            "latest_checkpointed_iteration.txt", "trainer_state.json")))
        return true;
    bool named = ckpt__looks_like_step(name) || ckpt__looks_like_latest(name);
    if (is_weights(name))
        return beside || named;
    return is_container(name) &&
           (named || (beside && after_any(name, WORDS("model.", "weights."))));
}

bool ckpt__looks_like_log(const char *name)
{
    return after_any(name, WORDS("events.out.tfevents")) ||
           ends_with_any(name, WORDS(".log", ".out", ".err", ".txt", ".csv", ".jsonl", ".yaml",
                                     ".yml", ".toml", "config.json", ".hydra", "stdout", "stderr"));
}
