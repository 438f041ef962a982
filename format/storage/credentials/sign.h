/* Signature version 4, in Amazon's words or in Google's. */
#pragma once

#include "format/storage/credentials/credentials.h"
#include "format/storage/http/exchange.h"

#include <time.h>

typedef struct ckpt__signing {
    bool google;
    const char *region;
    time_t now;
    const char *body_hash; /* from ckpt__hash_body() */
} ckpt__signing;

typedef struct ckpt__sha256 {
    char text[65];
} ckpt__sha256;

/* A large body is left to TLS, where there is TLS. */
int ckpt__hash_body(const void *body, size_t size, bool secure, ckpt__sha256 *out);

/* Adds the headers that authorize a request, which must have all its others, and a query in order
 * in which every name has its '='. Without credentials it adds none. */
int ckpt__sign(ckpt__request *request, const ckpt__credentials *credentials,
               const ckpt__signing *signing, ckpt__arena *arena);
