#include "variables/group/call_signature.h"

#include "base/error.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

uint32_t ckpt__digest_shape(uint32_t digest, size_t rank, const int64_t *shape)
{
    for (size_t i = 0; i < rank; i++)
        digest = ckpt__digest(digest, (uint64_t)shape[i]);
    return digest;
}

const char *ckpt__call_name(ckpt__call_kind call)
{
    static const char *const names[] = {
        [CKPT__CALL_OTHER] = "a collective call of the group",
        [CKPT__CALL_IDLE] = "a run in which it has no replica",
        [CKPT__CALL_FINISH] = "the end of the run",
        [CKPT__CALL_MERGE] = "a merge call",
        [CKPT__CALL_ALL_REDUCE] = "an all-reduce",
        [CKPT__CALL_BROADCAST] = "a broadcast",
        [CKPT__CALL_REDUCE] = "a reduce",
        [CKPT__CALL_READ] = "a read",
        [CKPT__CALL_ASSIGN] = "an assignment",
        [CKPT__CALL_ADD] = "an addition",
        [CKPT__CALL_SUBTRACT] = "a subtraction",
        [CKPT__CALL_UPDATE] = "an update",
    };
    return names[(size_t)call < CKPT_COUNT(names) ? call : CKPT__CALL_OTHER];
}

struct description {
    char text[128];
};

static struct description describe(const ckpt__call_signature *signature)
{
    struct description out;
    const char *call = ckpt__call_name(signature->call), *dtype = ckpt_dtype_name(signature->dtype);
    const char *aggregation = ckpt_aggregation_name(signature->aggregation);
    if (dtype && aggregation)
        snprintf(out.text, sizeof out.text, "%s (%s) of %" PRIu64 " %s", call, aggregation,
                 signature->count, dtype);
    else
        snprintf(out.text, sizeof out.text, "%s", call);
    return out;
}

static bool can_follow(const ckpt__call_signature *idle, const ckpt__call_signature *lead)
{
    bool adds = lead->aggregation == CKPT_AGGREGATE_SUM || lead->aggregation == CKPT_AGGREGATE_MEAN;
    return lead->call != CKPT__CALL_OTHER && (!adds || lead->list == idle->list);
}

int ckpt__call_signatures_check(const char *who, size_t lead_number,
                                const ckpt__call_signature *lead, size_t other_number,
                                const ckpt__call_signature *other)
{
    if (other->call == CKPT__CALL_IDLE ? can_follow(other, lead)
                                       : memcmp(lead, other, sizeof *lead) == 0)
        return CKPT_OK;
    if (lead->call == CKPT__CALL_OTHER && other->call == CKPT__CALL_OTHER)
        return ckpt__fail(CKPT_ERR_CONFLICT, "%ss %zu and %zu are not making the same calls", who,
                          lead_number, other_number);
    struct description first = describe(lead), second = describe(other);
    if (strcmp(first.text, second.text) == 0)
        return ckpt__fail(CKPT_ERR_CONFLICT,
                          "%ss %zu and %zu both reached %s, but for different variables, shapes, "
                          "roots or devices",
                          who, lead_number, other_number, first.text);
    return ckpt__fail(CKPT_ERR_CONFLICT, "%s %zu reached %s, but %s %zu reached %s", who,
                      lead_number, first.text, who, other_number, second.text);
}
