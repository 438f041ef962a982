/* Finding the keys or the token for a request. Ask for each attempt anew, since a save may outlast
 * them. No message shows one. */
#pragma once

#include "format/storage/credentials/profile.h"

/* A key and its secret, perhaps with a session's token; or a bearer token alone; or nothing. */
typedef struct ckpt__credentials {
    const char *key, *secret, *token;
    int64_t expiry;     /* in seconds since 1970; 0 if they last */
    const char *source; /* for messages: "the environment". NULL if there are none */
} ckpt__credentials;

/* Both keep their strings in the profile's arena. Google's needs no loaded profile. */
int ckpt__aws_credentials(ckpt__profile *profile, ckpt__credentials *out);
int ckpt__google_credentials(ckpt__profile *profile, ckpt__credentials *out);

/* A store has refused these, so they are fetched again if they are next needed. Returns whether
 * that could give others. */
bool ckpt__credentials_reject(const ckpt__credentials *credentials);
