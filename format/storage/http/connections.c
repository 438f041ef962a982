#include "format/storage/http/connections.h"

#include "base/error.h"
#include "format/storage/http/tuning.h"

#include <pthread.h>
#include <unistd.h>

static struct {
    pthread_mutex_t mutex;
    ckpt__connection idle[96];
    size_t count;
    bool initialized;
} pool = {.mutex = PTHREAD_MUTEX_INITIALIZER};

/* The sockets are still the parent's, and closing one properly would end its TLS session. */
static void forget_in_child(void)
{
    pthread_mutex_init(&pool.mutex, NULL);
    pool.count = 0;
}

static void close_connection(ckpt__connection connection)
{
    curl_easy_cleanup(connection.easy);
    curl_multi_cleanup(connection.multi);
}

int ckpt__connection_take(ckpt__connection *out)
{
    pthread_mutex_lock(&pool.mutex);
    if (!pool.initialized)
        pool.initialized = pthread_atfork(NULL, NULL, forget_in_child) == 0 &&
                           curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
    bool initialized = pool.initialized;
    *out = pool.count > 0 ? pool.idle[--pool.count] : (ckpt__connection){0};
    pthread_mutex_unlock(&pool.mutex);
    if (initialized && !out->easy)
        *out = (ckpt__connection){curl_multi_init(), curl_easy_init()};
    if (out->multi && out->easy)
        return CKPT_OK;
    close_connection(*out);
    return ckpt__fail(CKPT_ERR_MEMORY, "cannot start libcurl");
}

void ckpt__connection_return(ckpt__connection connection)
{
    curl_easy_reset(connection.easy);
    pthread_mutex_lock(&pool.mutex);
    bool kept = pool.count < CKPT_COUNT(pool.idle);
    if (kept)
        pool.idle[pool.count++] = connection;
    pthread_mutex_unlock(&pool.mutex);
    if (!kept)
        close_connection(connection);
}

const char *ckpt__certificates(const char *named)
{
    static const char *const usual[] = {
        "/etc/ssl/certs/ca-certificates.crt", /* Debian, Ubuntu, Alpine, Arch */
        "/etc/pki/tls/certs/ca-bundle.crt",   /* Red Hat, Amazon Linux */
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
        "/etc/ssl/ca-bundle.pem", /* SUSE */
        "/etc/ssl/cert.pem",
    };
    const char *file = named ? named : ckpt__environment("SSL_CERT_FILE");
    for (size_t i = 0; !file && i < CKPT_COUNT(usual); i++)
        if (access(usual[i], R_OK) == 0)
            file = usual[i];
    return file;
}

const char *ckpt__certificate_folder(const char *named)
{
    static const char usual[] = "/etc/ssl/certs";
    const char *folder = ckpt__environment("SSL_CERT_DIR");
    if (named)
        return NULL;
    if (folder || ckpt__environment("SSL_CERT_FILE"))
        return folder;
    return access(usual, R_OK) == 0 ? usual : NULL;
}
