#include "format/storage/credentials/sign.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <stdio.h>
#include <string.h>

enum {
    DIGEST_BYTES = 32,
    LARGEST_HASHED_UNDER_TLS = 1 << 20
};

static const struct words {
    const char *name, *service, *ending, *date, *content;
} amazon = {"AWS4", "s3", "aws4_request", "x-amz-date", "x-amz-content-sha256"},
  google = {"GOOG4", "storage", "goog4_request", "x-goog-date", "x-goog-content-sha256"};

static int check_openssl(bool succeeded)
{
    return succeeded ? CKPT_OK : ckpt__fail(CKPT_ERR_MEMORY, "OpenSSL cannot compute SHA-256");
}

static void print_digest(const unsigned char *digest, ckpt__sha256 *out)
{
    for (size_t i = 0; i < DIGEST_BYTES; i++)
        snprintf(out->text + 2 * i, 3, "%02x", digest[i]);
}

static int hash(const void *bytes, size_t size, ckpt__sha256 *out)
{
    unsigned char digest[DIGEST_BYTES];
    CKPT_TRY(check_openssl(EVP_Digest(bytes, size, digest, NULL, EVP_sha256(), NULL)));
    print_digest(digest, out);
    return CKPT_OK;
}

int ckpt__hash_body(const void *body, size_t size, bool secure, ckpt__sha256 *out)
{
    *out = (ckpt__sha256){"UNSIGNED-PAYLOAD"};
    return secure && size > LARGEST_HASHED_UNDER_TLS ? CKPT_OK : hash(body, size, out);
}

/* Each text is signed with the last one's result as the key. */
static int sign_in_turn(const char *secret, const char *const *texts, size_t count,
                        ckpt__sha256 *out)
{
    unsigned char digests[2][DIGEST_BYTES] = {0};
    const void *key = secret;
    for (size_t i = 0, size = strlen(secret); i < count; i++, size = DIGEST_BYTES) {
        key = HMAC(EVP_sha256(), key, (int)size, (const unsigned char *)texts[i], strlen(texts[i]),
                   digests[i % 2], NULL);
        CKPT_TRY(check_openssl(key));
    }
    print_digest(key, out);
    return CKPT_OK;
}

static int compare_headers(const void *a, const void *b)
{
    return strcmp(((const ckpt__header *)a)->name, ((const ckpt__header *)b)->name);
}

/* Hashes the canonical form of the request, and lists the headers that it covers. */
static int hash_request(ckpt__request *request, const char *body_hash, ckpt__arena *arena,
                        const char **names, ckpt__sha256 *out)
{
    const char *lines = "", *text;
    ckpt__headers *headers = &request->headers;
    ckpt__sort(headers->items, headers->count, sizeof *headers->items, compare_headers);
    *names = "";
    for (size_t i = 0; i < headers->count; i++) {
        ckpt__header header = headers->items[i];
        CKPT_TRY(ckpt__arena_format(arena, &lines, "%s%s:%s\n", lines, header.name, header.value));
        CKPT_TRY(ckpt__arena_format(arena, names, "%s%s%s", *names, i ? ";" : "", header.name));
    }
    CKPT_TRY(ckpt__arena_format(arena, &text, "%s\n%s\n%s\n%s\n%s\n%s", request->method,
                                request->url.path, request->url.query, lines, *names, body_hash));
    return hash(text, strlen(text), out);
}

static int print_signature(ckpt__request *request, const ckpt__credentials *credentials,
                           const ckpt__signing *signing, ckpt__arena *arena, const char **out)
{
    const struct words *words = signing->google ? &google : &amazon;
    const char *day, *instant, *scope, *names, *secret, *text;
    ckpt__sha256 digest;
    struct tm now;
    gmtime_r(&signing->now, &now);
    CKPT_TRY(ckpt__arena_format(arena, &day, "%04d%02d%02d", now.tm_year + 1900, now.tm_mon + 1,
                                now.tm_mday));
    CKPT_TRY(ckpt__arena_format(arena, &instant, "%sT%02d%02d%02dZ", day, now.tm_hour, now.tm_min,
                                now.tm_sec));
    ckpt__add_header(&request->headers, "host", request->url.host);
    ckpt__add_header(&request->headers, words->date, instant);
    ckpt__add_header(&request->headers, words->content, signing->body_hash);
    ckpt__add_header(&request->headers, "x-amz-security-token", credentials->token);
    CKPT_TRY(hash_request(request, signing->body_hash, arena, &names, &digest));
    CKPT_TRY(ckpt__arena_format(arena, &scope, "%s/%s/%s/%s", day, signing->region, words->service,
                                words->ending));
    CKPT_TRY(ckpt__arena_format(arena, &text, "%s-HMAC-SHA256\n%s\n%s\n%s", words->name, instant,
                                scope, digest.text));
    CKPT_TRY(ckpt__arena_join(arena, words->name, credentials->secret, &secret));
    const char *const texts[] = {day, signing->region, words->service, words->ending, text};
    CKPT_TRY(sign_in_turn(secret, texts, CKPT_COUNT(texts), &digest));
    return ckpt__arena_format(arena, out,
                              "%s-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, Signature=%s",
                              words->name, credentials->key, scope, names, digest.text);
}

int ckpt__sign(ckpt__request *request, const ckpt__credentials *credentials,
               const ckpt__signing *signing, ckpt__arena *arena)
{
    const char *authorization = NULL;
    if (credentials->key)
        CKPT_TRY(print_signature(request, credentials, signing, arena, &authorization));
    else if (credentials->token)
        CKPT_TRY(ckpt__arena_join(arena, "Bearer ", credentials->token, &authorization));
    ckpt__add_header(&request->headers, "authorization", authorization);
    return CKPT_OK;
}
