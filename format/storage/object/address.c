#include "format/storage/object/address.h"

#include "base/text.h"
#include "format/storage/http/tuning.h"
#include "format/storage/path.h"

#include <string.h>

#define HOST_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789-"
#define BUCKET_LETTERS HOST_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ._"

enum {
    LONGEST_BUCKET = 255,
    LONGEST_KEY = 1024
};

/* A checkpoint must keep its names when it is copied to a disk. */
static int clean_key(const char *from, char *key)
{
    for (char *to = key; *(from += strspn(from, "/"));) {
        size_t length = strcspn(from, "/");
        if (length == 2 && ckpt__starts_with(from, ".."))
            return ckpt__fail(CKPT_ERR_ARGUMENT, "an object store has no '..'");
        if (length != 1 || *from != '.') {
            if (to > key)
                *to++ = '/';
            to = (char *)memcpy(to, from, length) + length;
        }
        from += length;
    }
    if (strlen(key) > LONGEST_KEY || !ckpt__utf8_valid(key, strlen(key)))
        return ckpt__fail(CKPT_ERR_ARGUMENT, "a key must be UTF-8 of at most %d bytes",
                          LONGEST_KEY);
    return CKPT_OK;
}

int ckpt__object_name_parse(const char *path, ckpt__arena *arena, ckpt__object_name *out)
{
    const char *rest = strstr(path, "://");
    rest = rest ? rest + 3 : "";
    size_t length = strspn(rest, BUCKET_LETTERS);
    char *key;
    if (length == 0 || length > LONGEST_BUCKET || *rest == '.' || !strchr("/", rest[length]))
        return ckpt__fail(CKPT_ERR_ARGUMENT,
                          "a bucket's name must follow the '://', made of letters, digits, '-', "
                          "'.' and '_'. An endpoint and keys are set in the environment");
    CKPT_TRY(ckpt__arena_format(arena, &out->bucket, "%.*s", (int)length, rest));
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, key, strlen(rest) + 1));
    out->key = key;
    return clean_key(rest + length, key);
}

static int locate(const char *endpoint, bool bucket_in_host, ckpt__object_name name,
                  ckpt__arena *arena, ckpt__url *out)
{
    const char *key;
    CKPT_TRY(ckpt__prefix_error(ckpt__url_parse(endpoint, arena, out), "the endpoint is wrong"));
    if (*out->user || *out->query)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the endpoint's URL can have no password or query");
    CKPT_TRY(ckpt__url_encode(name.key, CKPT__KEEP_IN_KEY, arena, &key));
    int base = strcmp(out->path, "/") == 0 ? 0 : (int)ckpt__path_length(out->path);
    if (!bucket_in_host)
        return ckpt__arena_format(arena, &out->path, "%.*s/%s%s%s", base, out->path, name.bucket,
                                  *key ? "/" : "", key);
    CKPT_TRY(ckpt__arena_format(arena, &out->host, "%s.%s", name.bucket, out->host));
    return ckpt__arena_format(arena, &out->path, "%.*s/%s", base, out->path, key);
}

int ckpt__s3_address(ckpt__profile *profile, ckpt__object_name name, const char *region,
                     ckpt__url *out)
{
    const char *endpoint, *style = ckpt__profile_get(profile, NULL, "s3.addressing_style");
    CKPT_TRY(ckpt__profile_endpoint(profile, "s3", "AWS_ENDPOINT_URL_S3", &endpoint));
    bool in_host = style && strcmp(style, "auto") != 0 ? strcmp(style, "virtual") == 0 : !endpoint;
    if (!endpoint)
        CKPT_TRY(ckpt__aws_endpoint("s3", region, &profile->arena, &endpoint));
    /* The store's certificate does not cover a name with dots. */
    return locate(endpoint, in_host && !name.bucket[strspn(name.bucket, HOST_LETTERS)], name,
                  &profile->arena, out);
}

int ckpt__google_address(ckpt__profile *profile, ckpt__object_name name, ckpt__url *out)
{
    const char *endpoint = ckpt__environment("CKPT_GS_ENDPOINT_URL");
    return locate(endpoint ? endpoint : "https://storage.googleapis.com", false, name,
                  &profile->arena, out);
}
