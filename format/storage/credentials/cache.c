/* Temporary credentials are kept for the process, and renewed before they expire. */
#include "base/text.h"
#include "base/watch.h"
#include "format/storage/credentials/providers.h"

#include <pthread.h>
#include <string.h>
#include <time.h>

enum {
    RENEW_AHEAD_SECONDS = 15 * 60,
    PAUSE_SECONDS = 30, /* after a renewal that failed, or a look that found nothing */
};

/* One for Amazon and one for Google would do, but a program may switch between profiles. */
static struct {
    pthread_mutex_t mutex; /* never held during a fetch */
    struct entry {
        char *identity;
        ckpt__credentials kept;
        ckpt__arena arena;
        int64_t renew_at;
        bool fetching;
        struct entry *next;
    } * entries;
} cache = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static void lock(void)
{
    pthread_mutex_lock(&cache.mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&cache.mutex);
}

/* The thread that was fetching is not in the child. */
static void unlock_in_child(void)
{
    for (struct entry *entry = cache.entries; entry; entry = entry->next)
        entry->fetching = false;
    unlock();
}

static void prepare_for_forks(void)
{
    pthread_atfork(lock, unlock, unlock_in_child);
}

static void enter(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_for_forks);
    lock();
}

static const char *or_empty(const char *text)
{
    return text ? text : "";
}

static int find_entry(const ckpt__provider *provider, ckpt__arena *arena, struct entry **out)
{
    const char *identity;
    CKPT_TRY(ckpt__arena_format(arena, &identity, "%s\n%s\n%s\n%s\n%s\n%s", provider->source,
                                provider->address, or_empty(provider->token_file),
                                or_empty(provider->token), or_empty(provider->role),
                                or_empty(provider->session)));
    for (*out = cache.entries; *out; *out = (*out)->next)
        if (strcmp((*out)->identity, identity) == 0)
            return CKPT_OK;
    CKPT_TRY(CKPT_ALLOC(*out, 1));
    if (ckpt__copy_text(&(*out)->identity, identity) != CKPT_OK) {
        free(*out);
        return CKPT_ERR_MEMORY;
    }
    (*out)->next = cache.entries;
    cache.entries = *out;
    return CKPT_OK;
}

static int copy(const ckpt__credentials *from, ckpt__arena *arena, ckpt__credentials *to)
{
    *to = *from;
    CKPT_TRY(ckpt__arena_text(arena, from->key, &to->key));
    CKPT_TRY(ckpt__arena_text(arena, from->secret, &to->secret));
    return ckpt__arena_text(arena, from->token, &to->token);
}

static bool is_usable(const ckpt__credentials *credentials)
{
    return credentials->source && (!credentials->expiry || time(NULL) < credentials->expiry);
}

/* Short-lived ones are renewed half way, and not at every request. */
static int64_t choose_renewal(const ckpt__credentials *credentials)
{
    int64_t now = time(NULL), left = credentials->expiry - now;
    if (!credentials->source)
        return now + PAUSE_SECONDS;
    return credentials->expiry ? now + CKPT_MAX(left - RENEW_AHEAD_SECONDS, left / 2) : INT64_MAX;
}

/* Called with the lock, which it gives up while it fetches. */
static int renew(struct entry *entry, const ckpt__provider *provider)
{
    ckpt__credentials fresh = {0};
    ckpt__arena arena = {0};
    entry->fetching = true;
    unlock();
    int status = provider->fetch(provider, &arena, &fresh);
    lock();
    entry->fetching = false;
    fresh.source = fresh.key || fresh.token ? provider->source : NULL;
    if (status == CKPT_OK && !fresh.source && entry->kept.source)
        status = ckpt__fail(CKPT_ERR_IO, "it gave some before, but does not now");
    if (status == CKPT_OK) {
        ckpt__arena_clear(&entry->arena);
        entry->arena = arena;
        entry->kept = fresh;
        entry->renew_at = choose_renewal(&fresh);
        return CKPT_OK;
    }
    ckpt__arena_clear(&arena);
    if (status == CKPT_ERR_CANCELLED || !is_usable(&entry->kept))
        return status;
    entry->renew_at = CKPT_MIN(time(NULL) + PAUSE_SECONDS, choose_renewal(&entry->kept));
    return CKPT_OK;
}

static int provide_locked(const ckpt__provider *provider, ckpt__arena *arena,
                          ckpt__credentials *out)
{
    struct entry *entry;
    CKPT_TRY(find_entry(provider, arena, &entry));
    while (entry->fetching && !is_usable(&entry->kept)) {
        unlock();
        int status = ckpt__watch_sleep(0.005);
        lock();
        CKPT_TRY(status);
    }
    if (!entry->fetching && time(NULL) >= entry->renew_at)
        CKPT_TRY(renew(entry, provider));
    return copy(&entry->kept, arena, out);
}

int ckpt__provide(const ckpt__provider *provider, ckpt__arena *arena, ckpt__credentials *out)
{
    enter();
    int status = provide_locked(provider, arena, out);
    unlock();
    if (status == CKPT_OK || status == CKPT_ERR_CANCELLED || status == CKPT_ERR_MEMORY)
        return status;
    /* A missing token file must not pass for a missing checkpoint. */
    return ckpt__prefix_error(CKPT_ERR_IO, "cannot get credentials from %s", provider->source);
}

bool ckpt__credentials_reject(const ckpt__credentials *credentials)
{
    bool renewable = false;
    enter();
    for (struct entry *entry = cache.entries; entry; entry = entry->next) {
        if (!credentials->source || entry->kept.source != credentials->source)
            continue;
        renewable = true;
        if (strcmp(or_empty(entry->kept.key), or_empty(credentials->key)) == 0 &&
            strcmp(or_empty(entry->kept.token), or_empty(credentials->token)) == 0)
            entry->renew_at = entry->kept.expiry = 1;
    }
    unlock();
    return renewable;
}
