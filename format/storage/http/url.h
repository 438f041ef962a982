/* URLs and the other texts of HTTP. Nothing here does I/O. */
#pragma once

#include "base/bytes.h"

/* The parts of an http:// or https:// URL. None is NULL, and none is decoded. */
typedef struct ckpt__url {
    bool secure;
    const char *user;   /* "name:password", or "" */
    const char *host;   /* with its port, if it has one */
    const char *origin; /* the scheme and the host, in lower case */
    const char *path;   /* "", or from its slash on */
    const char *query;  /* without its question mark */
} ckpt__url;

/* CKPT_ERR_ARGUMENT if it is no such URL. The message does not show it, as it may hold a secret. */
int ckpt__url_parse(const char *text, ckpt__arena *arena, ckpt__url *out);

/* Whether a host is this machine, by its name alone. */
bool ckpt__is_loopback(const char *host);

/* The bytes that stay as they are, beyond letters, digits and "-._~". */
#define CKPT__KEEP_IN_VALUE ""
#define CKPT__KEEP_IN_KEY "/"
#define CKPT__KEEP_IN_URL "/%!$&'()*+,;=:@?"

/* Percent-encodes. */
int ckpt__url_encode(const char *text, const char *kept, ckpt__arena *arena, const char **out);

/* Decodes percent signs, and takes '+' for a space. A sign that starts no code stays. */
int ckpt__url_decode(const char *text, ckpt__arena *arena, const char **out);

/* Whether text can be a header's value, and cannot start another header. */
bool ckpt__is_header_value(const char *text);

/* Each is false unless the whole text has the form. Text may be NULL. */
bool ckpt__parse_count(const char *text, uint64_t *out);

/* "2030-01-02T03:04:05Z", perhaps with a fraction or an offset, as seconds since 1970. */
bool ckpt__parse_timestamp(const char *text, int64_t *out);

/* "bytes FIRST-LAST/TOTAL", with the three in order. */
bool ckpt__parse_content_range(const char *text, uint64_t *first, uint64_t *total);
