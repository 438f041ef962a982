#include "format/storage/object/call.h"

#include "base/text.h"
#include "base/watch.h"
#include "format/storage/credentials/sign.h"
#include "format/storage/folder.h"
#include "format/storage/http/retry.h"
#include "format/storage/object/address.h"

#include <string.h>
#include <strings.h>

enum {
    SLOW_FACTOR = 10
};

struct running {
    ckpt__call *call;
    ckpt__sha256 body_hash;
    bool renewed, moved, reread; /* each is worth one more attempt */

    /* Of the current attempt. Files may have changed since the last, as when keys are rotated. */
    ckpt__profile profile;
    ckpt__object_name name;
    const char *region;
    ckpt__credentials credentials;
    ckpt__request request;
};

bool ckpt__is_google(const char *path)
{
    return strncasecmp(path, "gs:", 3) == 0;
}

bool ckpt__is_web(const char *path)
{
    return strncasecmp(path, "http", 4) == 0;
}

static int address_google(struct running *running)
{
    running->region = "auto";
    CKPT_TRY(ckpt__google_address(&running->profile, running->name, &running->request.url));
    return ckpt__google_credentials(&running->profile, &running->credentials);
}

static int address_s3(struct running *running)
{
    ckpt__profile *profile = &running->profile;
    const char *bucket = running->name.bucket;
    CKPT_TRY(ckpt__profile_load(profile));
    if (!(running->region = ckpt__memo_get(CKPT__REGION, bucket, strlen(bucket))) &&
        !(running->region = ckpt__profile_region(profile)))
        running->region = "us-east-1";
    running->request.certificates = ckpt__profile_get(profile, "AWS_CA_BUNDLE", "ca_bundle");
    CKPT_TRY(ckpt__s3_address(profile, running->name, running->region, &running->request.url));
    return ckpt__aws_credentials(profile, &running->credentials);
}

static int prepare(struct running *running, double timeout)
{
    const ckpt__call *call = running->call;
    ckpt__request *request = &running->request;
    bool google = ckpt__is_google(call->path);
    *request = call->request;
    request->timeout = timeout;
    request->work_time = call->slow ? (SLOW_FACTOR - 1) * timeout : 0;
    CKPT_TRY(ckpt__object_name_parse(call->path, &running->profile.arena, &running->name));
    if (call->on_bucket)
        running->name.key = "";
    else if (!*running->name.key)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "it is a bucket, not an object");
    CKPT_TRY(google ? address_google(running) : address_s3(running));
    request->url.query = call->request.url.query ? call->request.url.query : "";
    if (!*running->body_hash.text)
        CKPT_TRY(ckpt__hash_body(request->body, request->body_size, request->url.secure,
                                 &running->body_hash));
    ckpt__signing signing = {google, running->region, time(NULL), running->body_hash.text};
    return ckpt__sign(request, &running->credentials, &signing, &running->profile.arena);
}

static bool is_one_of(const char *code, const char *words)
{
    size_t length = strlen(code);
    for (const char *at = words; length > 0 && (at = strstr(at, code)); at++)
        if ((at == words || at[-1] == ' ') && strchr(" ", at[length]))
            return true;
    return false;
}

static const char *advise(const struct running *running, const char *code)
{
    long status = running->call->reply.code;
    if (strcmp(code, "NoSuchBucket") == 0)
        return "the bucket does not exist";
    if (strcmp(code, "NoSuchKey") == 0)
        return "the store took the bucket for a key; leave the bucket out of the endpoint's URL";
    if (strcmp(code, "RequestTimeTooSkewed") == 0)
        return "this machine's clock is wrong";
    if (status != 401 && status != 403)
        return NULL;
    return running->credentials.source ? "" : "no credentials were found, and it is not public";
}

/* A store's message may quote what it was sent. */
static bool shows_secret(const char *text, const ckpt__credentials *credentials)
{
    return (credentials->token && strstr(text, credentials->token)) ||
           (credentials->secret && strstr(text, credentials->secret)) || strstr(text, "Signature=");
}

/* AWS's files have neither quotes nor comments after a value, so those become part of it. */
static bool has_stray_marks(const char *value)
{
    return value && (*value == '"' || *value == '\'' || strstr(value, " #") || strstr(value, " ;"));
}

static int blame_credentials(int status, const ckpt__credentials *credentials)
{
    bool marked = has_stray_marks(credentials->key) || has_stray_marks(credentials->secret) ||
                  has_stray_marks(credentials->token);
    return ckpt__prefix_error(status, "the credentials from %s were refused%s", credentials->source,
                              marked ? " (remove the quotes or the comment from their lines)" : "");
}

static int describe(struct running *running, const char *code)
{
    ckpt__call *call = running->call;
    const char *message = ckpt__xml_text(call->root, "Message"), *advice = advise(running, code);
    const char *detail = *code ? code : NULL;
    if (message && *message && !shows_secret(message, &running->credentials))
        CKPT_TRY(ckpt__arena_format(&call->reply.arena, &detail, "%s: %s", code, message));
    int status = ckpt__reply_refuse(&call->reply, running->request.url.host, detail);
    if (advice && !*advice)
        return blame_credentials(status, &running->credentials);
    return advice ? ckpt__prefix_error(status, "%s", advice) : status;
}

static int follow_region(struct running *running)
{
    ckpt__reply *reply = &running->call->reply;
    const char *region = ckpt__reply_header(reply, "x-amz-bucket-region");
    if (!region)
        region = ckpt__xml_text(running->call->root, "Region");
    if (running->moved || !ckpt__is_region(region) || strcmp(region, running->region) == 0 ||
        (reply->code != 301 && reply->code != 307 && reply->code != 400))
        return CKPT_OK;
    running->moved = reply->transient = reply->at_once = true;
    return ckpt__memo_set(CKPT__REGION, running->name.bucket, region);
}

static int refuse(struct running *running)
{
    ckpt__call *call = running->call;
    ckpt__reply *reply = &call->reply;
    const char *code = ckpt__xml_text(call->root, "Code");
    code = code ? code : "";
    if (reply->code == 404 && strcmp(code, "NoSuchKey") == 0 && !call->on_bucket)
        return ckpt__fail_absent(call->path);
    if (reply->code == 412)
        return ckpt__fail(CKPT_ERR_EXISTS, "%s already exists", call->path);
    int status = describe(running, code);
    reply->transient |= reply->code == 409 || reply->code == 307 ||
                        is_one_of(code, "InternalError SlowDown ServiceUnavailable RequestTimeout "
                                        "IncompleteBody XAmzContentSHA256Mismatch BadDigest");
    if (!running->renewed &&
        (reply->code == 401 || is_one_of(code, "ExpiredToken InvalidToken TokenRefreshRequired "
                                               "InvalidAccessKeyId InvalidTokenId")))
        running->renewed = reply->transient = reply->at_once =
            ckpt__credentials_reject(&running->credentials);
    CKPT_TRY(follow_region(running));
    return status;
}

/* Completions and copies may put an error in a reply of success. */
static int judge(struct running *running)
{
    ckpt__call *call = running->call;
    ckpt__reply *reply = &call->reply;
    bool success = ckpt__reply_is_success(reply);
    if (success && !call->expect && (*call->request.method == 'G' || reply->body.count == 0))
        return CKPT_OK;
    if (ckpt__xml_parse(reply->body.items, reply->body.count, &reply->arena, &call->root) ==
        CKPT_ERR_MEMORY)
        return CKPT_ERR_MEMORY;
    const char *found = call->root ? call->root->name : "";
    if (!success || strcmp(found, "Error") == 0)
        return refuse(running);
    reply->transient = call->expect && strcmp(found, call->expect) != 0;
    return reply->transient ? ckpt__fail(CKPT_ERR_IO, "the reply of %s is not a %s",
                                         running->request.url.host, call->expect)
                            : CKPT_OK;
}

static int ask_store(struct running *running, double timeout)
{
    ckpt__reply_clear(&running->call->reply);
    running->call->root = NULL;
    ckpt__profile_clear(&running->profile);
    CKPT_TRY(prepare(running, timeout));
    CKPT_TRY(ckpt__http_exchange(&running->request, &running->call->reply));
    return judge(running);
}

/* Tools that rotate keys write AWS's files in place, and each request reads those. */
static int attempt_on_store(struct running *running, double timeout)
{
    const ckpt__reply *reply = &running->call->reply;
    int status = ask_store(running, timeout);
    bool refused = status == CKPT_ERR_ARGUMENT || (status == CKPT_ERR_IO && !reply->transient);
    if (!refused || reply->repeated || !running->profile.unsettled || running->reread)
        return status;
    running->reread = true;
    CKPT_TRY(ckpt__watch_sleep(0.2));
    return ask_store(running, timeout);
}

static int attempt(void *context, double timeout, ckpt__reply *reply)
{
    struct running *running = context;
    ckpt__call *call = running->call;
    int status = ckpt__is_web(call->path) ? ckpt__web_attempt(call, timeout)
                                          : attempt_on_store(running, timeout);
    if (status == CKPT_OK && call->check)
        reply->transient = (status = call->check(call)) == CKPT_ERR_IO;
    call->in_doubt |= reply->repeated;
    call->in_doubt |= status != CKPT_OK && reply->code / 100 != 3 && reply->code / 100 != 4 &&
                      reply->code != 501 && !reply->unreachable;
    return status;
}

int ckpt__call_run(ckpt__call *call)
{
    struct running running = {.call = call};
    int status = ckpt__retry(attempt, &running, &call->reply);
    ckpt__profile_clear(&running.profile);
    if (status != CKPT_ERR_IO && status != CKPT_ERR_ARGUMENT && status != CKPT_ERR_UNSUPPORTED)
        return status;
    return ckpt__prefix_error(status, "cannot %s %s", call->action, call->path);
}

void ckpt__call_clear(ckpt__call *call)
{
    ckpt__reply_clear(&call->reply);
    ckpt__arena_clear(&call->arena);
}

int ckpt__call_once(ckpt__call *call)
{
    int status = ckpt__call_run(call);
    ckpt__call_clear(call);
    return status;
}
