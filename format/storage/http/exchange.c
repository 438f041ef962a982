#include "format/storage/http/exchange.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/watch.h"
#include "format/storage/http/connections.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum {
    USUAL_LIMIT = 16 << 20,
    ERROR_LIMIT = 64 << 10,
    MOST_HEADERS = 500,
    TRANSFER_BUFFER = 256 << 10
};

/* Each new connection parses all of a file of certificates, which takes 20 ms for a system's, but
 * only one of a folder. So the folder is tried alone, until that has failed once. */
static atomic_bool folder_is_not_enough;

struct transfer {
    const ckpt__request *request;
    ckpt__reply *reply;
    ckpt__connection connection;
    struct curl_slist *headers;
    size_t sent;
    double moved; /* when a byte last did */
    int status;   /* of a callback that failed */
    bool folder_alone, untrusted;
    char cause[CURL_ERROR_SIZE];
};

void ckpt__add_header(ckpt__headers *headers, const char *name, const char *value)
{
    if (value && headers->count < CKPT_COUNT(headers->items))
        headers->items[headers->count++] = (ckpt__header){name, value};
}

static size_t give_body(char *out, size_t one, size_t room, void *context)
{
    struct transfer *transfer = context;
    size_t size = CKPT_MIN(one * room, transfer->request->body_size - transfer->sent);
    if (size > 0)
        memcpy(out, (const char *)transfer->request->body + transfer->sent, size);
    transfer->sent += size;
    transfer->moved = ckpt__seconds();
    return size;
}

/* libcurl starts again by itself when it finds that a kept connection has been closed. */
static int rewind_body(void *context, curl_off_t offset, int origin)
{
    struct transfer *transfer = context;
    transfer->sent = (size_t)offset;
    transfer->reply->repeated = true;
    return origin == SEEK_SET ? CURL_SEEKFUNC_OK : CURL_SEEKFUNC_CANTSEEK;
}

static size_t take_body(char *bytes, size_t one, size_t count, void *context)
{
    struct transfer *transfer = context;
    const ckpt__request *request = transfer->request;
    ckpt__reply *reply = transfer->reply;
    curl_easy_getinfo(transfer->connection.easy, CURLINFO_RESPONSE_CODE, &reply->code);
    bool success = ckpt__reply_is_success(reply);
    uint64_t limit = !success ? ERROR_LIMIT : request->limit ? request->limit : USUAL_LIMIT;
    size_t size = CKPT_MIN(one * count, limit - reply->received);
    if (success && request->out)
        memcpy((char *)request->out + reply->received, bytes, size);
    else
        ckpt__put(&reply->body, bytes, size);
    reply->received += size;
    reply->too_long = size < one * count;
    transfer->moved = ckpt__seconds();
    transfer->status = reply->body.status;
    return transfer->status == CKPT_OK ? size : 0;
}

static int keep_header(ckpt__reply *reply, const char *line, size_t size)
{
    const char *colon = memchr(line, ':', size), *end = line + size;
    if (size >= 5 && memcmp(line, "HTTP/", 5) == 0)
        reply->headers.count = 0; /* the earlier ones were a proxy's, or provisional */
    else if (colon && reply->headers.count < MOST_HEADERS) {
        const char *value = colon + 1;
        ckpt__header header;
        while (value < end && (*value == ' ' || *value == '\t'))
            value++;
        while (value < end && (unsigned char)end[-1] <= ' ')
            end--;
        CKPT_TRY(
            ckpt__arena_format(&reply->arena, &header.name, "%.*s", (int)(colon - line), line));
        CKPT_TRY(
            ckpt__arena_format(&reply->arena, &header.value, "%.*s", (int)(end - value), value));
        return CKPT_PUSH(&reply->headers, header);
    }
    return CKPT_OK;
}

static size_t take_header(char *line, size_t one, size_t count, void *context)
{
    struct transfer *transfer = context;
    transfer->moved = ckpt__seconds();
    transfer->status = keep_header(transfer->reply, line, one * count);
    return transfer->status == CKPT_OK ? one * count : 0;
}

static int take_socket(void *context, curl_socket_t socket, curlsocktype purpose)
{
    struct transfer *transfer = context;
    long requested = 0;
    (void)purpose;
    curl_easy_getinfo(transfer->connection.easy, CURLINFO_REQUEST_SIZE, &requested);
    transfer->reply->repeated |= requested > 0;
    return fcntl(socket, F_SETFD, FD_CLOEXEC) == 0 ? CURL_SOCKOPT_OK : CURL_SOCKOPT_ERROR;
}

static int put_header(struct transfer *transfer, const char *name, const char *value)
{
    const char *line;
    if (!ckpt__is_header_value(value))
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the header %s would hold a control character", name);
    CKPT_TRY(ckpt__arena_format(&transfer->reply->arena, &line, "%s: %s", name, value));
    struct curl_slist *longer = curl_slist_append(transfer->headers, line);
    if (!longer)
        return ckpt__fail(CKPT_ERR_MEMORY, "out of memory");
    transfer->headers = longer;
    return CKPT_OK;
}

static void set_callbacks(struct transfer *transfer, CURL *easy)
{
    curl_easy_setopt(easy, CURLOPT_READFUNCTION, give_body);
    curl_easy_setopt(easy, CURLOPT_READDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_SEEKFUNCTION, rewind_body);
    curl_easy_setopt(easy, CURLOPT_SEEKDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_SOCKOPTFUNCTION, take_socket);
    curl_easy_setopt(easy, CURLOPT_SOCKOPTDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->cause);
}

static void set_manner(const ckpt__request *request, CURL *easy)
{
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)TRANSFER_BUFFER);
    curl_easy_setopt(easy, CURLOPT_NOBODY, (long)(strcmp(request->method, "HEAD") == 0));
    if (*request->method == 'P') { /* PUT and POST */
        curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t)request->body_size);
    }
}

/* These are the options that copy a string, and so can fail. */
static bool set_texts(const ckpt__request *request, const char *url, CURL *easy)
{
    return !curl_easy_setopt(easy, CURLOPT_URL, url) &&
           !curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method) &&
           !curl_easy_setopt(easy, CURLOPT_USERAGENT, "libckpt") &&
           !(request->direct && curl_easy_setopt(easy, CURLOPT_PROXY, ""));
}

static bool set_trust(struct transfer *transfer, CURL *easy)
{
    const char *file = ckpt__certificates(transfer->request->certificates);
    const char *folder = ckpt__certificate_folder(transfer->request->certificates);
    bool has_folder = folder && !curl_easy_setopt(easy, CURLOPT_CAPATH, folder);
    transfer->folder_alone = has_folder && !folder_is_not_enough;
    if (file && curl_easy_setopt(easy, CURLOPT_PROXY_CAINFO, ckpt__certificates(NULL)))
        return false;
    if (transfer->folder_alone)
        return !curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
    return !file || !curl_easy_setopt(easy, CURLOPT_CAINFO, file);
}

static int prepare(struct transfer *transfer)
{
    const ckpt__request *request = transfer->request;
    const ckpt__url *to = &request->url;
    CURL *easy = transfer->connection.easy;
    const char *url;
    CKPT_TRY(ckpt__arena_format(&transfer->reply->arena, &url, "%s://%s%s%s%s%s%s",
                                to->secure ? "https" : "http", to->user, *to->user ? "@" : "",
                                to->host, to->path, *to->query ? "?" : "", to->query));
    for (size_t i = 0; i < request->headers.count; i++)
        CKPT_TRY(
            put_header(transfer, request->headers.items[i].name, request->headers.items[i].value));
    CKPT_TRY(put_header(transfer, "Expect", "")); /* which would cost a round trip */
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, transfer->headers);
    set_callbacks(transfer, easy);
    set_manner(request, easy);
    return set_texts(request, url, easy) && set_trust(transfer, easy)
               ? CKPT_OK
               : ckpt__fail(CKPT_ERR_MEMORY, "out of memory");
}

static int fail_transfer(struct transfer *transfer, CURLcode code)
{
    ckpt__reply *reply = transfer->reply;
    const char *host = transfer->request->url.host;
    const char *cause = *transfer->cause ? transfer->cause : curl_easy_strerror(code);
    if (code == CURLE_OUT_OF_MEMORY)
        return ckpt__fail(CKPT_ERR_MEMORY, "out of memory");
    transfer->untrusted = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT ||
                          code == CURLE_SSL_CACERT_BADFILE;
    if (transfer->untrusted)
        return ckpt__fail(CKPT_ERR_IO,
                          "the certificate of %s cannot be verified (%s). To trust a private "
                          "authority, name its file in SSL_CERT_FILE",
                          host, cause);
    if (code == CURLE_SSL_CONNECT_ERROR && strstr(cause, "wrong version number")) {
        reply->unreachable = true;
        return ckpt__fail(CKPT_ERR_IO, "%s does not answer in TLS (%s). It may need http://", host,
                          cause);
    }
    reply->transient = code != CURLE_URL_MALFORMAT && code != CURLE_UNSUPPORTED_PROTOCOL;
    reply->unreachable = code == CURLE_COULDNT_CONNECT || code == CURLE_COULDNT_RESOLVE_HOST ||
                         code == CURLE_COULDNT_RESOLVE_PROXY || code == CURLE_SSL_CONNECT_ERROR;
    return ckpt__fail(CKPT_ERR_IO, "%s %s: %s",
                      reply->unreachable ? "cannot reach" : "lost the connection to", host, cause);
}

static int conclude(struct transfer *transfer)
{
    ckpt__reply *reply = transfer->reply;
    char *location = NULL;
    int left;
    const CURLMsg *done = curl_multi_info_read(transfer->connection.multi, &left);
    CURLcode code = done ? done->data.result : CURLE_OUT_OF_MEMORY;
    CKPT_TRY(transfer->status);
    if (code != CURLE_OK && !reply->too_long)
        return fail_transfer(transfer, code);
    curl_easy_getinfo(transfer->connection.easy, CURLINFO_RESPONSE_CODE, &reply->code);
    curl_easy_getinfo(transfer->connection.easy, CURLINFO_REDIRECT_URL, &location);
    CKPT_TRY(ckpt__arena_text(&reply->arena, location, &reply->location));
    ckpt__put_format(&reply->body, "%s", "");
    return reply->body.status;
}

static int check_stall(const struct transfer *transfer)
{
    const ckpt__request *request = transfer->request;
    double connected = 0;
    bool asked = transfer->sent == request->body_size && !ckpt__watch_is_brief();
    curl_easy_getinfo(transfer->connection.easy, CURLINFO_PRETRANSFER_TIME, &connected);
    double patience = request->timeout + (connected > 0 && asked ? request->work_time : 0);
    if (ckpt__seconds() - transfer->moved < patience)
        return CKPT_OK;
    transfer->reply->transient = true;
    transfer->reply->unreachable = connected == 0;
    return ckpt__fail_errno(CKPT_ERR_IO, ETIMEDOUT, "%s was silent for %.3g seconds",
                            request->url.host, patience);
}

static int drive(struct transfer *transfer)
{
    CURLM *multi = transfer->connection.multi;
    double checked = transfer->moved = ckpt__seconds();
    for (int running, ready;;) {
        if (curl_multi_perform(multi, &running) != CURLM_OK)
            return ckpt__fail(CKPT_ERR_MEMORY, "out of memory");
        if (!running)
            return conclude(transfer);
        CKPT_TRY(check_stall(transfer));
        /* While a name is being resolved there may be no socket, and then this does not wait. */
        if (curl_multi_wait(multi, NULL, 0, CKPT__WATCH_MILLISECONDS, &ready) || ready == 0)
            nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
        if (ckpt__seconds() - checked >= CKPT__WATCH_MILLISECONDS * 1e-3) {
            CKPT_TRY(ckpt__watch_check());
            checked = ckpt__seconds();
        }
    }
}

/* Before libcurl 7.87, OpenSSL writes to the socket itself, and that raises SIGPIPE. */
static int drive_without_sigpipe(struct transfer *transfer)
{
    CURLM *multi = transfer->connection.multi;
    sigset_t pipe, before;
    sigemptyset(&pipe);
    sigaddset(&pipe, SIGPIPE);
    if (curl_multi_add_handle(multi, transfer->connection.easy) != CURLM_OK)
        return ckpt__fail(CKPT_ERR_MEMORY, "out of memory");
    pthread_sigmask(SIG_BLOCK, &pipe, &before);
    int status = drive(transfer);
    curl_multi_remove_handle(multi, transfer->connection.easy);
    if (!sigismember(&before, SIGPIPE))
        sigtimedwait(&pipe, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return status;
}

int ckpt__http_exchange(const ckpt__request *request, ckpt__reply *reply)
{
    struct transfer transfer = {.request = request, .reply = reply};
    ckpt__reply_clear(reply);
    CKPT_TRY(ckpt__connection_take(&transfer.connection));
    int status = prepare(&transfer);
    if (status == CKPT_OK)
        status = drive_without_sigpipe(&transfer);
    ckpt__connection_return(transfer.connection);
    curl_slist_free_all(transfer.headers);
    if (status != CKPT_OK)
        reply->code = 0;
    if (!transfer.untrusted || !transfer.folder_alone)
        return status;
    folder_is_not_enough = true;
    return ckpt__http_exchange(request, reply);
}

const char *ckpt__reply_header(const ckpt__reply *reply, const char *name)
{
    for (size_t i = 0; i < reply->headers.count; i++)
        if (strcasecmp(reply->headers.items[i].name, name) == 0)
            return reply->headers.items[i].value;
    return NULL;
}

int ckpt__reply_refuse(ckpt__reply *reply, const char *host, const char *detail)
{
    long code = reply->code;
    char shown[400] = "";
    reply->transient = code == 408 || code == 429 || (code >= 500 && code != 501 && code != 505);
    if (detail)
        snprintf(shown, sizeof shown, " (%.*s)", (int)ckpt__utf8_prefix(detail, 390), detail);
    for (char *c = shown; *c; c++)
        *c = (char)((unsigned char)*c < ' ' ? ' ' : *c);
    if (code == 401 || code == 403)
        return ckpt__fail_errno(CKPT_ERR_IO, EACCES, "%s answered %ld%s", host, code, shown);
    return ckpt__fail(CKPT_ERR_IO, "%s answered %ld%s", host, code, shown);
}

void ckpt__reply_clear(ckpt__reply *reply)
{
    CKPT_CLEAR(&reply->headers);
    ckpt__buffer_clear(&reply->body);
    ckpt__arena_clear(&reply->arena);
    *reply = (ckpt__reply){0};
}
