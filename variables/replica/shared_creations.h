/* The variables that a run's first replica has made, for the other replicas to find. */
#pragma once

#include <ckpt/scope.h>

typedef struct ckpt__roster ckpt__roster;

int ckpt__roster_new(size_t seats, ckpt__roster **out);
void ckpt__roster_free(ckpt__roster *roster);

/* Forgets the run that has just ended. */
void ckpt__roster_reset(ckpt__roster *roster);

/* The scope of a run that began outside any. Only for the leader. */
int ckpt__roster_scope(ckpt__roster *roster, ckpt_scope **out);

/* The leader made `variable` when asked for `name`. */
int ckpt__roster_offer(ckpt__roster *roster, const char *name, ckpt_variable *variable);

/* Bracket a time when the leader waits for the others, and so will offer nothing. */
void ckpt__roster_pause(ckpt__roster *roster);
void ckpt__roster_resume(ckpt__roster *roster);

/* Waits for the variable that matches another replica's request. `*out` is borrowed. */
int ckpt__roster_take(ckpt__roster *roster, size_t slot, const char *name, ckpt_variable **out);
