#include "base/watch.h"

#include "base/clock.h"
#include "base/error.h"

static _Thread_local const ckpt__watch *innermost;
static _Thread_local ckpt__watch application;

void ckpt__watch_begin(ckpt__watch *watch)
{
    watch->outer = innermost;
    innermost = watch;
}

void ckpt__watch_end(const ckpt__watch *watch)
{
    innermost = watch->outer;
}

void ckpt_set_cancel_check(ckpt_cancel_fn check, void *context)
{
    application.check = check;
    application.context = context;
}

static int check_from(const ckpt__watch *watch)
{
    for (; watch && !watch->brief; watch = watch->outer)
        CKPT_TRY(watch->check(watch->context));
    if (!watch && application.check && application.check(application.context))
        return ckpt__fail(CKPT_ERR_CANCELLED, "cancelled");
    return CKPT_OK;
}

/* A check may run the application's code, which may call the library. */
int ckpt__watch_check(void)
{
    const ckpt__watch *watch = innermost;
    innermost = NULL;
    int status = check_from(watch);
    innermost = watch;
    return status;
}

bool ckpt__watch_is_brief(void)
{
    return innermost && innermost->brief;
}

struct timespec ckpt__watch_next(struct timespec now)
{
    long nanoseconds = now.tv_nsec + CKPT__WATCH_MILLISECONDS * 1000000L;
    return (struct timespec){now.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
}

int ckpt__watch_sleep(double seconds)
{
    double end = ckpt__seconds() + seconds;
    while (seconds > 0) {
        double pause = CKPT_MIN(seconds, CKPT__WATCH_MILLISECONDS * 1e-3);
        nanosleep(&(struct timespec){.tv_nsec = (long)(pause * 1e9)}, NULL);
        CKPT_TRY(ckpt__watch_check());
        seconds = end - ckpt__seconds();
    }
    return CKPT_OK;
}
