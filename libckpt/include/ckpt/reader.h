/* Looking into a stored checkpoint, in any supported format, without making variables.
 *
 * Threads may share a reader. Its strings and arrays last as long as it does. */
#ifndef CKPT_READER_H
#define CKPT_READER_H

#include <ckpt/checkpoint.h>

CKPT_BEGIN_DECLS

typedef struct ckpt_reader ckpt_reader;

enum {
    CKPT_OPEN_RAW_NAMES = 1 << 0, /* keep a TensorFlow checkpoint's keys as they are */

    /* In a folder of weights that also has optimizer.pt, as a Trainer's does, read that and the
     * other files of state too, with names that start with "optimizer/" and so on. */
    CKPT_OPEN_TRAINING_STATE = 1 << 1
};

/* Recognises the format by content, and reads no tensor data. Opening never changes a file. */
CKPT_API int ckpt_reader_open(const char *path, uint32_t flags, ckpt_reader **out);

/* A reader of copies of the tensors, as plain variables, whose format is "memory". Give it to a
 * conversion to write tensors in any format, or to a restore to fill variables from them. */
CKPT_API int ckpt_reader_from_tensors(const char *const *names, const ckpt_tensor *tensors,
                                      size_t count, ckpt_reader **out);

/* Gives each name that starts with `from` the start `to`. This struct never grows. */
typedef struct ckpt_rename {
    const char *from, *to;
} ckpt_rename;

/* The rename that applies to a name: the one with the longest `from` that the name starts with, and
 * of equal ones the last. NULL if there is none. */
CKPT_API const ckpt_rename *ckpt_rename_find(const ckpt_rename *renames, size_t count,
                                             const char *name);

/* A part of a checkpoint. Stored names are renamed first. Then a name is selected if a glob of
 * `only` matches it, or there is none, and no glob of `exclude` does: see ckpt_glob_matches(). */
typedef struct ckpt_selection {
    uint64_t struct_size;
    const ckpt_rename *renames;
    uint64_t rename_count;
    const char *const *only;
    uint64_t only_count;
    const char *const *exclude;
    uint64_t exclude_count;
} ckpt_selection;

#define CKPT_SELECTION(...) CKPT_SIZED(ckpt_selection, __VA_ARGS__)

/* A reader of the selected variables, under their new names, which keeps `reader` alive.
 * CKPT_ERR_UNMATCHED if a glob of `only` matches nothing, and CKPT_ERR_CONFLICT if two selected
 * variables would get one name. */
CKPT_API int ckpt_reader_select(ckpt_reader *reader, const ckpt_selection *selection,
                                ckpt_reader **out);

/* A restore or conversion that was given the reader keeps it alive. */
CKPT_API void ckpt_reader_free(ckpt_reader *reader);

typedef struct ckpt_reader_info {
    uint64_t struct_size;
    const char *format; /* such as "libckpt" or "safetensors" */
    uint64_t variable_count;
    uint64_t attachment_count;
    uint64_t warning_count;
    uint64_t stored_bytes; /* of all its files */
    uint32_t checksummed;  /* 1 if the format has checksums for its tensors */
    uint32_t reserved;
} ckpt_reader_info;

#define CKPT_READER_INFO() CKPT_SIZED(ckpt_reader_info, )

typedef struct ckpt_stored_variable {
    uint64_t struct_size;
    const char *name;
    const char *const *aliases; /* its other names */
    uint64_t alias_count;
    ckpt_kind kind;
    ckpt_aggregation aggregation;
    ckpt_dtype dtype;
    uint32_t rank;
    const int64_t *shape;     /* of its value; of component 0 where the components differ */
    uint64_t component_count; /* as stored: equal copies count once */
    uint64_t replica_count;   /* of the device list that it was saved from */
    uint64_t bytes;           /* of all stored components, before compression */
    uint32_t diverged;        /* 1 for mirrored copies that differ, which are all stored */
    uint32_t tiled;           /* 1 if the components are boxes of one value: for a sharded variable,
                                 and a large mirrored one whose writing several ranks shared */
    const char *dataset; /* in an HDF5 file, the path that its components' suffixes follow; NULL in
                            other formats */
} ckpt_stored_variable;

#define CKPT_STORED_VARIABLE() CKPT_SIZED(ckpt_stored_variable, )

typedef struct ckpt_stored_component {
    uint64_t struct_size;
    const char *device; /* NULL where the format has none */
    const char *file;   /* relative to the checkpoint's folder */
    uint32_t rank;
    uint32_t reserved;
    int64_t offset[CKPT_MAX_RANK];
    int64_t shape[CKPT_MAX_RANK];
    char suffix[32]; /* "", "@shard_1" or "@parallel_component_1". The component's name is the
                        variable's and this, and so is its dataset */
} ckpt_stored_component;

#define CKPT_STORED_COMPONENT() CKPT_SIZED(ckpt_stored_component, )

typedef struct ckpt_stored_attachment {
    uint64_t struct_size;
    const char *name;
    const char *file; /* relative to the checkpoint's folder; NULL if it is no file of its own */
    uint64_t size;
    ckpt_attachment_kind kind;
    uint32_t reserved;
} ckpt_stored_attachment;

#define CKPT_STORED_ATTACHMENT() CKPT_SIZED(ckpt_stored_attachment, )

/* Each of these fills `*out`. Variables, components and attachments are numbered from 0. */
CKPT_API int ckpt_reader_describe(const ckpt_reader *reader, ckpt_reader_info *out);
CKPT_API int ckpt_reader_variable(const ckpt_reader *reader, size_t variable,
                                  ckpt_stored_variable *out);
CKPT_API int ckpt_reader_component(const ckpt_reader *reader, size_t variable, size_t component,
                                   ckpt_stored_component *out);
CKPT_API int ckpt_reader_attachment(const ckpt_reader *reader, size_t attachment,
                                    ckpt_stored_attachment *out);

/* A warning about something in the file that cannot be read as a variable. NULL past the end. */
CKPT_API const char *ckpt_reader_warning(const ckpt_reader *reader, size_t index);

/* A note's value, or NULL; and the keys in their stored order, NULL past the end. */
CKPT_API const char *ckpt_reader_note(const ckpt_reader *reader, ckpt_notes notes, const char *key);
CKPT_API const char *ckpt_reader_note_key(const ckpt_reader *reader, ckpt_notes notes,
                                          size_t index);

/* In place of a component's number: the variable's value. That is the aggregate of a sync-on-read
 * variable, and component 0 where the components are independent. */
#define CKPT_VALUE SIZE_MAX

/* Looks up a name. For a variable's name or alias, `*component` is CKPT_VALUE. For a component's
 * name, NAME@shard_I or NAME@parallel_component_I, it is I. CKPT_ERR_NOT_FOUND if it is neither.
 * `variable` and `component` may be NULL. */
CKPT_API int ckpt_reader_find(const ckpt_reader *reader, const char *name, size_t *variable,
                              size_t *component);

typedef struct ckpt_read_options {
    uint64_t struct_size;
    uint32_t threads;      /* 0: the cores that this process may use */
    ckpt_dtype dtype;      /* to cast to; 0: the stored one */
    const int64_t *offset; /* of the box to read, within the component or value; NULL: the origin */
    const int64_t *shape;  /* of that box; NULL: all of it */
    const int64_t *strides; /* of `out`; NULL: C order */
} ckpt_read_options;

#define CKPT_READ_OPTIONS(...) CKPT_SIZED(ckpt_read_options, __VA_ARGS__)

/* Reads a box, checking the checksum of each chunk that it touches and reading no others. `size`
 * must be the bytes in the box's elements, whatever the strides. After a failure, part of `out` may
 * have been written. */
CKPT_API int ckpt_reader_read(ckpt_reader *reader, size_t variable, size_t component,
                              const ckpt_read_options *options, void *out, size_t size);

/* Reads and checks a whole attachment. `size` must be its size. */
CKPT_API int ckpt_reader_read_attachment(ckpt_reader *reader, size_t attachment, void *out,
                                         size_t size);

/* Where a component's bytes lie, in C order and uncompressed, so that the caller can map them.
 * `*path` is the reader's. The file's size and its table of chunks are checked; the bytes
 * themselves are not. CKPT_ERR_UNSUPPORTED if they are not stored so, or are remote. */
CKPT_API int ckpt_reader_locate(ckpt_reader *reader, size_t variable, size_t component,
                                const char **path, uint64_t *offset);

enum {
    /* Read nothing: only see that the files are there, at their sizes. Opening a libckpt checkpoint
     * leaves that out, so that each of many ranks need not look at every file. */
    CKPT_VERIFY_SIZES_ONLY = 1 << 0
};

typedef struct ckpt_verify_options {
    uint64_t struct_size;
    uint32_t flags;
    uint32_t threads; /* 0: the cores that this process may use */
    /* Called once for each damaged component or file, from one thread at a time. `name` is the
     * component's, or NULL where the damage is outside any. */
    void (*on_damage)(void *context, const char *name, const char *message);
    ckpt_progress_fn progress;
    void *context; /* for both callbacks */
} ckpt_verify_options;

#define CKPT_VERIFY_OPTIONS(...) CKPT_SIZED(ckpt_verify_options, __VA_ARGS__)

/* Reads and checks every byte, and goes on past damage. CKPT_ERR_DAMAGED if there was any. */
CKPT_API int ckpt_reader_verify(ckpt_reader *reader, const ckpt_verify_options *options);

CKPT_END_DECLS

#endif
