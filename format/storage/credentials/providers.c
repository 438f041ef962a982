#include "format/storage/credentials/providers.h"

#include "base/text.h"
#include "format/json/json_parse.h"
#include "format/storage/file.h"
#include "format/storage/folder.h"
#include "format/storage/http/retry.h"
#include "format/storage/http/xml.h"

#include <string.h>
#include <time.h>

#define ROLES "/latest/meta-data/iam/security-credentials/"

enum {
    LARGEST_TOKEN = 1 << 20,
    BEARER_SECONDS = 600, /* a command does not say how long its token lasts */
    PROBE_SECONDS = 1     /* most machines have no instance service */
};

static int check_keys(const char *expiry, ckpt__credentials *keys)
{
    if (!keys->key || !keys->secret || !*keys->key)
        return ckpt__fail(CKPT_ERR_FORMAT, "the answer lacks AccessKeyId or SecretAccessKey");
    if (expiry && !ckpt__parse_timestamp(expiry, &keys->expiry))
        return ckpt__fail(CKPT_ERR_FORMAT, "the Expiration is not like 2030-01-02T03:04:05Z");
    if (keys->token && !*keys->token)
        keys->token = NULL;
    return CKPT_OK;
}

int ckpt__credentials_parse(const char *text, size_t size, ckpt__arena *arena,
                            ckpt__credentials *out)
{
    ckpt__json root;
    ckpt__json_keys keys;
    const char *expiry;
    int64_t version = 1;
    int status = ckpt__json_parse(text, size, &root);
    if (status != CKPT_OK) /* its message may quote the text */
        return status == CKPT_ERR_MEMORY ? status
                                         : ckpt__fail(CKPT_ERR_FORMAT, "the answer is not JSON");
    ckpt__json_list_keys(root, &keys);
    if (ckpt__json_integer(ckpt__json_get(&keys, "Version"), &version) && version != 1)
        return ckpt__fail(CKPT_ERR_FORMAT, "the answer's Version is not 1");
    ckpt__json token = ckpt__json_get(&keys, "SessionToken");
    CKPT_TRY(ckpt__json_text(token ? token : ckpt__json_get(&keys, "Token"), arena, &out->token));
    CKPT_TRY(ckpt__json_text(ckpt__json_get(&keys, "AccessKeyId"), arena, &out->key));
    CKPT_TRY(ckpt__json_text(ckpt__json_get(&keys, "SecretAccessKey"), arena, &out->secret));
    CKPT_TRY(ckpt__json_text(ckpt__json_get(&keys, "Expiration"), arena, &expiry));
    return check_keys(expiry, out);
}

static int parse_buffer(const ckpt__buffer *text, ckpt__arena *arena, ckpt__credentials *out)
{
    return ckpt__credentials_parse((const char *)text->items, text->count, arena, out);
}

int ckpt__fetch_from_process(const ckpt__provider *provider, ckpt__arena *arena,
                             ckpt__credentials *out)
{
    ckpt__buffer output = {0};
    int status = ckpt__run_command(provider->address, &output);
    if (status == CKPT_OK)
        status = parse_buffer(&output, arena, out);
    ckpt__buffer_clear(&output);
    return status;
}

static int first_line(const ckpt__buffer *buffer, ckpt__arena *arena, const char **out)
{
    const char *text = (const char *)buffer->items;
    text += ckpt__starts_with(text, "\xef\xbb\xbf") ? 3 : 0;
    text += strspn(text, " \t\r\n");
    if (!*text)
        return ckpt__fail(CKPT_ERR_IO, "the token is empty");
    return ckpt__arena_format(arena, out, "%.*s", (int)strcspn(text, "\r\n"), text);
}

int ckpt__fetch_bearer_token(const ckpt__provider *provider, ckpt__arena *arena,
                             ckpt__credentials *out)
{
    ckpt__buffer output = {0};
    int status = ckpt__run_command(provider->address, &output);
    if (status == CKPT_OK)
        status = first_line(&output, arena, &out->token);
    out->expiry = time(NULL) + BEARER_SECONDS;
    ckpt__buffer_clear(&output);
    return status;
}

/* The file is read for each fetch, as its owner rotates it. */
static int read_token(const ckpt__provider *provider, ckpt__arena *arena, const char **out)
{
    ckpt__buffer text = {0};
    *out = provider->token;
    if (!provider->token_file)
        return CKPT_OK;
    if (ckpt__scheme_length(provider->token_file) > 0)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the token's file must be a path, not a URL");
    int status = ckpt__file_load(provider->token_file, LARGEST_TOKEN, &text);
    if (status == CKPT_OK)
        status = first_line(&text, arena, out);
    ckpt__buffer_clear(&text);
    return status;
}

static int attempt(void *context, double timeout, ckpt__reply *reply)
{
    ckpt__request *request = context;
    const ckpt__xml *root = NULL;
    request->timeout = timeout;
    CKPT_TRY(ckpt__http_exchange(request, reply));
    if (ckpt__reply_is_success(reply))
        return CKPT_OK;
    /* The code alone, as the message may quote the token. */
    ckpt__xml_parse(reply->body.items, reply->body.count, &reply->arena, &root);
    const char *code = ckpt__xml_text(ckpt__xml_child(root, "Error"), "Code");
    int status = ckpt__reply_refuse(reply, request->url.host, code);
    reply->transient |=
        code && (strcmp(code, "IDPCommunicationError") == 0 || strcmp(code, "Throttling") == 0);
    return status;
}

/* The state of a fetch over HTTP. */
struct fetch {
    const ckpt__provider *provider;
    ckpt__arena *arena;
    ckpt__request request;
    ckpt__reply reply;
};

static int fetch_by(int (*ask)(struct fetch *, ckpt__credentials *), const ckpt__provider *provider,
                    ckpt__arena *arena, ckpt__credentials *out)
{
    struct fetch fetch = {provider, arena,
                          .request = {"GET", .certificates = provider->certificates}};
    int status = ckpt__url_parse(provider->address, arena, &fetch.request.url);
    if (status == CKPT_OK)
        status = ask(&fetch, out);
    ckpt__reply_clear(&fetch.reply);
    return status;
}

static int print_web_identity(struct fetch *fetch, const char **form)
{
    const ckpt__provider *provider = fetch->provider;
    const char *token, *role, *session = provider->session ? provider->session : "libckpt";
    CKPT_TRY(read_token(provider, fetch->arena, &token));
    CKPT_TRY(ckpt__url_encode(token, CKPT__KEEP_IN_VALUE, fetch->arena, &token));
    CKPT_TRY(ckpt__url_encode(provider->role, CKPT__KEEP_IN_VALUE, fetch->arena, &role));
    CKPT_TRY(ckpt__url_encode(session, CKPT__KEEP_IN_VALUE, fetch->arena, &session));
    return ckpt__arena_format(fetch->arena, form,
                              "Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn=%s"
                              "&RoleSessionName=%s&WebIdentityToken=%s",
                              role, session, token);
}

static int ask_sts(struct fetch *fetch, ckpt__credentials *out)
{
    const char *form;
    const ckpt__xml *root;
    CKPT_TRY(print_web_identity(fetch, &form));
    fetch->request.method = "POST";
    fetch->request.body = form;
    fetch->request.body_size = strlen(form);
    ckpt__add_header(&fetch->request.headers, "content-type", "application/x-www-form-urlencoded");
    CKPT_TRY(ckpt__retry(attempt, &fetch->request, &fetch->reply));
    CKPT_TRY(
        ckpt__xml_parse(fetch->reply.body.items, fetch->reply.body.count, fetch->arena, &root));
    const ckpt__xml *keys =
        ckpt__xml_child(ckpt__xml_child(root, "AssumeRoleWithWebIdentityResult"), "Credentials");
    out->key = ckpt__xml_text(keys, "AccessKeyId");
    out->secret = ckpt__xml_text(keys, "SecretAccessKey");
    out->token = ckpt__xml_text(keys, "SessionToken");
    return check_keys(ckpt__xml_text(keys, "Expiration"), out);
}

int ckpt__fetch_from_web_identity(const ckpt__provider *provider, ckpt__arena *arena,
                                  ckpt__credentials *out)
{
    return fetch_by(ask_sts, provider, arena, out);
}

static int ask_container(struct fetch *fetch, ckpt__credentials *out)
{
    const char *token;
    CKPT_TRY(read_token(fetch->provider, fetch->arena, &token));
    fetch->request.direct = !fetch->request.url.secure;
    ckpt__add_header(&fetch->request.headers, "authorization", token);
    CKPT_TRY(ckpt__retry(attempt, &fetch->request, &fetch->reply));
    return parse_buffer(&fetch->reply.body, fetch->arena, out);
}

int ckpt__fetch_from_container(const ckpt__provider *provider, ckpt__arena *arena,
                               ckpt__credentials *out)
{
    return fetch_by(ask_container, provider, arena, out);
}

/* `*token` stays NULL if this is not an instance. Silence is asked twice, since a busy service must
 * not pass for none. */
static int open_session(struct fetch *fetch, const char **token)
{
    ckpt__request request = {"PUT", fetch->request.url, .timeout = PROBE_SECONDS, .direct = true};
    request.url.path = "/latest/api/token";
    ckpt__add_header(&request.headers, "x-aws-ec2-metadata-token-ttl-seconds", "300");
    int status = ckpt__http_exchange(&request, &fetch->reply);
    if (status == CKPT_ERR_IO && !fetch->reply.unreachable)
        status = ckpt__http_exchange(&request, &fetch->reply);
    if (fetch->reply.code == 429 || fetch->reply.code >= 500)
        CKPT_TRY(ckpt__retry(attempt, &request, &fetch->reply));
    if (!ckpt__reply_is_success(&fetch->reply))
        return status == CKPT_ERR_IO ? CKPT_OK : status;
    return first_line(&fetch->reply.body, fetch->arena, token);
}

static int ask_instance(struct fetch *fetch, ckpt__credentials *out)
{
    ckpt__request *request = &fetch->request;
    const char *token = NULL, *role;
    CKPT_TRY(open_session(fetch, &token));
    if (!token)
        return CKPT_OK;
    request->direct = true;
    request->url.path = ROLES;
    ckpt__add_header(&request->headers, "x-aws-ec2-metadata-token", token);
    int status = ckpt__retry(attempt, request, &fetch->reply);
    if (status != CKPT_OK)
        return fetch->reply.code == 404 ? CKPT_OK : status;
    CKPT_TRY(first_line(&fetch->reply.body, fetch->arena, &role));
    CKPT_TRY(ckpt__url_encode(role, "+=,@", fetch->arena, &role));
    CKPT_TRY(ckpt__arena_join(fetch->arena, ROLES, role, &request->url.path));
    CKPT_TRY(ckpt__retry(attempt, request, &fetch->reply));
    return parse_buffer(&fetch->reply.body, fetch->arena, out);
}

int ckpt__fetch_from_instance(const ckpt__provider *provider, ckpt__arena *arena,
                              ckpt__credentials *out)
{
    return fetch_by(ask_instance, provider, arena, out);
}
