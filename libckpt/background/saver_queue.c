#include "libckpt/background/saver_queue.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t ended = PTHREAD_COND_INITIALIZER;
static ckpt__saver_queue_entry *last;

void ckpt__saver_queue_join(ckpt__saver_queue_entry *turn, const ckpt_group *background)
{
    turn->background = background;
    if (!background)
        return;
    pthread_mutex_lock(&lock);
    turn->earlier = last;
    last = turn;
    pthread_mutex_unlock(&lock);
}

static bool is_first(const ckpt__saver_queue_entry *turn)
{
    for (const ckpt__saver_queue_entry *other = turn->earlier; other; other = other->earlier)
        if (other->background == turn->background)
            return false;
    return true;
}

void ckpt__saver_queue_wait(const ckpt__saver_queue_entry *turn)
{
    if (!turn->background)
        return;
    pthread_mutex_lock(&lock);
    while (!is_first(turn))
        pthread_cond_wait(&ended, &lock);
    pthread_mutex_unlock(&lock);
}

void ckpt__saver_queue_leave(ckpt__saver_queue_entry *turn)
{
    if (!turn->background)
        return;
    pthread_mutex_lock(&lock);
    ckpt__saver_queue_entry **link = &last;
    while (*link != turn)
        link = &(*link)->earlier;
    *link = turn->earlier;
    pthread_cond_broadcast(&ended);
    pthread_mutex_unlock(&lock);
}
