/* The settings that the AWS tools share: environment variables, and a profile in ~/.aws/config and
 * ~/.aws/credentials. */
#pragma once

#include "base/bytes.h"

/* A line of such a file. One that is indented under "s3 =" has a key like "s3.endpoint_url". */
typedef struct ckpt__setting {
    const char *section; /* "default", "profile dev" or "services local", with single spaces */
    const char *key;     /* in lower case; "" for the section's own line */
    const char *value;
} ckpt__setting;

typedef CKPT_VECTOR(ckpt__setting) ckpt__settings;

/* CKPT_ERR_ARGUMENT names a line that makes no sense, but never shows it. */
int ckpt__settings_parse(const char *text, size_t size, ckpt__arena *arena, ckpt__settings *out);

typedef struct ckpt__profile {
    const char *name, *section;
    ckpt__settings config, credentials;
    ckpt__arena arena;
    bool unsettled; /* a file has just changed, and so may have been read half written */
} ckpt__profile;

/* Reads both files, where they exist. Fails if AWS_PROFILE names a profile that neither has. */
int ckpt__profile_load(ckpt__profile *out);

/* The environment's `variable`, or else the profile's `key`; NULL if neither has a value. Either
 * name may be NULL. */
const char *ckpt__profile_get(const ckpt__profile *profile, const char *variable, const char *key);

/* NULL if none is set. */
const char *ckpt__profile_region(const ckpt__profile *profile);

/* The URL that is set for a service, such as "s3", whose own variable is given; NULL if none is. */
int ckpt__profile_endpoint(ckpt__profile *profile, const char *service, const char *variable,
                           const char **out);

/* The URL at which AWS runs a service. CKPT_ERR_ARGUMENT if the region is no plain name. */
int ckpt__aws_endpoint(const char *service, const char *region, ckpt__arena *arena,
                       const char **out);
bool ckpt__is_region(const char *text);

void ckpt__profile_clear(ckpt__profile *profile);
