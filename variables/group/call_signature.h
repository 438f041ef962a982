/* What a replica or a rank is about to do, so that those who are out of step find out. */
#pragma once

#include <ckpt/types.h>

typedef enum ckpt__call_kind {
    CKPT__CALL_OTHER, /* a save, a restore or an agreement */
    CKPT__CALL_IDLE,  /* a rank with no replica in the run, which follows the others */
    CKPT__CALL_FINISH,
    CKPT__CALL_MERGE,
    CKPT__CALL_ALL_REDUCE,
    CKPT__CALL_BROADCAST,
    CKPT__CALL_REDUCE,
    CKPT__CALL_READ,
    CKPT__CALL_ASSIGN,
    CKPT__CALL_ADD,
    CKPT__CALL_SUBTRACT,
    CKPT__CALL_UPDATE
} ckpt__call_kind;

/* Ranks exchange these bytes. They say all that an idle rank needs to take part. */
typedef struct ckpt__call_signature {
    uint16_t call;
    uint8_t dtype;
    uint8_t aggregation; /* none: no values move; first: those of `root` do */
    uint32_t root;       /* a rank */
    uint64_t count;      /* of elements */
    uint32_t list;       /* the digest of the devices whose values are added, or that run */
    uint32_t detail;     /* a digest of whatever else must agree, such as the shape */
} ckpt__call_signature;

static inline uint32_t ckpt__digest(uint32_t digest, uint64_t value)
{
    return (uint32_t)((digest + value + 1) * 0x9e3779b97f4a7c15U >> 32);
}

uint32_t ckpt__digest_shape(uint32_t digest, size_t rank, const int64_t *shape);

/* Such as "an all-reduce". */
const char *ckpt__call_name(ckpt__call_kind call);

/* Refuses signatures that do not go together. `lead` is not idle, and `who` is "rank" or "replica".
 */
int ckpt__call_signatures_check(const char *who, size_t lead_number,
                                const ckpt__call_signature *lead, size_t other_number,
                                const ckpt__call_signature *other);
