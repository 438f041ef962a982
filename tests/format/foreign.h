/* What the suites of the foreign formats share. Each function ends the test if it fails. */
#pragma once

#include "format/foreign/formats.h"
#include "support/harness.h"

#define SAMPLES TEST_DATA "/interchange/"

ckpt__source *foreign_open(const char *path);

/* The status of opening a path, and of then reading all that it holds. */
int foreign_try_open(const char *path);
int foreign_try_read(const char *path);

const ckpt__entry *foreign_entry(ckpt__source *source, const char *name);

/* Reads a plain variable or a component, on several threads. The caller frees the bytes. */
void *foreign_read(ckpt__source *source, const char *name, size_t *size);

/* Reads one chunk of it, and gives its place. `out` has room for any chunk. */
int foreign_read_chunk(ckpt__source *source, const char *name, uint64_t chunk, void *out,
                       uint64_t *offset, uint64_t *size);

void foreign_check_bytes(ckpt__source *source, const char *name, const void *bytes, size_t size);
bool foreign_warns(const ckpt__catalog *catalog, const char *words);
void foreign_copy(const char *from, const char *to);

/* Flips a bit in each byte of `file` in turn, and cuts it at each length. Reading `path` must then
 * fail with a message or, if `checksummed`, give each name that it had the bytes that it had. */
void foreign_damage_sweep(const char *path, const char *file, bool checksummed);

/* A source in memory, whose variables have seeded bytes. */
ckpt__source *foreign_memory(void);
const void *foreign_add(ckpt__source *source, const char *name, ckpt_dtype dtype, size_t rank,
                        const int64_t *shape);

/* Adds a variable whose reading fails with "the disk is on fire". */
void foreign_add_unreadable(ckpt__source *source, const char *name);

/* Exports with a job and a list of warnings of its own, unless the request has them. */
int foreign_export(ckpt__source *source, ckpt__export request);

/* Each name and alias of `source` must be at the path, with its dtype, shape and bytes. */
void foreign_check_copy(ckpt__source *source, const char *path);
