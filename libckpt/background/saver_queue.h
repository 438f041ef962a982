/* A group has one background group, so savers that share a group take turns on it, in the
 * order in which they were started. That order is the same on all ranks. */
#pragma once

#include <ckpt/group.h>

typedef struct ckpt__saver_queue_entry {
    const ckpt_group *background; /* NULL: this process alone, which never has to wait */
    struct ckpt__saver_queue_entry *earlier;
} ckpt__saver_queue_entry;

void ckpt__saver_queue_join(ckpt__saver_queue_entry *turn, const ckpt_group *background);
void ckpt__saver_queue_wait(const ckpt__saver_queue_entry *turn);
void ckpt__saver_queue_leave(ckpt__saver_queue_entry *turn);
