/* What the environment can adjust for all remote storage. docs/object-storage.md names each. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct ckpt__tuning {
    uint64_t attempts;   /* of one request */
    uint64_t backoff_ms; /* the first pause between them, which then doubles */
    uint64_t timeout_ms; /* for which a request may move no byte */
    uint64_t requests;   /* large transfers in flight at once */
    uint64_t part_mib;   /* the smallest part of an upload */
    uint64_t memory_mib; /* for the parts of one upload that are waiting or in flight */
} ckpt__tuning;

/* CKPT_ERR_ARGUMENT if a variable is out of range. `*out` is usable even then. */
int ckpt__tuning_read(ckpt__tuning *out);

/* An environment variable; NULL if it is unset or empty. */
const char *ckpt__environment(const char *name);

/* Whether text, which may be NULL, is "true" in any case. */
bool ckpt__is_true(const char *text);
