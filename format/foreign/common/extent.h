/* A tensor's bytes in a foreign file, under one checksum for all of them.
 *
 * No part of an extent is handed out before the whole has passed. So unless it is read in one
 * piece, the first read goes through all of it, and the threads that need it share that work. */
#pragma once

#include "format/foreign/common/crc.h"
#include "format/source/stream.h"

#include <pthread.h>

/* Guards the state that a source's readers share. */
typedef struct ckpt__gate {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
} ckpt__gate;

#define CKPT_GATE ((ckpt__gate){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER})

typedef struct ckpt__extent {
    const ckpt__source *source;
    ckpt__gate *gate;
    uint32_t file;
    uint64_t offset, size;
    const ckpt__crc *crc; /* NULL: it has no checksum */
    uint32_t seed;        /* the CRC of what the checksum covers ahead of these bytes */
    uint32_t expected;

    /* The check's progress, which starts as zero. */
    atomic_bool passed;
    bool spoiled; /* a piece could not be read */
    unsigned busy;
    uint64_t claimed;
    uint32_t sum;
} ckpt__extent;

/* `offset` is within the extent. */
int ckpt__extent_read(ckpt__extent *extent, ckpt__stream *stream, void *out, size_t size,
                      uint64_t offset);

/* Turns big-endian elements into little-endian ones. */
void ckpt__swap_bytes(ckpt_dtype dtype, void *bytes, size_t size);
