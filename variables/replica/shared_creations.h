/* The variables that a run's first replica has made, for the other replicas to find. */
#pragma once

#include <ckpt/scope.h>

typedef struct ckpt__shared_creations ckpt__shared_creations;

int ckpt__shared_creations_new(size_t slots, ckpt__shared_creations **out);
void ckpt__shared_creations_free(ckpt__shared_creations *creations);

/* Forgets the run that has just ended. */
void ckpt__shared_creations_reset(ckpt__shared_creations *creations);

/* The scope of a run that began outside any. Only for the leader. */
int ckpt__shared_creations_scope(ckpt__shared_creations *creations, ckpt_scope **out);

/* A variable, and how it got its first values. */
typedef struct ckpt__creation {
    ckpt_variable *variable;
    bool *restored;             /* for each component; NULL if the variable was there already */
    ckpt_component_fn callback; /* the initializer's, if it is one */
    void *context;
} ckpt__creation;

/* The leader made this when asked for `name`. */
int ckpt__shared_creations_offer(ckpt__shared_creations *creations, const char *name,
                                 ckpt__creation made);

/* Bracket a time when the leader waits for the others, and so will offer nothing. */
void ckpt__shared_creations_pause(ckpt__shared_creations *creations);
void ckpt__shared_creations_resume(ckpt__shared_creations *creations);

/* Waits for the variable that matches another replica's request. `*out` is borrowed. */
int ckpt__shared_creations_take(ckpt__shared_creations *creations, size_t slot, const char *name,
                                ckpt__creation *out);
