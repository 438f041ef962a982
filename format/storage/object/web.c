/* Requests to a web server. A URL's password or signed query is put aside when the library is first
 * given it, so that the path which all other code holds, shows and stores has no secret. */
#include "base/text.h"
#include "format/storage/http/tuning.h"
#include "format/storage/object/call.h"
#include "format/storage/object/operations.h"

#include <string.h>

enum {
    MOST_REDIRECTS = 10
};

static int accept(char *path, ckpt__arena *arena)
{
    ckpt__url url;
    const char *plain;
    CKPT_TRY(ckpt__url_parse(path, arena, &url));
    CKPT_TRY(ckpt__arena_format(arena, &plain, "%s%.*s", url.origin,
                                (int)ckpt__path_length(url.path), url.path));
    if (*url.user || *url.query)
        CKPT_TRY(ckpt__memo_set(CKPT__SECRET_URL, plain, path));
    if (*url.user)
        CKPT_TRY(ckpt__memo_set(CKPT__PASSWORD, url.origin, url.user));
    memcpy(path, plain, strlen(plain) + 1);
    return CKPT_OK;
}

int ckpt__web_accept(char *path)
{
    ckpt__arena arena = {0};
    int status = accept(path, &arena);
    ckpt__arena_clear(&arena);
    return status;
}

/* What was given with a folder serves the files in it. A password also serves the rest of its
 * server, such as the shards beside an index. */
static int recall_secret(const char *path, ckpt__arena *arena, ckpt__url *url)
{
    ckpt__url whole;
    const char *given = NULL;
    for (size_t length = strlen(path), last = 0; !given && length != last;
         last = length, length = ckpt__path_parent_length(path, length))
        given = ckpt__memo_get(CKPT__SECRET_URL, path, length);
    const char *user = ckpt__memo_get(CKPT__PASSWORD, url->origin, strlen(url->origin));
    url->user = user ? user : "";
    if (!given)
        return CKPT_OK;
    CKPT_TRY(ckpt__url_parse(given, arena, &whole));
    url->user = *whole.user ? whole.user : url->user;
    url->query = whole.query;
    return CKPT_OK;
}

/* A password or a token goes only to the scheme, host and port that the user named. */
static int ask(ckpt__call *call, const ckpt__url *named, ckpt__url url, double timeout)
{
    ckpt__request request = call->request;
    const char *token = ckpt__environment("CKPT_HTTP_TOKEN"), *bearer = NULL;
    bool home = strcmp(url.origin, named->origin) == 0;
    if (named->secure && !url.secure)
        return ckpt__fail(CKPT_ERR_IO, "%s redirects from https:// to http://", named->host);
    url.user = home ? named->user : "";
    if (token && home && !*url.user && (url.secure || ckpt__is_loopback(url.host)))
        CKPT_TRY(ckpt__arena_join(&call->arena, "Bearer ", token, &bearer));
    ckpt__add_header(&request.headers, "authorization", bearer);
    CKPT_TRY(ckpt__url_encode(url.path, CKPT__KEEP_IN_URL, &call->arena, &url.path));
    CKPT_TRY(ckpt__url_encode(url.query, CKPT__KEEP_IN_URL, &call->arena, &url.query));
    request.direct = bearer && !url.secure; /* a proxy would see it */
    request.url = url;
    request.timeout = timeout;
    return ckpt__http_exchange(&request, &call->reply);
}

/* `*last` is the URL that answered, or NULL if that is the one that was named. */
static int follow(ckpt__call *call, const ckpt__url *named, double timeout, const char **last)
{
    for (int redirects = 0; redirects <= MOST_REDIRECTS; redirects++) {
        ckpt__url url = *named;
        if (*last && ckpt__url_parse(*last, &call->arena, &url) != CKPT_OK)
            return ckpt__prefix_error(CKPT_ERR_IO, "cannot follow a redirect");
        CKPT_TRY(ask(call, named, url, timeout));
        if (!call->reply.location)
            return CKPT_OK;
        CKPT_TRY(ckpt__arena_text(&call->arena, call->reply.location, last));
    }
    return ckpt__fail(CKPT_ERR_IO, "%s redirects more than %d times", named->host, MOST_REDIRECTS);
}

int ckpt__web_attempt(ckpt__call *call, double timeout)
{
    ckpt__url named;
    ckpt__reply *reply = &call->reply;
    const char *known = ckpt__memo_get(CKPT__REDIRECT, call->path, strlen(call->path));
    const char *last = call->again && known && *known ? known : NULL;
    bool remembered = last;
    call->again = false;
    CKPT_TRY(ckpt__url_parse(call->path, &call->arena, &named));
    CKPT_TRY(recall_secret(call->path, &call->arena, &named));
    CKPT_TRY(follow(call, &named, timeout, &last));
    if (ckpt__reply_is_success(reply))
        return last || known ? ckpt__memo_set(CKPT__REDIRECT, call->path, last ? last : "")
                             : CKPT_OK;
    if (remembered) /* it may have expired */
        return ckpt__web_attempt(call, timeout);
    if (reply->code == 404 || reply->code == 410)
        return ckpt__fail_absent(call->path);
    return ckpt__reply_refuse(reply, named.host,
                              reply->code == 401 ? "it may need a token in CKPT_HTTP_TOKEN" : NULL);
}
