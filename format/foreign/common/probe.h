/* What a format is shown of a file, to recognise it and to open it. */
#pragma once

#include "format/source/source.h"
#include "format/storage/file.h"

typedef struct ckpt__probe {
    ckpt__file file;
    const char *name; /* the last segment of the file's path */
    bool raw_names;
    size_t head_size, tail_size; /* less than the arrays hold only if the file is shorter */
    unsigned char head[512], tail[48];
} ckpt__probe;

/* Fills a zeroed probe. The caller closes its file, also on failure. */
int ckpt__probe_open(ckpt__probe *probe, const char *path, bool raw_names);

/* Probes a file in the folder of another, for the length of a call. */
typedef int (*ckpt__probed_fn)(void *context, const ckpt__probe *probe);
int ckpt__probe_beside(const ckpt__probe *other, const char *name, ckpt__probed_fn use,
                       void *context);

/* Whether the head has these bytes at `offset`. */
bool ckpt__probe_has(const ckpt__probe *probe, size_t offset, const char *bytes, size_t size);

#define CKPT_PROBE_HAS(probe, offset, literal)                                                     \
    ckpt__probe_has(probe, offset, literal, sizeof(literal) - 1)

/* Adds the file to a catalog. Reading fails if another has taken its place since. */
int ckpt__catalog_add_probed(ckpt__catalog *catalog, const char *name, const ckpt__probe *probe);
int ckpt__catalog_add_version(ckpt__catalog *catalog, const char *name, uint64_t size,
                              const ckpt__version *version);

/* Makes a source of `size` bytes whose catalog has the probed file's folder, and that file as its
 * first. `*out` is the caller's to release, also on failure. */
int ckpt__probe_source(const ckpt__probe *probe, const ckpt__source_type *type, size_t size,
                       ckpt__source **out);

/* Whether a path that one file gives for another is absolute, or has a step upwards. */
bool ckpt__path_leads_out(const char *path);

/* Fails with CKPT_ERR_FORMAT. For a well-known kind of file that the library does not read, the
 * message says what it is and what to do. */
int ckpt__probe_refuse(const ckpt__probe *probe);

/* Whether the file is of such a kind. */
bool ckpt__probe_is_known_foreign(const ckpt__probe *probe);
bool ckpt__probe_is_lfs_pointer(const ckpt__probe *probe);

/* Warns that a file's entry is not offered as a variable, giving this thread's message as the
 * reason. */
int ckpt__catalog_leave_out(ckpt__catalog *catalog, const char *name);
