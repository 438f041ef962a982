/* Reading a value of any size through a buffer of fixed size. */
#pragma once

#include "format/source/chunking.h"
#include "inspect/subject.h"

enum {
    SLAB_BYTES = 32 << 20
};

typedef struct box {
    int64_t offset[CKPT_MAX_RANK], shape[CKPT_MAX_RANK];
    uint64_t elements;
} box;

/* A value cut into boxes that are runs in C order, and numbered in that order. */
typedef ckpt__chunking slabs;

slabs cut_into_slabs(const value *of, uint64_t most_elements);
box slab_box(const slabs *cut, uint64_t slab);
uint64_t slab_holding(const slabs *cut, const int64_t *index);

/* SLAB_BYTES of memory, which are the same on every call. */
char *slab_buffer(void);

int read_box(const value *from, const box *where, void *out);

/* Reads all of a value, and gives it to `take` piece by piece. `take` may be NULL. */
int read_slabs(const value *from, void (*take)(void *context, const char *bytes, size_t elements),
               void *context);

/* Shows progress as read_box() reads `total` bytes. */
void start_reading(const char *action, uint64_t total);

/* The reads that failed in a report that goes on past them. Zeroed, there are none. */
typedef struct failures {
    size_t count;
    char *first;
} failures;

bool succeeded(failures *failed, int status);

/* Complains of them in one line, and frees them. True if there were none. */
bool report_failures(failures *failed);
