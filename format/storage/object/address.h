/* From s3://bucket/key or gs://bucket/key to the URL that serves it. Nothing here does I/O. */
#pragma once

#include "format/storage/credentials/profile.h"
#include "format/storage/http/url.h"

typedef struct ckpt__object_name {
    const char *bucket;
    const char *key; /* not encoded; without empty or "." segments; "" for the bucket itself */
} ckpt__object_name;

/* CKPT_ERR_ARGUMENT if no store could have such a name. */
int ckpt__object_name_parse(const char *path, ckpt__arena *arena, ckpt__object_name *out);

/* Both keep their strings in the profile's arena, and give a URL without a query. */
int ckpt__s3_address(ckpt__profile *profile, ckpt__object_name name, const char *region,
                     ckpt__url *out);
int ckpt__google_address(ckpt__profile *profile, ckpt__object_name name, ckpt__url *out);
