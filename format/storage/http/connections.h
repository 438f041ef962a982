/* The process's open connections, which are kept between requests. A forked child starts with none.
 */
#pragma once

#include <curl/curl.h>

/* One thread uses it at a time. The multi handle holds the sockets. */
typedef struct ckpt__connection {
    CURLM *multi;
    CURL *easy;
} ckpt__connection;

/* Its easy handle has no options set. */
int ckpt__connection_take(ckpt__connection *out);
void ckpt__connection_return(ckpt__connection connection);

/* The file of certificates to trust: `named`, SSL_CERT_FILE, or the system's; NULL for libcurl's
 * own choice. A libcurl that came in a package was built for another system, and cannot know. */
const char *ckpt__certificates(const char *named);

/* A folder of further certificates to trust, by their hashes: SSL_CERT_DIR, or the system's unless
 * a file is named. NULL if there is none. */
const char *ckpt__certificate_folder(const char *named);
