/* A group has one twin for background saves, so savers that share a group take turns on it, in the
 * order in which they were started. That order is the same on all ranks. */
#pragma once

#include <ckpt/group.h>

typedef struct ckpt__turn {
    const ckpt_group *twin; /* NULL: this process alone, which never has to wait */
    struct ckpt__turn *earlier;
} ckpt__turn;

void ckpt__turn_queue(ckpt__turn *turn, const ckpt_group *twin);
void ckpt__turn_await(const ckpt__turn *turn);
void ckpt__turn_end(ckpt__turn *turn);
