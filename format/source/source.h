/* A source lists variables with their stored components, and reads their bytes.
 *
 * Every file format is one, and so are live memory and rearranged views of other sources. So
 * saving, restoring, converting and checking are each written once. A source reads whole
 * chunks of a component, as little-endian bytes in C order. The engine builds any box from them. */
#pragma once

#include "base/parallel.h"
#include "format/source/catalog.h"
#include "format/source/chunking.h"

typedef struct ckpt__source ckpt__source;
typedef struct ckpt__stream ckpt__stream;
typedef struct ckpt__base ckpt__base;

/* A stored component. With CKPT__VALUE, the aggregate of an entry that has one. */
typedef struct ckpt__part {
    ckpt__source *source;
    size_t entry, component;
} ckpt__part;

/* One chunk of a part, in the chunking that ckpt__part_prepare() gave. */
typedef struct ckpt__chunk_ref {
    ckpt__part part;
    uint64_t offset, size;
    void *target;    /* where the reader wants the bytes, or NULL */
    size_t tag;      /* the reader's own */
    bool holds_base; /* in a delta: the target has the base's values already */
} ckpt__chunk_ref;

/* Takes a chunk's bytes, which last until it returns. They may be at the chunk's target already. */
typedef int (*ckpt__sink_fn)(void *context, const ckpt__chunk_ref *ref, const void *bytes);

/* Reports damage. `part` is NULL if it is outside any component. The message is the thread's. */
typedef void (*ckpt__damage_fn)(void *context, const ckpt__part *part);

/* For the components of an entry that are cheapest to read in turns. */
typedef struct ckpt__turn {
    uint64_t bytes;    /* of one component, at a time */
    uint64_t position; /* turns are taken in this order */
} ckpt__turn;

/* Any thread may call any of these at any time. Messages name the file; callers add the variable.
 */
typedef struct ckpt__source_type {
    const char *format;
    bool checksummed;
    bool derived;    /* it reads other sources, whose messages already name the variable */
    bool sequential; /* it reads fast only front to back, so one thread reads it, in order */

    /* Optional. Checks, as far as is cheap, that a component can be read: a restore prepares all
     * before it changes any. It may replace the chunking, which comes in as the usual one. */
    int (*prepare)(ckpt__part part, ckpt__chunking *chunking);

    /* Reads one chunk into `out`. A source has this or `read_many`. */
    int (*read)(ckpt__stream *stream, const ckpt__chunk_ref *ref, void *out);

    /* Gives each of the chunks, which are all this source's, to `sink`, in order. */
    int (*read_many)(ckpt__stream *stream, const ckpt__chunk_ref *refs, size_t count,
                     ckpt__sink_fn sink, void *context);

    /* Optional. The turn that starts with a chunk, or false if its component takes none. */
    bool (*turn)(const ckpt__chunk_ref *ref, ckpt__turn *out);

    /* Optional. The place of a component's plain bytes in its file, or CKPT_ERR_UNSUPPORTED. */
    int (*locate)(ckpt__part part, uint64_t *offset);

    /* Optional, if `read_many` reads across gaps. Where a chunk is stored in its file; false if
     * that is unknown, or reading it needs no request. */
    bool (*find_chunk)(const ckpt__chunk_ref *ref, uint64_t *start, uint64_t *end);

    /* Optional. Checks what reading every component would not, and reports all that is damaged. */
    int (*verify_rest)(ckpt__source *source, ckpt__job *job, ckpt__damage_fn report, void *context);

    /* Optional. Releases what the source holds beyond its catalog. */
    void (*clear)(ckpt__source *source);
} ckpt__source_type;

/* The first member of each kind of source. Its catalog does not change once it is open. */
struct ckpt__source {
    const ckpt__source_type *type;
    ckpt__catalog catalog;
    const char *opened_path; /* as the user named it, made absolute; NULL unless it is a reader */
    const char *origin; /* of a derived source: the folder of a remote one that it reads, or NULL */
    ckpt__base *base;   /* of a delta that is open for reading, which owns it; else NULL */
    atomic_size_t references;
};

/* Allocates a zeroed source of `size` bytes. NULL, with the message set, if memory ran out. */
void *ckpt__source_new(const ckpt__source_type *type, size_t size);
ckpt__source *ckpt__source_retain(ckpt__source *source);
void ckpt__source_release(ckpt__source *source);

static inline const ckpt__entry *ckpt__part_entry(ckpt__part part)
{
    return &part.source->catalog.entries.items[part.entry];
}

/* The position in the catalog's files of the one that holds a part. */
static inline uint32_t ckpt__part_file(ckpt__part part)
{
    const uint32_t *files = ckpt__part_entry(part)->files;
    return files && part.component != CKPT__VALUE ? files[part.component] : 0;
}

/* Call before reading a part. A source without `prepare` reads the chunks of any chunking. */
int ckpt__part_prepare(ckpt__part part, ckpt__chunking *out);

/* ckpt__prefix_error() with the component's name. */
int ckpt__part_prefix_error(int status, ckpt__part part);

/* The box of a chunk within its part. */
void ckpt__chunk_ref_box(const ckpt__chunk_ref *ref, ckpt__box *out);

typedef CKPT_VECTOR(ckpt__chunk_ref) ckpt__chunk_refs;

/* Prepares a part, and appends a reference to each of its chunks. */
int ckpt__chunk_refs_add(ckpt__chunk_refs *refs, ckpt__part part, size_t tag);
