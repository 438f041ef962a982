/* Reading chunks from sources: on one thread through a stream, or on many through a scan. */
#pragma once

#include "format/source/source.h"
#include "format/storage/file.h"

/* One thread's open file and working memory. Zeroed, with `worker` set, it is ready. */
struct ckpt__stream {
    ckpt__worker *worker;
    ckpt__scratch scratch; /* for `read_many`, and for the chunk that `read` fills */

    /* The sink uses one reading of each byte, so it may be given memory that is changing. Otherwise
     * a chunk's bytes stay the same until the sink returns. */
    bool reads_once;

    /* State that a type of source keeps between reads. See ckpt__stream_state(). */
    const ckpt__source_type *state_type;
    void *state;
    void (*clear_state)(void *state);

    ckpt__file file;
    const ckpt__source *file_source;
    uint32_t file_index;

    ckpt__stream *inner;
};

/* Gives each chunk to `sink` in order, whichever sources they are from. */
int ckpt__stream_read(ckpt__stream *stream, const ckpt__chunk_ref *refs, size_t count,
                      ckpt__sink_fn sink, void *context);

/* A sink that puts each chunk at its target. */
int ckpt__sink_to_target(void *context, const ckpt__chunk_ref *ref, const void *bytes);

/* One of the files of a source's catalog, open until the stream needs another. CKPT_ERR_DAMAGED if
 * it is missing, or has another size than the catalog gives. */
int ckpt__stream_file(ckpt__stream *stream, const ckpt__source *source, uint32_t file,
                      ckpt__file **out);

/* Reads from that file, and counts the bytes for the job. While it waits for a network, another
 * worker has the core, so hold no lock. */
int ckpt__stream_read_file(ckpt__stream *stream, const ckpt__source *source, uint32_t file,
                           void *out, size_t size, uint64_t offset);

/* `size` bytes that start as zero, and last until a source of another type asks. `clear` releases
 * what they hold. NULL, with the message set, if memory ran out. */
void *ckpt__stream_state(ckpt__stream *stream, const ckpt__source_type *type, size_t size,
                         void (*clear)(void *state));

/* A second stream, for a source that reads from other sources while its own is in use. */
int ckpt__stream_inner(ckpt__stream *stream, ckpt__stream **out);

void ckpt__stream_clear(ckpt__stream *stream);

/* Opens one of a catalog's files, with the checks of ckpt__stream_file(). */
int ckpt__open_catalog_file(const ckpt__catalog *catalog, uint32_t file, ckpt__file *out);

enum {
    CKPT__BATCH_BYTES = 6 << 20, /* a batch is one chunk, or chunks that stay within both */
    CKPT__BATCH_CHUNKS = 460     /* so that a save gathers 4 KiB tensors in one huge page */
};

/* Handles neighbouring chunks on one thread, normally through ckpt__stream_read(). */
typedef int (*ckpt__batch_fn)(void *context, ckpt__stream *stream, const ckpt__chunk_ref *refs,
                              size_t count);

/* Cuts the chunks into batches and hands them to the job's threads, starting them in order. Each
 * batch counts towards the job's progress, whose total the caller sets. */
int ckpt__scan(ckpt__job *job, const ckpt__chunk_ref *refs, size_t count, ckpt__batch_fn handle,
               void *context);

typedef struct ckpt__scan_rules {
    uint64_t batch_bytes; /* in place of CKPT__BATCH_BYTES */
    bool in_turns;        /* an entry's batches may start in the order that its source prefers */
} ckpt__scan_rules;

/* The same, with rules of its own. */
int ckpt__scan_by(ckpt__job *job, ckpt__scan_rules rules, const ckpt__chunk_ref *refs, size_t count,
                  ckpt__batch_fn handle, void *context);
