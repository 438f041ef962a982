#include "format/storage/http/tuning.h"

#include "format/storage/http/url.h"

#include <inttypes.h>
#include <strings.h>

const char *ckpt__environment(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

bool ckpt__is_true(const char *text)
{
    return text && strcasecmp(text, "true") == 0;
}

static int adjust(const char *name, uint64_t least, uint64_t most, uint64_t *value)
{
    const char *text = ckpt__environment(name);
    uint64_t number = *value;
    if (text && (!ckpt__parse_count(text, &number) || number < least || number > most))
        return ckpt__fail(CKPT_ERR_ARGUMENT,
                          "%s is '%s', but must be a whole number from %" PRIu64 " to %" PRIu64,
                          name, text, least, most);
    *value = number;
    return CKPT_OK;
}

int ckpt__tuning_read(ckpt__tuning *out)
{
    *out = (ckpt__tuning){.attempts = 10,
                          .backoff_ms = 100,
                          .timeout_ms = 30000,
                          .requests = 32,
                          .part_mib = 8,
                          .memory_mib = 256};
    CKPT_TRY(adjust("AWS_MAX_ATTEMPTS", 1, 1000, &out->attempts));
    CKPT_TRY(adjust("CKPT_REMOTE_ATTEMPTS", 1, 1000, &out->attempts));
    CKPT_TRY(adjust("CKPT_REMOTE_BACKOFF_MS", 0, 60000, &out->backoff_ms));
    CKPT_TRY(adjust("CKPT_REMOTE_TIMEOUT_MS", 1, 86400000, &out->timeout_ms));
    CKPT_TRY(adjust("CKPT_REMOTE_REQUESTS", 1, 96, &out->requests));
    CKPT_TRY(adjust("CKPT_REMOTE_PART_MIB", 5, 5120, &out->part_mib));
    return adjust("CKPT_REMOTE_MEMORY_MIB", 5, 1 << 20, &out->memory_mib);
}
