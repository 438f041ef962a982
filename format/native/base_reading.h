/* Reading a base's values for a batch of chunks, in saving a delta or in reading one. */
#pragma once

#include "format/source/stream.h"

/* One thread's working memory. Zeroed, it is ready. */
typedef struct ckpt__base_reading {
    ckpt__chunk_refs refs; /* the caller lists them */
    ckpt__stream stream;
    ckpt__scratch memory;
} ckpt__base_reading;

/* Reads each chunk to its target. One without a target gets one that lasts until the next call. */
int ckpt__base_reading_run(ckpt__base_reading *reading, ckpt__worker *worker);

void ckpt__base_reading_clear(ckpt__base_reading *reading);
