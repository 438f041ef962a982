/* The identity of the run in a manager's folder, which its steps repeat. See docs/format.md. */
#pragma once

#include "base/memory.h"

#include <stdbool.h>

#define CKPT__IDENTITY_NAME ".libckpt-run"

/* 16 random hexadecimal digits, and then the 16 of the place where the name was made. */
typedef struct ckpt__run_name {
    char text[33];
} ckpt__run_name;

/* A run takes a new name in each folder that it saves to, so that two copies of one folder can tell
 * their later steps apart. */
typedef struct ckpt__run_span {
    ckpt__run_name name;
    int64_t last_sequence; /* of the steps under this name that are the run's own */
} ckpt__run_span;

/* Zeroed, it owns no step. */
typedef struct ckpt__identity {
    CKPT_VECTOR(ckpt__run_span) spans; /* the present name first */
    char place[17];                    /* the folder's; empty if there is no folder */
    bool has_file;
    bool stored; /* the spans are the file's */
} ckpt__identity;

/* A file that is missing or unintelligible gives no spans. A plain error is an error. */
int ckpt__identity_load(const char *folder, ckpt__identity *identity);
int ckpt__identity_store(const char *folder, ckpt__identity *identity);

/* Sets `place`. */
int ckpt__identity_locate(const char *folder, ckpt__identity *identity);

bool ckpt__is_from_here(const ckpt__identity *identity, const ckpt__run_name *name);
const ckpt__run_span *ckpt__identity_find(const ckpt__identity *identity,
                                          const ckpt__run_name *name);

/* For a name from a damaged manifest: whether either of its halves is the run's. */
bool ckpt__identity_resembles(const ckpt__identity *identity, const ckpt__run_name *name);

/* Puts a new name first. The earlier ones then own no step after `last_sequence`. */
int ckpt__identity_renew(ckpt__identity *identity, int64_t last_sequence);
