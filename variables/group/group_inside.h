/* What group.c and group_messages.c share. */
#pragma once

#include "variables/group/group.h"

#include <stdatomic.h>

/* What each rank says ahead of a transfer. */
struct greeting {
    int64_t status;
    uint64_t size; /* of its part, or of its message if it failed */
    ckpt__call_signature signature;
};

/* A failure's message travels in pieces of this size. */
typedef char letter[256];

/* Made with the group, so that a rank without memory can still say that it failed. */
struct mailbox {
    struct greeting greeting;
    letter outgoing, *letters;
    uint64_t size, *sizes;
    struct greeting greetings[];
};

struct ckpt_group {
    ckpt_group_spec spec;
    atomic_size_t references;
    bool broken;
    ckpt_group *background;
    struct mailbox *mail;
    ckpt__bulk_buffers *bulk;
    bool in_run, run_is_over;
    ckpt__error run_error;
    void *abandoned[2]; /* the buffers of the collective that broke it */
    ckpt_group *next_wreck;
};

static inline bool ckpt__group_is_alone(const ckpt_group *group)
{
    return ckpt_group_size(group) == 1;
}

/* What follows a greeting. Ranks that would go on to different transfers stop at it instead. */
enum ckpt__sequel {
    CKPT__THEN_NOTHING,
    CKPT__THEN_ALL_GATHER,
    CKPT__THEN_GATHER,
    CKPT__THEN_SCATTER
};

/* Agrees on a status. On success, the mailbox has each rank's `size`. */
int ckpt__group_greet(ckpt_group *group, enum ckpt__sequel sequel, int status, uint64_t size);

/* The transport's all_gather, with no greeting. */
int ckpt__group_swap(ckpt_group *group, const void *part, void *parts, size_t size);
