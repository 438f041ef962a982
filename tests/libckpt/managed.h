/* What the tests of managers and background saves share. All but steps_in(), the gates and
 * damage_data() end the test if a call fails. */
#pragma once

#include "support/state.h"

#include <pthread.h>
#include <stdatomic.h>

/* A manager of the folder "run". */
#define NEW_MANAGER(...) new_manager(&CKPT_MANAGER_OPTIONS(__VA_ARGS__))
ckpt_manager *new_manager(const ckpt_manager_options *options);

/* The steps of "run", oldest first, such as "0o 1 2a 3d 4u" with a letter for each flag. With a
 * manager, as that sees them. */
typedef struct step_list {
    char text[256];
} step_list;
step_list steps_in(ckpt_manager *manager);

/* A plain float32 vector. */
float *add_vector(ckpt_checkpoint *state, const char *name, size_t count);
void fill_vector(float *values, size_t count, float first);
bool vector_is(const float *values, size_t count, float first);

/* Whether a stored vector is as fill_vector() makes it. */
bool stored_vector_is(const char *path, const char *name, size_t count, float first);

/* A state whose scalar "step" says which step it was saved as. */
ckpt_checkpoint *new_counter(void);
float *counter_of(ckpt_checkpoint *state);
void save_counter(ckpt_manager *manager, ckpt_checkpoint *state, int64_t step);

/* Saves steps to "run" as a new process would. `keep` may be 0. */
void save_steps(uint32_t keep, int64_t first, int64_t last);

/* Each of these empties the queue of warnings. The second asks for exactly one. */
void forget_warnings(void);
bool was_warned(ckpt_warning_kind kind, const char *words);
bool was_silent(void);

/* Resumes from "run" as a new process would, and returns the step. */
int64_t resumed_step(void);

/* Flips a bit in the middle of the file that holds a component which fills most of it. */
int damage_data(const char *path, const char *name);

/* Holds up another thread until the test lets it go. */
typedef struct gate {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool open, reached;
} gate;

#define CLOSED_GATE                                                                                \
    {                                                                                              \
        PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, false, false                          \
    }
void gate_pass(gate *self);
void gate_await(gate *self); /* until a thread has reached it */
void gate_set(gate *self, bool open);

/* A progress callback that passes the gate in its context once all the bytes have been moved. */
int gate_at_end(void *context, uint64_t done, uint64_t total);
