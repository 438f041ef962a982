#include "base/warning.h"

#include "base/error.h"
#include "base/text.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    MOST_WARNINGS = 32
};

struct warning {
    ckpt_warning_kind kind;
    char text[CKPT__MESSAGE_BYTES];
};

/* A ring in static memory, so that warning cannot fail. */
static struct warning waiting[MOST_WARNINGS];
static size_t oldest, count;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void before_fork(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

static void in_child(void)
{
    count = 0; /* they are the parent's to report */
    unlock();
}

static void watch_forks(void)
{
    pthread_atfork(before_fork, unlock, in_child);
}

static void lock(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&mutex);
}

static struct warning *at(size_t index)
{
    return &waiting[(oldest + index) % MOST_WARNINGS];
}

static void drop_oldest(void)
{
    oldest = (oldest + 1) % MOST_WARNINGS;
    count--;
}

static void copy_text(char *to, size_t size, const char *from)
{
    size_t length = ckpt__utf8_prefix(from, size - 1);
    memcpy(to, from, length);
    to[length] = '\0';
}

static bool is_waiting(const char *text)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(at(i)->text, text) == 0)
            return true;
    return false;
}

void ckpt__warn(ckpt_warning_kind kind, const char *format, ...)
{
    char text[CKPT__MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    text[ckpt__utf8_prefix(text, sizeof text - 5)] = '\0';

    lock();
    if (!is_waiting(text)) {
        if (count == MOST_WARNINGS)
            drop_oldest();
        struct warning *added = at(count++);
        added->kind = kind;
        copy_text(added->text, sizeof added->text, text);
    }
    unlock();
}

ckpt_warning_kind ckpt_take_warning(char *text, size_t size)
{
    ckpt_warning_kind kind = CKPT_WARNING_NONE;
    lock();
    if (text && size > 0)
        copy_text(text, size, count > 0 ? at(0)->text : "");
    if (count > 0) {
        kind = at(0)->kind;
        drop_oldest();
    }
    unlock();
    return kind;
}
