/* Deciding which call fails. The seam and the heap ask before each call that they make. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum call {
    CALL_OTHER = 1 << 0,    /* a system call that is neither of the next two */
    CALL_TRANSFER = 1 << 1, /* a read or a write */
    CALL_NAMING = 1 << 2,   /* a rename or a link */
    CALL_SYSTEM = CALL_OTHER | CALL_TRANSFER | CALL_NAMING,
    CALL_HEAP = 1 << 3 /* an allocation, or the start of a thread */
};

enum effect {
    EFFECT_NONE,
    EFFECT_FAIL,
    EFFECT_SHORT,    /* the transfer moves only a part */
    EFFECT_FAIL_LATE /* the call takes place and reports a failure, as it may over NFS */
};

struct fault {
    const char *name;
    unsigned calls; /* the kinds that count */
    enum effect effect;
    int error;
};

/* Strikes call number `first`, from 0, and if `lasting` those after it too. */
void fault_arm(const struct fault *fault, size_t first, bool lasting);

/* Returns the name of the first call that was struck, or NULL. */
const char *fault_disarm(void);

/* While paused, no call counts. It is for a test's own work. */
void fault_pause(bool pause);

/* Sets errno if the call is to fail. */
enum effect fault_strike(enum call call, const char *name);
