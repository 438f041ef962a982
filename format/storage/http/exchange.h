/* One HTTP request and its reply. Redirects are not followed. */
#pragma once

#include "base/index.h"
#include "format/storage/http/url.h"

typedef struct ckpt__header {
    const char *name; /* in lower case */
    const char *value;
} ckpt__header;

typedef struct ckpt__headers {
    ckpt__header items[12];
    size_t count;
} ckpt__headers;

/* Does nothing if `value` is NULL. */
void ckpt__add_header(ckpt__headers *headers, const char *name, const char *value);

typedef struct ckpt__request {
    const char *method;
    ckpt__url url; /* encoded */
    ckpt__headers headers;
    const void *body;
    size_t body_size;

    /* A body of success goes to `out`, if that is set, and else to the reply. It is cut short at
     * `limit` bytes, which is 16 MiB if it is 0. */
    void *out;
    uint64_t limit;

    double timeout;   /* the seconds for which no byte may move */
    double work_time; /* the further seconds for which the reply may wait, once all is sent */
    const char *certificates; /* a file of those to trust; NULL: the system's */
    bool direct;              /* never through a proxy */
} ckpt__request;

typedef struct ckpt__reply {
    long code; /* 0 if none came */
    CKPT_VECTOR(ckpt__header) headers;
    const char *location; /* where a redirect leads, as a whole URL */
    ckpt__buffer body;    /* an uncounted zero byte follows it */
    uint64_t received;    /* the bytes of the body, wherever they went */
    bool too_long;        /* the body went on past the limit */
    bool repeated;        /* a kept connection broke, and libcurl sent the request a second time */
    bool transient;       /* the exchange failed, and another might not */
    bool at_once;         /* its cause is mended, so the next needs no pause */
    bool unreachable;     /* it failed before there was a connection */
    ckpt__arena arena;
} ckpt__reply;

/* Succeeds if a whole reply came, whatever its code. Otherwise CKPT_ERR_IO, with a message that
 * shows only the host, or the failure of the thread's watch. It first clears the reply. */
int ckpt__http_exchange(const ckpt__request *request, ckpt__reply *reply);

/* NULL if the reply lacks it. */
const char *ckpt__reply_header(const ckpt__reply *reply, const char *name);

static inline bool ckpt__reply_is_success(const ckpt__reply *reply)
{
    return reply->code / 100 == 2;
}

/* Fails with CKPT_ERR_IO for a reply's code, and marks the reply if that code is transient.
 * `detail` is the server's own account, or NULL. */
int ckpt__reply_refuse(ckpt__reply *reply, const char *host, const char *detail);

void ckpt__reply_clear(ckpt__reply *reply);
