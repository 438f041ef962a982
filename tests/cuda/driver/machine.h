/* The simulated machine: its memory and its streams. Everything is under one lock. */
#pragma once

#include "simulator.h"

#include <pthread.h>

struct block {
    struct block *next;
    char *address, *bytes; /* they are the same for pinned memory */
    size_t size;
    int device; /* -1: pinned */
    bool is_foreign;
};

/* A copy of rows, or if `after` is set, a wait until that stream has run `position` steps. */
struct step {
    struct step *next;
    char *to;
    const char *from;
    size_t width, rows, to_pitch, from_pitch;
    struct stream *after;
    uint64_t position;
    char payload[];
};

struct stream {
    struct stream *next;
    int device;
    bool is_library, is_capturing, is_destroyed;
    struct step *first, *last;
    uint64_t added, done;
};

extern struct machine {
    pthread_mutex_t lock;
    pthread_cond_t resumed;
    bool stalled;
    sim_counts counts;
    const char *last_mistake;
    size_t pinning_limit;
    struct block *blocks;
    struct stream *streams, defaults[SIM_DEVICES];
} machine;

/* Holds the lock until the end of the block. */
#define LOCKED()                                                                                   \
    __attribute__((cleanup(machine_unlock))) int locked_ = pthread_mutex_lock(&machine.lock)
void machine_unlock(const int *unused);

/* The block that holds all of these bytes, or NULL. */
struct block *find_block(const void *address, size_t size);
struct block *add_block(struct block block);
void remove_block(struct block *block);

struct stream *new_stream(int device);
struct stream *stream_of(void *handle, int device);

/* Its payload is left to be filled. */
struct step *add_step(struct stream *stream, const struct step *step, size_t payload);
void run_until(struct stream *stream, uint64_t position);
void run_everything(void);
