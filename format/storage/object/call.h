/* A request about an s3://, gs:// or http(s):// path, authorized and repeated as it needs. */
#pragma once

#include "format/storage/credentials/credentials.h"
#include "format/storage/http/exchange.h"
#include "format/storage/http/xml.h"

typedef struct ckpt__call {
    const char *path;
    const char *action; /* for messages: "cannot ACTION PATH" */

    /* Its method, headers, body and place for the reply. Of its URL only the query is set, encoded
     * and in order, or NULL. */
    ckpt__request request;
    bool on_bucket;     /* the path's key is left out */
    bool slow;          /* the store may work for minutes before it answers */
    bool again;         /* the file was reached a moment ago, so its redirect still holds */
    const char *expect; /* the name of the reply's root element, if it must be XML */

    /* Optional. Its CKPT_ERR_IO makes a reply of success count as a broken one. */
    int (*check)(struct ckpt__call *call);
    void *context;

    /* What comes back. */
    ckpt__reply reply;
    const ckpt__xml *root;
    bool in_doubt; /* an attempt that failed may have taken effect, or may yet */
    ckpt__arena arena;
} ckpt__call;

/* CKPT_ERR_NOT_FOUND only if the store says that the key is absent, and CKPT_ERR_EXISTS only if a
 * condition failed. */
int ckpt__call_run(ckpt__call *call);
void ckpt__call_clear(ckpt__call *call);

/* Runs it and clears it. */
int ckpt__call_once(ckpt__call *call);

bool ckpt__is_google(const char *path);
bool ckpt__is_web(const char *path);

/* For call.c: one attempt on a web server, with its redirects. */
int ckpt__web_attempt(ckpt__call *call, double timeout);

/* What the process has learnt about a place, such as a bucket's region. The text lasts for ever. */
typedef enum ckpt__topic {
    CKPT__REGION,
    CKPT__SECRET_URL,
    CKPT__PASSWORD,
    CKPT__REDIRECT
} ckpt__topic;

int ckpt__memo_set(ckpt__topic topic, const char *place, const char *text);
const char *ckpt__memo_get(ckpt__topic topic, const char *place, size_t length);
