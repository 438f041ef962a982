/* How a long wait, such as one for a network, learns that its caller has stopped wanting it. Each
 * thread has a stack of watches, around which lies the application's own check. */
#pragma once

#include <stdbool.h>
#include <time.h>

typedef struct ckpt__watch {
    int (*check)(void *context); /* fails to end the wait */
    void *context;
    bool brief; /* in place of a check: this is clean-up, which nothing cancels, but waits little */
    const struct ckpt__watch *outer;
} ckpt__watch;

void ckpt__watch_begin(ckpt__watch *watch);
void ckpt__watch_end(const ckpt__watch *watch);

/* Call every CKPT__WATCH_MILLISECONDS of a wait, and give up with its failure. */
int ckpt__watch_check(void);
bool ckpt__watch_is_brief(void);

/* When the next check is due. */
struct timespec ckpt__watch_next(struct timespec now);

/* Sleeps, unless the watch ends that. */
int ckpt__watch_sleep(double seconds);

enum {
    CKPT__WATCH_MILLISECONDS = 50
};
