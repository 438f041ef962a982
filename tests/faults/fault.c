#include "fault.h"

#include <errno.h>
#include <stdatomic.h>

/* No correct program gets past signals that never end, so of lasting ones every fourth misses. */
enum {
    SIGNAL_PERIOD = 4
};

static _Atomic(const struct fault *) armed;
static _Atomic(const char *) struck;
static atomic_size_t calls;
static atomic_bool paused;
static size_t first_struck;
static bool is_lasting;

void fault_arm(const struct fault *fault, size_t first, bool lasting)
{
    first_struck = first;
    is_lasting = lasting;
    calls = 0;
    struck = NULL;
    armed = fault;
}

const char *fault_disarm(void)
{
    armed = NULL;
    return struck;
}

void fault_pause(bool pause)
{
    paused = pause;
}

enum effect fault_strike(enum call call, const char *name)
{
    const struct fault *fault = armed;
    if (!fault || paused || !(fault->calls & call))
        return EFFECT_NONE;
    size_t number = calls++;
    if (number == first_struck)
        struck = name;
    else if (number < first_struck || !is_lasting ||
             (fault->error == EINTR && (number - first_struck + 1) % SIGNAL_PERIOD == 0))
        return EFFECT_NONE;
    if (fault->error)
        errno = fault->error;
    return fault->effect;
}
