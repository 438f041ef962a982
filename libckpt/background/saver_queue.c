#include "libckpt/background/saver_queue.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t ended = PTHREAD_COND_INITIALIZER;
static ckpt__turn *last;

void ckpt__turn_queue(ckpt__turn *turn, const ckpt_group *twin)
{
    turn->twin = twin;
    if (!twin)
        return;
    pthread_mutex_lock(&lock);
    turn->earlier = last;
    last = turn;
    pthread_mutex_unlock(&lock);
}

static bool is_first(const ckpt__turn *turn)
{
    for (const ckpt__turn *other = turn->earlier; other; other = other->earlier)
        if (other->twin == turn->twin)
            return false;
    return true;
}

void ckpt__turn_await(const ckpt__turn *turn)
{
    if (!turn->twin)
        return;
    pthread_mutex_lock(&lock);
    while (!is_first(turn))
        pthread_cond_wait(&ended, &lock);
    pthread_mutex_unlock(&lock);
}

void ckpt__turn_end(ckpt__turn *turn)
{
    if (!turn->twin)
        return;
    pthread_mutex_lock(&lock);
    ckpt__turn **link = &last;
    while (*link != turn)
        link = &(*link)->earlier;
    *link = turn->earlier;
    pthread_cond_broadcast(&ended);
    pthread_mutex_unlock(&lock);
}
