/* All that the job needs to go on after it has died. */
#pragma once

#include "network.h"

#include <ckpt/ckpt.h>

/* Returns from the calling function if a call fails. The message stays in ckpt_last_error(). */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        int status_ = (call);                                                                      \
        if (status_ != CKPT_OK)                                                                    \
            return status_;                                                                        \
    } while (0)

enum {
    PARAMETER_COUNT = 4,
    BATCH_SIZE = 64 /* of all devices together, however many there are */
};

struct parameter {
    ckpt_variable *value;
    ckpt_variable *mean, *variance; /* Adam's slots, which are NULL until the first step */
    size_t place;                   /* in struct weights */
};

/* The checkpoint object owns the variables. */
struct state {
    ckpt_group *group; /* borrowed; NULL for this process alone */
    ckpt_devices *devices;
    ckpt_checkpoint *checkpoint;
    ckpt_cursor *cursor;
    struct parameter parameters[PARAMETER_COUNT];
    ckpt_variable *step;       /* how many are done */
    ckpt_variable *visits;     /* how often each sample has been seen */
    ckpt_variable *worst_loss; /* the highest that each device has met */
};

/* Collective. Fills a zeroed state with the values that a new job starts from. */
int state_create(struct state *state, ckpt_group *group, size_t local_devices);

/* Makes Adam's slots. After a restore they come with their saved values, and otherwise as zeros. */
int state_create_slots(struct state *state);

int64_t state_step(const struct state *state);

/* Also after a failure. */
void state_clear(struct state *state);
